package quota

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

type entry struct {
	pod  *v1.Pod
	team *team
	// requests is nil until it is needed. claims names the pod's ResourceClaims, as far as they are generated.
	requests capacity.Resources
	claims   []string
	// assumed is true from Permit on. sent is true while a binding may have happened, and bindings counts those.
	assumed, sent bool
	bindings      int
	// ended is true once kube-scheduler has seen the pod leave its node, which may be before its last event comes.
	ended   bool
	promise *promise
}

func (e *entry) inUse() bool { return !e.ended && (e.pod.Spec.NodeName != "" || e.assumed || e.sent) }

func (e *entry) waits() bool { return podstate.Waiting(e.pod) && !e.assumed }

func (e *entry) load() *entry {
	if e.requests == nil {
		e.requests = capacity.Requests(e.pod)
	}
	return e
}

// Knows reports whether a pod has been seen, and has not ended.
func (l *Ledger) Knows(uid types.UID) bool { return l.pods[uid] != nil }

// SetPod takes a version of a pod.
func (l *Ledger) SetPod(pod *v1.Pod) {
	e := l.pods[pod.UID]
	if podstate.Finished(pod) {
		l.DeletePod(pod.UID)
		return
	}
	if e == nil {
		e = &entry{pod: &v1.Pod{}, team: l.team(pod.Namespace)}
		l.pods[pod.UID], e.team.pods[pod.UID] = e, e
	}
	old := e.pod
	if l.SetClaimsOf(pod); old.UID != "" && old.Spec.NodeName == pod.Spec.NodeName && old.Generation == pod.Generation {
		e.pod = pod
	} else {
		l.update(e, func() { e.pod, e.requests = pod, nil })
	}
	if !podstate.Waiting(pod) {
		l.withdraw(e)
	}
	if old.Spec.NodeName == "" && pod.Spec.NodeName != "" && l.borrowers.Has(pod.Namespace) {
		l.effects.MoreVictims = true
	}
}

// SetClaimsOf takes the names of a pod's claims from any version of it, since they only grow.
func (l *Ledger) SetClaimsOf(pod *v1.Pod) {
	if e, names := l.pods[pod.UID], claim.Names(pod); e != nil && len(names) > len(e.claims) {
		l.update(e, func() { e.claims = names })
	}
}

// WaitingPod is the latest version of a pod that waits for a node, or nil.
func (l *Ledger) WaitingPod(uid types.UID) *v1.Pod {
	if e := l.pods[uid]; e != nil && e.waits() {
		return e.pod
	}
	return nil
}

// Waiting lists a namespace's pods that wait for a node, by name.
func (l *Ledger) Waiting(namespace string) (pods []*v1.Pod) {
	for _, e := range ptr.Deref(l.teams[namespace], team{}).pods {
		if e.waits() {
			pods = append(pods, e.pod)
		}
	}
	slices.SortFunc(pods, podstate.Compare)
	return pods
}

// DeletePod is for a pod that has finished or is gone.
func (l *Ledger) DeletePod(uid types.UID) {
	if e := l.pods[uid]; e != nil {
		l.Ended(uid)
		l.withdraw(e)
		delete(l.pods, uid)
		delete(e.team.pods, uid)
		if e.team.spec == nil {
			l.touch(e.team)
		}
	}
}

// Ended frees what a pod used, ahead of its DeletePod.
func (l *Ledger) Ended(uid types.UID) {
	if e := l.pods[uid]; e != nil {
		l.update(e, func() { e.ended = true })
	}
}

// update is the one place that changes what a pod counts for.
func (l *Ledger) update(e *entry, change func()) {
	was := e.inUse()
	if was {
		l.count(e, -1)
	}
	if change(); e.inUse() {
		l.count(e.load(), +1)
	}
	if was || e.inUse() {
		l.touch(e.team)
	}
}

func (l *Ledger) count(e *entry, sign int) {
	t, priority := e.team, corehelpers.PodPriority(e.pod)
	l.use(t, e.requests, sign)
	if t.byPriority[priority] == nil {
		t.byPriority[priority] = sums{}
	}
	if t.byPriority[priority].add(e.requests, sign); len(t.byPriority[priority]) == 0 {
		delete(t.byPriority, priority)
	}
	if l.priorities[priority] += sign; l.priorities[priority] == 0 {
		delete(l.priorities, priority)
	}
	for _, name := range e.claims {
		first := t.holders[name] == 0
		if t.holders[name] += sign; t.holders[name] == 0 {
			delete(t.holders, name)
		}
		if first || t.holders[name] == 0 {
			l.use(t, t.claims[name], sign)
		}
	}
}

// LowestPriority is that of all the pods in use, or the ceiling if that is lower.
func (l *Ledger) LowestPriority(ceiling int64) int64 {
	for priority := range l.priorities {
		ceiling = min(ceiling, int64(priority))
	}
	return ceiling
}

// Assume charges a pod that has got a node, whatever its quota says.
func (l *Ledger) Assume(uid types.UID) {
	if e := l.pods[uid]; e != nil {
		l.update(e, func() { e.assumed = true })
		l.withdraw(e)
	}
}

// Sending is called just before a pod's binding is sent.
func (l *Ledger) Sending(uid types.UID) {
	if e := l.pods[uid]; e != nil && e.assumed && e.team.spec != nil {
		e.sent = true
		e.bindings++
	}
}

// Unreserve is called when a pod gives up its node. One whose binding may have happened stays charged until Unbound.
func (l *Ledger) Unreserve(uid types.UID) {
	if e := l.pods[uid]; e != nil && e.assumed {
		if l.update(e, func() { e.assumed = false }); e.sent {
			l.effects.Verify = append(l.effects.Verify, e.pod)
		}
	}
}

// UnknownBinding identifies the failed binding that a live read is about to settle. It is 0 if there is none.
func (l *Ledger) UnknownBinding(uid types.UID) int {
	if e := l.pods[uid]; e != nil && e.sent && !e.assumed && e.pod.Spec.NodeName == "" {
		return e.bindings
	}
	return 0
}

// Unbound is the answer to Verify when a live read, begun after UnknownBinding, found the pod without a node.
func (l *Ledger) Unbound(uid types.UID, binding int) {
	if e := l.pods[uid]; binding != 0 && l.UnknownBinding(uid) == binding {
		l.update(e, func() { e.sent = false })
	}
}
