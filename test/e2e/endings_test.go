package e2e

import (
	"fmt"
	"slices"

	h "github.com/muster-scheduler/muster/test/harness"
)

// sigterm is the exit code of a pod that was told to stop.
const sigterm = 143

// endings are the ways in which a run gives up its slot, or its place in the line. A timeout is set only once the
// run is where the story needs it, so that a slow machine cannot use it up before.
var endings = stories{
	"a retry keeps the slot":             retryKeepsTheSlot,
	"a failed run cleans up in its slot": failedRunCleansUpInItsSlot,
	"a cancelled run keeps its slot while its pod lingers": keepsItsSlotWhileItsPodLingers(func(r run) {
		r.s.Patch(r.object, r.s.engine.cancel(false))
		r.ends(failed)
	}),
	"a run that timed out keeps its slot while its pod lingers": keepsItsSlotWhileItsPodLingers(func(r run) {
		r.s.Patch(r.object, r.s.engine.timeOut())
		r.ends(failed)
	}),
	"a deleted run keeps its slot while its pod lingers": keepsItsSlotWhileItsPodLingers(func(r run) {
		r.s.Must(r.s.Client.Delete(r.s.Ctx, r.object))
		r.s.await("its pod is being deleted", func() bool { return r.lives()[0].Pod.DeletionTimestamp != nil })
	}),
	"a waiting run that is cancelled cleans up with no slot": waitingRunThatIsCancelledCleansUpWithNoSlot,
	"a waiting run that times out leaves the line":           waitingRunThatTimesOutLeavesTheLine,
}

var tektonEndings = stories{
	// Tekton lets the TaskRuns that a stopped run has already made go to their end, and starts finally only then.
	"a waiting run that is stopped keeps its turn": func(s story) {
		holder := s.holder("holder", pipeline{}, lock("deploy-prod"))
		stopped := s.waiter("stopped", pipeline{verifies: true, cleansUp: true}, lock("deploy-prod"))

		s.Patch(stopped.object, `{"spec": {"status": "StoppedRunFinally"}}`)
		s.stillWait(stopped)
		holder.completes(deploy)
		stopped.does(deploy)
		stopped.does(cleanUp)
		stopped.ends(failed)
		s.wentInTurn(holder, stopped)
	},
}

func retryKeepsTheSlot(s story) {
	holder := s.holder("holder", pipeline{retries: 1}, lock("deploy-prod"))
	next := s.waiter("next", pipeline{}, lock("deploy-prod"))

	s.exits(holder.runs(deploy), 1)
	holder.completes(deploy)
	next.completes(deploy)
	s.wentInTurn(holder, next)
}

func failedRunCleansUpInItsSlot(s story) {
	holder := s.holder("holder", pipeline{cleansUp: true}, lock("deploy-prod"))
	next := s.waiter("next", pipeline{}, lock("deploy-prod"))

	s.exits(holder.runs(deploy), 1)
	holder.runs(cleanUp)
	s.stillWait(next)
	holder.does(cleanUp)
	holder.ends(failed)
	next.completes(deploy)
	s.wentInTurn(holder, next)
}

func keepsItsSlotWhileItsPodLingers(end func(run)) func(story) {
	return func(s story) {
		holder := s.holder("holder", pipeline{}, lock("deploy-prod"))
		lingering := holder.runs(deploy)
		next := s.waiter("next", pipeline{}, lock("deploy-prod"))

		end(holder)
		s.stillWait(next)
		s.exits(lingering, sigterm)
		next.completes(deploy)
		s.wentInTurn(holder, next)
	}
}

func waitingRunThatIsCancelledCleansUpWithNoSlot(s story) {
	holder := s.holder("holder", pipeline{}, lock("deploy-prod"))
	cancelled := s.waiter("cancelled", pipeline{cleansUp: true}, lock("deploy-prod"))
	next := s.waiter("next", pipeline{}, lock("deploy-prod"))

	s.Patch(cancelled.object, s.engine.cancel(true))
	cancelled.runs(cleanUp)
	s.stillWait(next)
	// The clean-up goes on throughout, and keeps nobody waiting.
	holder.completes(deploy)
	next.completes(deploy)
	cancelled.does(cleanUp)
	cancelled.ends(failed)
	s.wentInTurn(holder, next)
	if cancelled.started() {
		s.T.Error("the cancelled run deployed")
	}
}

func waitingRunThatTimesOutLeavesTheLine(s story) {
	holder := s.holder("holder", pipeline{}, lock("deploy-prod"))
	late, next := s.waiter("late", pipeline{}, lock("deploy-prod")), s.waiter("next", pipeline{}, lock("deploy-prod"))

	s.Patch(late.object, s.engine.timeOut())
	late.ends(failed)
	s.await(fmt.Sprint("the engine deletes the pod of ", late), func() bool {
		return !slices.ContainsFunc(late.lives(), func(life h.Life) bool { return life.Deleted.IsZero() })
	})
	holder.completes(deploy)
	next.completes(deploy)
	s.wentInTurn(holder, next)
	s.neverBound(late)
}
