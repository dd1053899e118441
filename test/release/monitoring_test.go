package release

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// panels has the dashboard's queries by the title of their panel.
func panels(t *testing.T) map[string][]string {
	type panel struct {
		Title   string
		Targets []struct{ Expr string }
	}
	queries := map[string][]string{}
	for _, p := range parseYAML[struct{ Panels []panel }](t, readFile(t, filepath.Join(chart, "monitoring", "dashboard.json"))).Panels {
		for _, target := range p.Targets {
			queries[p.Title] = append(queries[p.Title], strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	return queries
}

// usage is what kubectl muster usage has for the test's namespace.
func (p *prometheus) usage(until string) v1alpha1.Usage {
	p.T.Helper()
	out, err := p.Kubectl(p.Ctx, "muster", "usage", "-n", p.Namespace, "--by=namespace", "--since=1d", "--until="+until, "-o=json")
	p.Must(err)
	for _, row := range parseYAML[struct{ Rows []v1alpha1.Accounts }](p.T, out).Rows {
		return *row.Usage
	}
	return v1alpha1.Usage{}
}

// agrees waits until a scrape gives the queries for GPU-hours and cost within 1% of what the plugin has for so many pods.
// With running pods, the plugin is asked for the second in which the scrape began, and for the next, in which it may have ended.
// It returns the GPU-hours in Prometheus, and the time of that scrape.
func (p *prometheus) agrees(when string, queries [2]string, pods int64, running bool) (hours float64, at time.Time) {
	p.T.Helper()
	var last string
	if p.Poll(patiently, func() bool {
		untils := []string{""}
		if at = p.lastScrape(); at.IsZero() {
			return false
		} else if running {
			untils = []string{at.Format(time.RFC3339), at.Add(time.Second).Format(time.RFC3339)}
		}
		hours = p.ofNamespace(queries[0], at)
		cost := p.ofNamespace(queries[1], at)
		return slices.ContainsFunc(untils, func(until string) bool {
			used := p.usage(until)
			want := used.Resources[h.GPU].Amount
			last = fmt.Sprintf("%s: Prometheus has %.6f GPU-hours for %.6f, and usage %.6f for %.6f in %d pods", when, hours, cost, want, used.Cost, used.Pods)
			return used.Pods == pods && want > 0 && math.Abs(hours-want) <= want/100 && math.Abs(cost-used.Cost) <= used.Cost/100
		})
	}) != nil {
		p.T.Fatalf("%s; want them alike, and %d pods", last, pods)
	}
	p.T.Log(last)
	return hours, at
}

// expect checks a figure from agrees, whose two sides read the same records, against one that follows from the pods.
func (p *prometheus) expect(gpuHours float64, least, most time.Duration) {
	p.T.Helper()
	if gpuHours < least.Hours()*0.99 || gpuHours > most.Hours()*1.01 {
		p.T.Errorf("Prometheus has %.6f GPU-hours, and the pods had %.6f to %.6f", gpuHours, least.Hours(), most.Hours())
	}
}

// gpuTime is what running pods have had until the start of a second.
func (p *prometheus) gpuTime(pods scenario.Pods, until time.Time) (total time.Duration) {
	p.T.Helper()
	for _, pod := range pods {
		var current v1.Pod
		p.Must(p.Client.Get(p.Ctx, client.ObjectKeyFromObject(pod), &current))
		gpus := current.Spec.Containers[0].Resources.Requests[h.GPU]
		total += time.Duration(gpus.Value()) * max(0, until.Truncate(time.Second).Sub(boundAt(&current)))
	}
	return total
}

func TestDashboardAgreesWithUsage(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8, 8)
	s.Configure("{usage: {enabled: true, prices: {cpu: 0.04, nvidia.com/gpu: 2.5}}}")
	p, all := startPrometheus(s, 2), panels(t)
	dashboard := [2]string{all["GPU-hours per day (requested, not measured)"][0], all["Cost per day (requested, not measured)"][0]}
	elect := []string{"--leader-elect", "--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=14s", "--leader-elect-retry-period=500ms"}
	s.Start(slices.Concat(elect, p.endpoints[0].Flags)...)
	leader := s.Scheduler
	standby := s.Launch(slices.Concat(elect, p.endpoints[1].Flags)...)
	s.Within(patiently, "the leader is scraped", func() bool { return !p.lastScrape().IsZero() })

	first := s.Gang("first", 1, manual)
	s.Bind(first...)
	s.Report(func(pod *v1.Pod) { h.Exit(pod, 0, boundAt(pod).Add(time.Second)) }, first...)
	hours, _ := p.agrees("after the first job", dashboard, 1, false)
	p.expect(hours, time.Second, time.Second)

	long, gone, plain := s.Gang("long", 2, manual, h.GPUs(2)), s.Pod("gone", manual), s.Pod("plain", manual, h.GPUs(4))
	running := slices.Concat(long, scenario.Pods{gone, plain})
	s.Bind(running...)
	hours, at := p.agrees("while pods run", dashboard, 5, true)
	p.expect(hours, time.Second+p.gpuTime(running, at), time.Second+p.gpuTime(running, at.Add(time.Second)))

	leader.Kill()
	s.Succeed(long[0])
	s.Delete(gone)
	s.Must(standby.AwaitLog(s.Ctx, h.Scheduling))
	s.Within(patiently, "the new leader is scraped", func() bool { return len(p.query(`muster_leader{job="muster-1"} == 1`, time.Now())) > 0 })
	p.agrees("after the failover", dashboard, 5, true)

	s.Succeed(long[1])
	s.Delete(plain)
	s.Record("long", charged(2))
	p.agrees("when all have ended", dashboard, 5, false)
	for _, query := range slices.Concat(slices.Collect(maps.Values(all))...) {
		p.query(query, time.Now())
	}
}

// The counters are what lasts longer than the records.
func TestCountersHaveANamespacesFirstJob(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Configure("{usage: {enabled: true, prices: {nvidia.com/gpu: 2.5}}}")
	p := startPrometheus(s, 1)
	s.Start(p.endpoints[0].Flags...)
	s.Within(patiently, "the leader is scraped", func() bool { return !p.lastScrape().IsZero() })
	job := s.Gang("first", 1, manual)
	s.Bind(job...)
	// A scrape that times out would take the first value with it.
	s.Within(patiently, "the counters are scraped", func() bool { return len(p.query("muster_usage_cost_total", time.Now())) > 0 })
	s.Report(func(pod *v1.Pod) { h.Exit(pod, 0, boundAt(pod).Add(10*time.Hour)) }, job...)
	s.Record("first", charged(1))
	hours, _ := p.agrees("after the first job", [2]string{
		`sum by (namespace) (increase(muster_usage_unit_hours_total{unit="GPU-hours"}[1d]))`, "sum by (namespace) (increase(muster_usage_cost_total[1d]))",
	}, 1, false)
	p.expect(hours, 10*time.Hour, 10*time.Hour)
}

// alerting waits until just these alerts are pending or firing, each with the text in its summary.
func (p *prometheus) alerting(want map[string]string) {
	p.T.Helper()
	var got map[string]string
	if p.Poll(patiently, func() bool {
		rules, err := p.Rules(p.Ctx, nil)
		p.Must(err)
		got = map[string]string{}
		for _, group := range rules.Groups {
			for _, item := range group.Rules {
				rule := item.(promv1.AlertingRule)
				if rule.Health != promv1.RuleHealthGood {
					got[rule.Name] = cmp.Or(rule.LastError, "not evaluated")
				}
				for _, alert := range rule.Alerts {
					got[rule.Name] = string(alert.Annotations["summary"])
				}
			}
		}
		return len(rules.Groups) > 0 && maps.EqualFunc(got, want, strings.Contains)
	}) != nil {
		p.T.Fatalf("the alerts are %q, want %q", got, want)
	}
}

func TestEachAlertComesWithItsCause(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	p := startPrometheus(s, 1)
	noLeader := map[string]string{"MusterHasNoLeader": "No Muster replica is scheduling"}
	p.alerting(noLeader)
	s.Start(p.endpoints[0].Flags...)
	p.alerting(nil)

	orphan := s.Members("orphan", 1)
	_, db := s.Limit("db", 1)
	queries := s.Pods("query", 2, db)
	for i := range 6 {
		name := fmt.Sprint("stuck-", i)
		s.Group(name, 1, func(group *pgv1alpha1.PodGroup) {
			group.Annotations = map[string]string{v1alpha1.AnnotationPodsReadyTimeout: "1s"}
		})
		s.Members(name, 1, manual)
	}
	const failing = "evicted for not getting ready"
	p.alerting(map[string]string{
		"MusterGangsAreParked":   "1 gangs cannot start without help (PodGroupNotFound)",
		"MusterLimitIsSaturated": "Work has waited on ConcurrencyLimit db in " + s.Namespace,
		"MusterGangsKeepFailing": failing,
	})
	s.Delete(append(orphan, queries...)...)
	p.alerting(map[string]string{"MusterGangsKeepFailing": failing})

	s.Scheduler.Kill()
	noLeader["MusterGangsKeepFailing"] = failing
	p.alerting(noLeader)
}
