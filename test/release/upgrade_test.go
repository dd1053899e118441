package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// version is a scheduler with its manifests.
type version struct{ binary, manifests string }

const releasedCommit = "55a3a5b"

// versions skips the test if make could not build the release.
func versions(t *testing.T) (released, today version) {
	dir := filepath.Join(h.Root(), "bin", "release-"+releasedCommit)
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("there is no release to upgrade from; make test-release builds it if the checkout has commit %s: %v", releasedCommit, err)
	}
	return version{filepath.Join(dir, "muster-scheduler"), filepath.Join(dir, "manifests")}, version{filepath.Join(h.Root(), "bin", "muster-scheduler"), chart}
}

// The commands of these two tests are those of doc/install.md.

func TestHelmUpgradesAndRollsBack(t *testing.T) {
	released, today := versions(t)
	s := scenario.NewOwn(t, h.Options{Bare: true})
	s.Run("apply", "-f", filepath.Join(released.manifests, "crds"))
	runHelm(s, "install", "muster", released.manifests, "--create-namespace", "--set", "coscheduling.usage.enabled=true")
	upgradesAndRollsBack(s, released, today, func() {
		s.Run("apply", "-f", filepath.Join(today.manifests, "crds"))
		// The release would not start with this argument.
		runHelm(s, "upgrade", "muster", today.manifests, "--reuse-values", "--set", "coscheduling.backfillWindowSeconds=3600")
	}, func() {
		runHelm(s, "rollback", "muster")
	})
}

// Unlike Helm, kustomize also takes the CRDs back.
func TestKustomizeUpgradesAndRollsBack(t *testing.T) {
	released, today := versions(t)
	s := scenario.NewOwn(t, h.Options{Bare: true})
	apply := func(v version) {
		dir := s.T.TempDir()
		s.Must(os.CopyFS(dir, os.DirFS(v.manifests)))
		config := filepath.Join(dir, configFile)
		s.Must(os.WriteFile(config, []byte(strings.Replace(readFile(s.T, config), "permitWaitingTimeSeconds: 60", "usage: {enabled: true}", 1)), 0o600))
		_, err := s.Kubectl(s.Ctx, "apply", "-k", dir)
		s.Must(err)
	}
	apply(released)
	upgradesAndRollsBack(s, released, today, func() { apply(today) }, func() {
		apply(released)
		awaitCRD(s, false)
	})
}

func upgradesAndRollsBack(s *scenario.Scenario, released, today version, upgrade, rollBack func()) {
	s.InstallCRD("tekton.dev", "v1", "PipelineRun")
	s.InstallCRD("jobset.x-k8s.io", "v1alpha2", "JobSet")
	s.InstallCRD("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet")
	awaitCRD(s, false)
	released.start(s)
	s.Episode("upgrade", func(s *scenario.Scenario) {
		w := leaveWork(s)
		stillBackOff := leaveWorkloads(w)
		upgrade()
		awaitCRD(s, true)
		s.Scheduler.Stop()
		w.outlasts(func() { today.start(s) })
		stillBackOff()
	})
	if s.T.Failed() {
		return
	}
	s.Episode("rollback", func(s *scenario.Scenario) {
		w := leaveWork(s)
		// It stops first here, since a request that the older role refuses would fail the test.
		s.Scheduler.Stop()
		rollBack()
		w.outlasts(func() { released.start(s) })
	})
}

// start runs the scheduler with the configuration and the rights that are installed.
func (v version) start(s *scenario.Scenario) {
	s.T.Helper()
	pod, config := installed(s)
	admit(s, pod)
	s.Scheduler = s.Adopt(s.StartScheduler(s.Ctx, h.SchedulerOptions{Binary: v.binary, Config: config, Proxy: s.Proxy}))
	s.Must(s.Scheduler.AwaitLog(s.Ctx, h.Scheduling))
}

// awaitCRD waits until the API server has taken up today's RunRecord, or the release's, which drops spec.evict.
func awaitCRD(s *scenario.Scenario, todays bool) {
	s.T.Helper()
	s.Eventually("the CRD is in force", func() bool {
		record := s.Parse(`{apiVersion: muster.dev/v1alpha1, kind: RunRecord, metadata: {name: trial}, spec: {evict: true, subject: {kind: PodGroup, name: trial, uid: trial}}}`)
		err := s.Client.Create(s.Ctx, record, client.DryRunAll)
		kept, _, _ := unstructured.NestedBool(record.Object, "spec", "evict")
		return err == nil && kept == todays
	})
}
