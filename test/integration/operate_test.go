package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestEveryMetricThatIsNamedIsExported(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Configure("{usage: {enabled: true, prices: {nvidia.com/gpu: 1}}}")
	_, db := s.Limit("db", 1)
	s.Quota(1, 8)
	scrape := s.StartWithMetrics()
	ranFor(s, time.Hour, 0, s.Gang("done", 1, manual)...)
	s.Gang("big", 3)
	s.Pods("query", 2, db)
	for _, line := range []string{
		`muster_waiting_gangs{reason="Unschedulable"} 1`, `muster_waiting_pods{reason="ConcurrencyLimited"} 1`, `muster_gang_attempts_total{result="admitted"} 1`,
		fmt.Sprintf(`muster_limit_slots_in_use{kind="ConcurrencyLimit",limit="db",namespace=%q} 1`, s.Namespace), `muster_pod_wait_seconds_count{kind="member"} 1`,
		fmt.Sprintf(`muster_usage_cost_total{namespace=%q,resource="nvidia.com/gpu"} 1`, s.Namespace),
	} {
		s.Eventually("the metrics have "+line, func() bool { return strings.Contains(scrape(), line+"\n") })
	}
	exported := scrape()
	for _, file := range []string{"manifests/monitoring/alerts.yaml", "manifests/monitoring/dashboard.json", "doc/reference/metrics.md"} {
		text, err := os.ReadFile(filepath.Join(h.Root(), file))
		s.Must(err)
		names := regexp.MustCompile(`muster_\w+`).FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !regexp.MustCompile(`(?m)^` + name + `(_count)?[{ ]`).MatchString(exported) {
				t.Errorf("%s names %s, which is not exported", file, name)
			}
		}
	}
}

// upstreamConfig is as upstream's Helm chart writes it.
const upstreamConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: false
profiles:
- schedulerName: scheduler-plugins-scheduler
  plugins:
    multiPoint:
      enabled:
      - name: Coscheduling
      disabled:
      - name: PrioritySort
  pluginConfig:
  - name: Coscheduling
    args:
      permitWaitingTimeSeconds: 10
      podGroupBackoffSeconds: 0
      podGroupRejectPercentage: 10
`

func TestUpstreamConfigAndCRDWorkAsTheyAre(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	source, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/scheduler-plugins").Output()
	s.Must(err)
	s.Run("replace", "-f", filepath.Join(strings.TrimSpace(string(source)), "config", "crd", "bases", "scheduling.x-k8s.io_podgroups.yaml"))
	nodes, theirs := s.Slots(4), h.Scheduler("scheduler-plugins-scheduler")
	s.Group("started", 2)
	started := fill(s, nodes[:2], theirs, h.In("started"))
	s.UseConfig("\ufeff" + strings.ReplaceAll(upstreamConfig, "\n", "\r\n"))
	s.Start()

	s.Fail(started[0])
	s.Bind(s.Pod("replacement", theirs, h.In("started")))
	tooBig := s.Gang("too-big", 5, theirs, s.Priority(10))
	s.Say("Unschedulable", "2 of 5 fit", tooBig...)
	spared(s, scenario.AWhile, started[1])
	s.Exactly(1, s.Pods("task", 2, theirs, h.InRun("p", "r"), h.MaxTasks(1))...)
}

func TestProfileGetsOnlyThePluginsThatItAsksFor(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.UseConfig(`apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - {schedulerName: gangs, plugins: {multiPoint: {enabled: [{name: Coscheduling}], disabled: [{name: ConcurrencyLimit}]}}}
  - {schedulerName: limits, plugins: {multiPoint: {enabled: [{name: ConcurrencyLimit}]}}}`)
	s.Start()
	paused := h.MaxTasks(0)
	s.Bind(s.Gang("g", 2, h.Scheduler("gangs"), paused)...)
	s.Say(limited, "paused", s.Pod("paused", h.Scheduler("limits"), paused))
	s.Bind(s.Pod("no-gang-here", h.Scheduler("limits"), asGang, h.MaxTasks(1)))
}
