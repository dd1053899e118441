package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func toBeCancelled(status v1alpha1.RunRecordStatus) bool { return status.Run.Cancellation != nil }

// holdPatch has the proxy refuse the first patch of a run, and keep the next until it is released.
func holdPatch(s *scenario.Scenario, name string) (isHeld func() bool, release func()) {
	var tries atomic.Int32
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	s.T.Cleanup(release)
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if patchedRun(r) != name {
			return h.Pass
		}
		if tries.Add(1) == 1 {
			return h.Refuse
		}
		<-released
		return h.Pass
	})
	return func() bool { return tries.Load() > 1 }, release
}

func decisionIsStoredBeforeThePatch(s *scenario.Scenario) {
	newest := under(v1alpha1.PolicyCancelRunning)
	older := tekton.start(s, "older", newest)
	s.Bind(older.first)
	record := s.Record("older", scenario.InPhase(v1alpha1.PhaseRunning))
	var refused atomic.Bool
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/runrecords/"+record.Name) {
			refused.Store(true)
			return h.Refuse
		}
		return h.Pass
	})
	tekton.start(s, "newer", newest)
	s.Eventually("a write of the record is refused", refused.Load)
	notCancelled(s, older)

	isHeld, release := holdPatch(s, "older")
	s.Eventually("the patch is under way", isHeld)
	stored := s.Records("older")[0].Status.Run.Cancellation
	if stored == nil || stored.Reason != v1alpha1.ReasonSuperseded || !stored.Graceful || !strings.Contains(stored.Message, "newer") {
		s.T.Errorf("when the patch was sent, the record had the cancellation %+v", stored)
	}
	release()
	cancelled(s, tekton.gracefully, older)
}

func retryNeverHitsAnotherRunOfTheName(s *scenario.Scenario) {
	latest := under(v1alpha1.PolicyKeepLatest)
	holder := tekton.start(s, "holder", latest)
	s.Bind(holder.first)
	isHeld, release := holdPatch(s, "reused")
	superseded, newer := tekton.start(s, "reused", latest), tekton.start(s, "newer", latest)
	s.Eventually("the patch is tried again", isHeld)

	s.Must(s.Client.Delete(s.Ctx, superseded.Unstructured))
	s.Delete(superseded.first)
	namesake := tekton.start(s, "reused", under(v1alpha1.PolicyQueue))
	release()
	s.Say(limited, "1 of 1 runs", namesake.first)
	notCancelled(s, namesake, newer)
	holder.succeed()
	s.Bind(newer.first)
	newer.succeed()
	s.Bind(namesake.first)
}

func sameRunSurvivesACrashBetweenCancellations(s *scenario.Scenario) {
	latest := under(v1alpha1.PolicyKeepLatest)
	holder := tekton.start(s, "holder", latest)
	s.Bind(holder.first)
	var patches atomic.Int32
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if patchedRun(r) != "" && patches.Add(1) > 1 {
			return h.Refuse
		}
		return h.Pass
	})
	s.NextSecond()
	var runs []*run
	// Their names are in no order, since a restart lists by name.
	for _, n := range []int{4, 1, 5, 2, 3} {
		runs = append(runs, tekton.start(s, fmt.Sprint("run-", n), latest))
	}
	s.Eventually("one run is cancelled, and the next is not", func() bool {
		return patches.Load() > 1 && slices.ContainsFunc(runs, func(r *run) bool { return r.cancellation() != "" })
	})
	s.Scheduler.Kill()
	s.Proxy.Inject(nil)
	s.Start()

	superseded, newest := runs[:4], runs[4]
	cancelled(s, tekton.abruptly, superseded...)
	for _, r := range superseded {
		r.abort()
	}
	for _, r := range superseded {
		s.Record(r.GetName(), func(status v1alpha1.RunRecordStatus) bool {
			return status.Phase == v1alpha1.PhaseFinished && status.Reason == v1alpha1.ReasonSuperseded
		})
	}
	notCancelled(s, holder, newest)
	holder.succeed()
	s.Bind(newest.first)
}

func forbiddenPatchWithdrawsTheDecision(s *scenario.Scenario) {
	latest := under(v1alpha1.PolicyKeepLatest)
	holder := tekton.start(s, "holder", latest)
	s.Bind(holder.first)
	isHeld, release := holdPatch(s, "older")
	older, newer := tekton.start(s, "older", latest), tekton.start(s, "newer", latest)
	s.Eventually("the patch is under way", isHeld)
	s.Record("older", toBeCancelled)

	s.Must(s.SetCancelRuns(s.Ctx, false))
	release()
	s.Record("older", func(status v1alpha1.RunRecordStatus) bool { return !toBeCancelled(status) && status.QueuePosition == 1 })
	s.Event(v1alpha1.ReasonPolicyIgnored, "cancelRuns")
	holder.succeed()
	s.Bind(older.first)
	s.Wait(newer.first)
	if forbidden := s.Proxy.TakeForbidden(); len(forbidden) != 1 || !strings.HasSuffix(forbidden[0], "/pipelineruns/older") {
		s.T.Errorf("RBAC refused %q, and not just the one patch", forbidden)
	}
}
