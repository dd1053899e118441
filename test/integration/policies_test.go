package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestPolicies(t *testing.T) {
	s := newEngines(t)
	s.Must(s.SetCancelRuns(s.Ctx, true))
	s.Start()
	chapterForEachEngine(s, "KeepLatest", onlyTheNewestWaitingRunStays)
	chapterForEachEngine(s, "CancelRunning", supersededRunCleansUpBeforeTheNextStarts)
	chapterForEachEngine(s, "SkipNew", burstStartsAsManyAsThereAreSlots)
	chapter(s, "branches", onlyTheRunsOfTheSameKeyAreCancelled)
	chapter(s, "late pod", olderRunNeverCancelsANewerOne)
	chapter(s, "no cancellation", someRunsCancelNobody)
	chapter(s, "stored first", decisionIsStoredBeforeThePatch)
	chapter(s, "reused name", retryNeverHitsAnotherRunOfTheName)
	chapter(s, "crash", sameRunSurvivesACrashBetweenCancellations)
	chapter(s, "right taken away", forbiddenPatchWithdrawsTheDecision)
}

// under lists a policy, and further annotations in pairs.
func under(policy v1alpha1.ConcurrencyPolicy, pairs ...string) annotations {
	with := annotations{v1alpha1.AnnotationConcurrencyPolicy: string(policy)}
	for pair := range slices.Chunk(pairs, 2) {
		with[pair[0]] = pair[1]
	}
	return with
}

func cancelled(s *scenario.Scenario, how string, runs ...*run) {
	s.T.Helper()
	for _, r := range runs {
		s.Eventually(r.GetName()+" is set to "+how, func() bool { return r.cancellation() == how })
	}
}

func notCancelled(s *scenario.Scenario, runs ...*run) {
	s.T.Helper()
	s.Stays(scenario.AWhile, "no further run is cancelled", func() bool {
		return !slices.ContainsFunc(runs, func(r *run) bool { return r.cancellation() != "" })
	})
}

// endsAs waits for the record and the Event of a cancelled run, which must name one of the others.
func endsAs(s *scenario.Scenario, reason string, r *run, others ...*run) {
	s.T.Helper()
	s.Record(r.GetName(), func(status v1alpha1.RunRecordStatus) bool {
		return status.Phase == v1alpha1.PhaseFinished && status.Reason == reason &&
			slices.ContainsFunc(others, func(other *run) bool { return strings.Contains(status.Message, other.GetName()) })
	})
	s.Eventually(r.GetName()+" has the Event "+reason, func() bool { return len(s.Events(reason, r.GetName())) == 1 })
}

func onlyTheNewestWaitingRunStays(s *scenario.Scenario, e engine) {
	latest := under(v1alpha1.PolicyKeepLatest)
	a := e.start(s, "run-a", latest)
	s.Bind(a.first)
	// Priority does not make a run newer.
	b, c, d := e.start(s, "run-b", latest, s.Priority(10)), e.start(s, "run-c", latest), e.start(s, "run-d", latest)
	cancelled(s, e.abruptly, b, c)
	b.abort()
	endsAs(s, v1alpha1.ReasonSuperseded, b, c, d)
	notCancelled(s, a, d)

	// The engine has yet to act on the cancellation of c.
	a.succeed()
	s.Bind(d.first)
	c.abort()
	endsAs(s, v1alpha1.ReasonSuperseded, c, d)
	neverBound(s, b.first, c.first)
}

func supersededRunCleansUpBeforeTheNextStarts(s *scenario.Scenario, e engine) {
	newest := under(v1alpha1.PolicyCancelRunning)
	a := e.start(s, "run-a", newest, slowToExit)
	s.Bind(a.first)
	b := e.start(s, "run-b", newest)
	cancelled(s, e.gracefully, a)
	late, finally := a.task("s1"), a.cleanUp()
	s.Bind(finally)
	s.Succeed(finally)
	a.abort()
	endsAs(s, v1alpha1.ReasonSuperseded, a, b)
	s.Wait(b.first, late)
	s.Fail(a.first)
	s.Bind(b.first)
	neverBound(s, late)
}

