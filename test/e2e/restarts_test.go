package e2e

import (
	"fmt"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

var restarts = stories{
	"slots and lines survive":             slotsAndLinesSurviveARestart,
	"the newest run of an outage is kept": newestRunOfAnOutageIsKept,
}

// One holder is between its tasks when Muster returns, and the other is cancelled but has not stopped.
func slotsAndLinesSurviveARestart(s story) {
	prod, staging := lock("deploy-prod"), lock("deploy-staging")
	between, cancelled := s.holder("between", pipeline{verifies: true}, prod), s.holder("cancelled", pipeline{}, staging)
	lingering := cancelled.runs(deploy)
	second, third, successor := s.waiter("z", pipeline{}, prod), s.waiter("y", pipeline{}, prod), s.waiter("successor", pipeline{}, staging)
	s.Patch(cancelled.object, s.engine.cancel(false))
	cancelled.ends(failed)

	s.Scheduler.Kill()
	between.does(deploy)
	s.Start()

	between.runs(verify)
	s.stillWait(second, third, successor)
	s.exits(lingering, sigterm)
	between.completes(verify)
	for _, r := range []run{successor, second, third} {
		r.completes(deploy)
	}
	s.wentInTurn(between, second, third)
	s.wentInTurn(cancelled, successor)
}

func newestRunOfAnOutageIsKept(s story) {
	keepLatest := policy(v1alpha1.PolicyKeepLatest)
	holder, before := s.holder("holder", pipeline{}, keepLatest), s.waiter("before", pipeline{}, keepLatest)

	s.Scheduler.Kill()
	// Muster sees none of these arrive, so only their creation times tell which is newest.
	var during []run
	for _, name := range []string{"release-2", "release-1"} {
		s.NextSecond()
		r := s.submit(name, pipeline{}, keepLatest)
		s.await(fmt.Sprint(r, " has a pod"), func() bool { return len(r.lives()) > 0 })
		during = append(during, r)
	}
	older, newest := during[0], during[1]
	s.Start()

	older.lostTo(newest, v1alpha1.ReasonSuperseded)
	before.isCancelled(false)
	before.ends(failed)
	holder.completes(deploy)
	newest.completes(deploy)
	s.wentInTurn(holder, newest)
	s.neverBound(before, older)
}
