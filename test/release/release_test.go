// Package release tests what is shipped: the chart, the image and the archive, an upgrade, and that Muster runs on
// older clusters.
package release

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// schedules checks the main jobs of a running scheduler.
func schedules(s *scenario.Scenario) {
	s.T.Helper()
	s.Nodes(4)
	_, db := s.Limit("db", 1)
	big := s.Gang("big", 5)
	s.Say("Unschedulable", "4 of 5 fit", big...)
	s.Bind(s.Gang("g", 2)...)
	s.Record("g", scenario.InPhase(v1alpha1.PhaseRunning))
	s.Exactly(1, s.Pods("query", 2, db)...)
}

func TestOlderClustersNeedNoFlag(t *testing.T) {
	for version, options := range map[string]h.Options{
		"1.34": {APIServer: filepath.Join(h.Root(), "bin", "kubernetes-1.34", "bin", "kube-apiserver")},
		"1.35": {Emulate: "1.35"},
		"1.36": {Emulate: "1.36"},
	} {
		t.Run(version, func(t *testing.T) {
			s := scenario.NewOwn(t, options)
			s.Start()
			schedules(s)
		})
	}
}

func TestChartInstallsAndItsConfigRuns(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{Bare: true})
	run(t, helm, "lint", "--strict", chart, "--kube-version", "1.37.0", "--set", "monitoring.enabled=true")
	s.Run("apply", "-f", filepath.Join(chart, "namespace.yaml"))
	notes := runHelm(s, "install", "muster", chart, "--skip-crds", "-f", "testdata/every-value.yaml",
		"--set", "coscheduling.usage.enabled=true,coscheduling.recordRetentionSeconds=7776000")
	if !strings.Contains(notes, "kubectl -n muster-system rollout status deployment/muster") {
		t.Errorf("helm install prints:\n%s", notes)
	}

	pod, config := installed(s)
	// The namespace admits only pods that meet the restricted standard.
	admit(s, pod)
	s.UseConfig(config)
	s.Start(append(pod.Spec.Containers[0].Args[1:], "--leader-elect")...)
	schedules(s)
	s.Gang("done", 1, h.RunFor(time.Millisecond))
	s.Record("done", func(status v1alpha1.RunRecordStatus) bool { return status.Usage != nil })
}

func TestArchiveHoldsWorkingBinaries(t *testing.T) {
	s := scenario.New(t)
	name := fmt.Sprintf("muster-%s-%s-%s", strings.TrimSpace(run(t, filepath.Join(h.Root(), "bin", "kubectl-muster"), "version")), runtime.GOOS, runtime.GOARCH)
	run(t, "tar", "-C", s.Dir, "-xzf", filepath.Join(h.Root(), "dist", name+".tar.gz"))
	s.Run("kustomize", filepath.Join(s.Dir, name, "manifests"))
	s.Scheduler = s.Adopt(s.StartScheduler(s.Ctx, h.SchedulerOptions{Binary: filepath.Join(s.Dir, name, "muster-scheduler")}))
	s.Must(s.Scheduler.AwaitLog(s.Ctx, h.Scheduling))
	schedules(s)
	if out := run(t, filepath.Join(s.Dir, name, "kubectl-muster"), "queue", "-A", "--kubeconfig", s.Kubeconfig); !strings.Contains(out, "of 5 fit") {
		t.Errorf("the plugin prints:\n%s", out)
	}
}
