package admission

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// noteUnfit has a single pod that found no node woken when it comes to stand otherwise with its quota.
func (s *State) noteUnfit(pod *v1.Pod, q Quota) {
	if q.Applies && !q.Blocked() && s.quotas.Knows(pod.UID) {
		p := s.awaitingGrant(pod)
		p.request, p.assessment, p.shape = q.Request, q.Assessment, fmt.Sprint(q.WithinMin, s.quotas.Shape(q.Request, pod))
		s.teams.addUnfit(p)
	}
}

// releaseQueues lets go whom the changes in their namespaces allow, and reports whether that is anybody.
func (s *State) releaseQueues(now time.Time) bool {
	if len(s.teams.due) == 0 {
		return false
	}
	before := len(s.effects.Activate)
	for _, namespace := range sets.List(s.teams.due) {
		own := s.teams.byNamespace[namespace]
		if own == nil {
			continue
		}
		s.wakeUnfit(own)
		for p := s.nextInQueue(own); p != nil; p = s.nextInQueue(own) {
			s.release(now, own, p)
		}
		if own.empty() {
			delete(s.teams.byNamespace, namespace)
		}
	}
	s.teams.due = sets.New[string]()
	return len(s.effects.Activate) > before
}

// wakeUnfit wakes those that may now reclaim, and those that max now holds, which must stop asking for nodes.
func (s *State) wakeUnfit(own *teamQueue) {
	for _, first := range own.unfit.firsts() {
		if now := s.quotas.Assess(first.request); now.Blocked() || now.WithinMin && !first.assessment.WithinMin {
			for _, p := range own.unfit.like(first) {
				s.teams.dropUnfit(p.pod)
				delete(s.hopeful, p.pod.UID)
				s.effects.Activate = append(s.effects.Activate, p.pod)
			}
		}
	}
}

// nextInQueue is the first pod that may go, if no other has the grant or it outranks that one, or else nil.
func (s *State) nextInQueue(own *teamQueue) (next *queuedPod) {
	for _, first := range own.gated.firsts() {
		if p := s.firstLike(own, first); p != nil && (next == nil || p.before(next)) && (own.grant == nil || p.outranks(own.grant)) {
			next = p
		}
	}
	return next
}

// firstLike is the first pod of a shape that may go, or nil. It brings the messages of the others up to date.
func (s *State) firstLike(own *teamQueue, first *queuedPod) (found *queuedPod) {
	if first.shape == "" {
		return first
	}
	now := s.quotas.Assess(first.request)
	if now.Blocked() && now.Why != first.assessment.Why {
		for _, p := range own.gated.like(first) {
			p.assessment, s.effects.Explain = now, append(s.effects.Explain, p.pod)
		}
	}
	own.gated[first.shape].Ascend(func(p *queuedPod) bool {
		if !s.stops(p.pod, now) {
			found = p
		}
		return found == nil && now.MayPreempt
	})
	return found
}

// release activates a pod. It takes the grant, unless something else gates it.
func (s *State) release(now time.Time, own *teamQueue, p *queuedPod) {
	s.teams.leave(p.pod)
	s.effects.Activate = append(s.effects.Activate, p.pod)
	if key, member := s.gangOf(p.pod); member && !s.gangs.MayRun(key, p.pod.UID) || claim.Ungenerated(p.pod) {
		return
	}
	if has, _ := s.AskForSlots(now, p.pod); has {
		own.grant = p
		s.teams.grantEnds.Set(p.pod.Namespace, now.Add(grantLasts))
	}
}
