package e2e

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

var policies = stories{
	"Queue keeps every run in order":             queueKeepsEveryRunInOrder,
	"priority passes only those that wait":       priorityPassesOnlyThoseThatWait,
	"KeepLatest keeps the newest waiting run":    keepLatestKeepsTheNewestWaitingRun,
	"a policy on the stored pipeline cancels":    policyOnTheStoredPipelineCancels,
	"CancelRunning lets the holder clean up":     cancelRunningLetsTheHolderCleanUp,
	"SkipNew starts one run of a burst":          skipNewStartsOneRunOfABurst,
	"an unreadable policy holds only its run":    unreadablePolicyHoldsOnlyItsRun,
	"a run that asked to queue is not cancelled": runThatAskedToQueueIsNotCancelled,
}

var argoPolicies = stories{
	"a policy in workflowMetadata cancels by the expanded key": func(s story) {
		s.storeTemplate(release, "workflowMetadata", policy(v1alpha1.PolicyKeepLatest).with(v1alpha1.AnnotationConcurrencyKey, "deploy-"+s.engine.parameter()))
		joins := func(name, env string) run {
			r := s.create(name, s.engine.referring(pipeline{name: release.name, env: env}), nil)
			s.Record(name, func(status v1alpha1.RunRecordStatus) bool {
				return status.Phase == v1alpha1.PhaseRunning || status.QueuePosition > 0
			})
			return r
		}
		prod, staging := joins("prod-1", "prod"), joins("staging-1", "staging")
		superseded, nextStaging := joins("prod-2", "prod"), joins("staging-2", "staging")
		nextProd := joins("prod-3", "prod")
		superseded.lostTo(nextProd, v1alpha1.ReasonSuperseded)

		for _, r := range []run{prod, staging, nextProd, nextStaging} {
			r.completes(deploy)
		}
		s.wentInTurn(prod, nextProd)
		s.wentInTurn(staging, nextStaging)
		s.neverBound(superseded)
	},
}

func queueKeepsEveryRunInOrder(s story) {
	queue := policy(v1alpha1.PolicyQueue)
	first := s.holder("c", pipeline{verifies: true}, queue)
	second, third := s.waiter("b", pipeline{}, queue), s.waiter("a", pipeline{}, queue)
	second.isAt(1)
	third.isAt(2)

	first.completes(deploy, verify)
	third.isAt(1)
	second.completes(deploy)
	third.completes(deploy)
	s.wentInTurn(first, second, third)
}

func (r run) isAt(position int32) {
	r.s.T.Helper()
	r.s.Record(r.String(), func(status v1alpha1.RunRecordStatus) bool { return status.QueuePosition == position })
}

func priorityPassesOnlyThoseThatWait(s story) {
	var urgent v1.Pod
	s.Priority(100)(&urgent)
	holder := s.holder("holder", pipeline{verifies: true}, lock("deploy-prod"))
	routine := s.waiter("routine", pipeline{}, lock("deploy-prod"))
	hotfix := s.waiter("hotfix", pipeline{priorityClass: urgent.Spec.PriorityClassName}, lock("deploy-prod"))

	holder.completes(deploy, verify)
	hotfix.completes(deploy)
	routine.completes(deploy)
	s.wentInTurn(holder, hotfix, routine)
}

func keepLatestKeepsTheNewestWaitingRun(s story) {
	keepLatest, p := policy(v1alpha1.PolicyKeepLatest), pipeline{cleansUp: true}
	first := s.holder("release-1", p, keepLatest)
	second := s.waiter("release-2", p, keepLatest)
	third := s.waiter("release-3", p, keepLatest)
	second.isCancelled(false)
	second.lostTo(third, v1alpha1.ReasonSuperseded)
	fourth := s.waiter("release-4", p, keepLatest)
	third.lostTo(fourth, v1alpha1.ReasonSuperseded)

	first.completes(deploy, cleanUp)
	fourth.completes(deploy, cleanUp)
	s.wentInTurn(first, fourth)
	s.neverBound(second, third)
}