func burstStartsAsManyAsThereAreSlots(s *scenario.Scenario, e engine) {
	skip := under(v1alpha1.PolicySkipNew, v1alpha1.AnnotationMaxConcurrentRuns, "2")
	var runs []*run
	s.Must(s.Scheduler.Freeze())
	for i := range 5 {
		runs = append(runs, e.start(s, fmt.Sprint("run-", i), skip))
	}
	s.Must(s.Scheduler.Thaw())
	s.Eventually("two runs start", func() bool { return len(s.BoundOf(firstPods(runs...)...)) >= 2 })
	var started, skipped []*run
	for _, r := range runs {
		if len(s.BoundOf(r.first)) > 0 {
			started = append(started, r)
		} else {
			skipped = append(skipped, r)
		}
	}
	cancelled(s, e.abruptly, skipped...)
	skipped[0].abort()
	endsAs(s, v1alpha1.ReasonSkipped, skipped[0], started...)

	started[0].succeed()
	s.Record(started[0].GetName(), finishedWithSlots(0))
	next := e.start(s, "next", skip)
	s.Bind(next.first)
	notCancelled(s, started[1], next)
	s.Exactly(2, firstPods(runs...)...)
}

func onlyTheRunsOfTheSameKeyAreCancelled(s *scenario.Scenario) {
	branch := func(name string) annotations {
		return under(v1alpha1.PolicyCancelRunning, v1alpha1.AnnotationConcurrencyKey, name)
	}
	main, feature := tekton.start(s, "main-1", branch("main")), tekton.start(s, "feature-1", branch("feature"))
	var namesake *run
	within(s, s.NewNamespace(), func() { namesake = tekton.start(s, "feature-1", branch("feature")) })
	s.Bind(main.first, feature.first, namesake.first)
	newer := tekton.start(s, "feature-2", branch("feature"))
	cancelled(s, tekton.gracefully, feature)
	notCancelled(s, main, namesake, newer)
}

func olderRunNeverCancelsANewerOne(s *scenario.Scenario) {
	newest := under(v1alpha1.PolicyCancelRunning)
	older := tekton.submit(s, tekton.object(s, "older"), newest)
	s.NextSecond()
	newer := tekton.start(s, "newer", newest)
	s.Bind(newer.first)
	cancelled(s, tekton.abruptly, older.begin())
	notCancelled(s, newer)
}

func someRunsCancelNobody(s *scenario.Scenario) {
	const key, most = v1alpha1.AnnotationConcurrencyKey, v1alpha1.AnnotationMaxConcurrentRuns
	holder := tekton.start(s, "holder", under(v1alpha1.PolicyCancelRunning, key, "typo"))
	queued := tekton.start(s, "queued", under(v1alpha1.PolicyQueue, key, "mixed"))
	s.Bind(holder.first, queued.first)
	unreadable := tekton.start(s, "unreadable", under("cancelRunning", key, "typo"))
	s.Say(limited, `muster.dev/concurrency-policy is "cancelRunning"`, unreadable.first)
	behind := []*run{
		tekton.start(s, "behind-typo", under(v1alpha1.PolicyQueue, key, "typo")),
		tekton.start(s, "behind-queued", under(v1alpha1.PolicyCancelRunning, key, "mixed")),
	}
	s.Say(limited, "1 of 1 runs", firstPods(behind...)...)
	var paused []*run
	for i, policy := range []v1alpha1.ConcurrencyPolicy{v1alpha1.PolicyKeepLatest, v1alpha1.PolicyCancelRunning, v1alpha1.PolicySkipNew} {
		paused = append(paused, tekton.start(s, fmt.Sprint("paused-", i), under(policy, key, "paused", most, "0")))
	}
	s.Say(limited, "paused", firstPods(paused...)...)
	notCancelled(s, slices.Concat(behind, paused, []*run{holder, queued, unreadable})...)

	holder.succeed()
	s.Bind(behind[0].first)
	neverBound(s, unreadable.first)
	behind[0].succeed()
	unreadable.patch(`{"metadata": {"annotations": {"muster.dev/concurrency-policy": "Queue"}}}`)
	s.Bind(unreadable.first)
}
