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
	if q.Applies && !q.Held() && s.quotas.Knows(pod.UID) {
		p := s.inTurn(pod)
		p.demand, p.assessment, p.shape = q.Demand, q.Assessment, fmt.Sprint(q.WithinMin, s.quotas.Shape(q.Demand, pod))
		s.lines.addUnfit(p)
	}
}

// releaseLines lets go whom the changes in their namespaces allow, and reports whether that is anybody.
func (s *State) releaseLines(now time.Time) bool {
	if len(s.lines.due) == 0 {
		return false
	}
	before := len(s.effects.Activate)
	for _, namespace := range sets.List(s.lines.due) {
		own := s.lines.byNamespace[namespace]
		if own == nil {
			continue
		}
		s.wakeUnfit(own)
		for p := s.nextInLine(own); p != nil; p = s.nextInLine(own) {
			s.release(now, own, p)
		}
		if own.empty() {
			delete(s.lines.byNamespace, namespace)
		}
	}
	s.lines.due = sets.New[string]()
	return len(s.effects.Activate) > before
}

// wakeUnfit wakes those that may now reclaim, and those that max now holds, which must stop asking for nodes.
func (s *State) wakeUnfit(own *line) {
	for _, first := range own.unfit.firsts() {
		if now := s.quotas.Assess(first.demand); now.Held() || now.WithinMin && !first.assessment.WithinMin {
			for _, p := range own.unfit.like(first) {
				s.lines.dropUnfit(p.pod)
				delete(s.hopeful, p.pod.UID)
				s.effects.Activate = append(s.effects.Activate, p.pod)
			}
		}
	}
}

// nextInLine is the first pod that may go, if no other has the turn or it outranks that one, or else nil.
func (s *State) nextInLine(own *line) (next *linedPod) {
	for _, first := range own.held.firsts() {
		if p := s.firstLike(own, first); p != nil && (next == nil || p.before(next)) && (own.turn == nil || p.outranks(own.turn)) {
			next = p
		}
	}
	return next
}

// firstLike is the first pod of a shape that may go, or nil. It brings the messages of the others up to date.
func (s *State) firstLike(own *line, first *linedPod) (found *linedPod) {
	if first.shape == "" {
		return first
	}
	now := s.quotas.Assess(first.demand)
	if now.Held() && now.Why != first.assessment.Why {
		for _, p := range own.held.like(first) {
			p.assessment, s.effects.Explain = now, append(s.effects.Explain, p.pod)
		}
	}
	own.held[first.shape].Ascend(func(p *linedPod) bool {
		if !s.stops(p.pod, now) {
			found = p
		}
		return found == nil && now.MayPreempt
	})
	return found
}

// release activates a pod. It takes the turn, unless something else gates it.
func (s *State) release(now time.Time, own *line, p *linedPod) {
	s.lines.leave(p.pod)
	s.effects.Activate = append(s.effects.Activate, p.pod)
	if key, member := s.gangOf(p.pod); member && !s.gangs.MayRun(key, p.pod.UID) || claim.Ungenerated(p.pod) {
		return
	}
	if has, _ := s.AskForSlots(now, p.pod); has {
		own.turn = p
		s.lines.turnEnds.Set(p.pod.Namespace, now.Add(turnLasts))
	}
}