func policyOnTheStoredPipelineCancels(s story) {
	s.Create(s.Parse(s.engine.stored(release, policy(v1alpha1.PolicySkipNew))))
	first := s.create("release-1", s.engine.referring(release), nil)
	first.runs(deploy)
	second := s.create("release-2", s.engine.referring(release), nil)
	second.isCancelled(false)
	second.lostTo(first, v1alpha1.ReasonSkipped)

	first.completes(deploy)
	s.neverBound(second)
}

func cancelRunningLetsTheHolderCleanUp(s story) {
	cancelRunning, p := policy(v1alpha1.PolicyCancelRunning), pipeline{verifies: true, cleansUp: true}
	staging := s.holder("staging", pipeline{}, cancelRunning.with(v1alpha1.AnnotationConcurrencyKey, "deploy-staging"))
	older := s.holder("release-1", p, cancelRunning)
	lingering := older.runs(deploy)
	newer := s.waiter("release-2", p, cancelRunning)
	older.isCancelled(true)

	older.runs(cleanUp)
	s.stillWait(newer)
	older.does(cleanUp)
	older.ends(failed)
	s.stillWait(newer)
	s.exits(lingering, sigterm)

	newer.completes(deploy, verify, cleanUp)
	older.lostTo(newer, v1alpha1.ReasonSuperseded)
	s.wentInTurn(older, newer)
	staging.completes(deploy)
}

func skipNewStartsOneRunOfABurst(s story) {
	skipNew := policy(v1alpha1.PolicySkipNew)
	runs := s.burst(s.engine.inline(pipeline{}), skipNew)
	s.await("one run starts", func() bool { return slices.ContainsFunc(runs, run.started) })
	i := slices.IndexFunc(runs, run.started)
	winner := runs[i]
	losers := slices.Delete(runs, i, i+1)
	for _, loser := range losers {
		loser.isCancelled(false)
		loser.lostTo(winner, v1alpha1.ReasonSkipped)
	}
	winner.completes(deploy)
	s.Record(winner.String(), scenario.InPhase(v1alpha1.PhaseFinished))

	later := s.submit("later", pipeline{}, skipNew)
	later.completes(deploy)
	s.wentInTurn(winner, later)
	s.neverBound(losers...)
}

func unreadablePolicyHoldsOnlyItsRun(s story) {
	keepLatest := policy(v1alpha1.PolicyKeepLatest)
	holder, waiter := s.holder("holder", pipeline{}, keepLatest), s.waiter("waiter", pipeline{}, keepLatest)
	mistyped := s.waiter("mistyped", pipeline{}, policy("keeplatest"))
	s.Say(v1alpha1.ReasonConcurrencyLimited, "keeplatest", mistyped.lives()[0].Pod)

	holder.completes(deploy)
	waiter.completes(deploy)
	s.stillWait(mistyped)
	s.Patch(mistyped.object, fmt.Sprintf(`{"metadata": {"annotations": %s}}`, keepLatest))
	mistyped.completes(deploy)
	s.wentInTurn(holder, waiter, mistyped)
}

func runThatAskedToQueueIsNotCancelled(s story) {
	holder := s.holder("holder", pipeline{}, policy(v1alpha1.PolicyQueue))
	newcomer := s.waiter("newcomer", pipeline{}, policy(v1alpha1.PolicyCancelRunning))
	s.stillWait(newcomer)

	holder.completes(deploy)
	newcomer.completes(deploy)
	s.wentInTurn(holder, newcomer)
}

func policyWithoutTheRightActsAsQueue(s story) {
	cancelRunning := policy(v1alpha1.PolicyCancelRunning)
	older, newer := s.holder("release-1", pipeline{}, cancelRunning), s.waiter("release-2", pipeline{}, cancelRunning)
	s.Event(v1alpha1.ReasonPolicyIgnored, "cancelRuns")
	s.doctorNames("cancelRuns")

	older.completes(deploy)
	newer.completes(deploy)
	s.wentInTurn(older, newer)
}
