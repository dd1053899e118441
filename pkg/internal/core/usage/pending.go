package usage

import (
	"iter"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// pendingPod is a bound pod that is in no account yet: its payer is unknown, or a record that bears on it is not read.
// It keeps the times that its charge depends on, so that the wait changes no figure.
type pendingPod struct {
	pod    *v1.Pod
	charge Charge
	// early is true if it was bound before this process took over.
	early, seenUnfinished bool
	// finished is when it was first seen so, and deleted when it went.
	finished, deleted time.Time
}

type pendingPods struct {
	all map[types.UID]*pendingPod
	// unclaimed holds those without a payer, early those that a record may list, and awaiting those that wait for their
	// payer's record.
	unclaimed sets.Set[types.UID]
	early     map[podDigest]*pendingPod
	awaiting  map[subject.ID]sets.Set[*pendingPod]
}

func newPendingPods() pendingPods {
	return pendingPods{
		all: map[types.UID]*pendingPod{}, unclaimed: sets.New[types.UID](),
		early: map[podDigest]*pendingPod{}, awaiting: map[subject.ID]sets.Set[*pendingPod]{},
	}
}

func (s *pendingPods) set(pod *v1.Pod, charge Charge, early bool, now time.Time) *pendingPod {
	p := s.all[pod.UID]
	if p == nil {
		p = &pendingPod{early: early}
		s.all[pod.UID] = p
	}
	if p.charge.Payer.Subject.Kind == "" {
		p.charge = charge
	}
	if p.pod = pod; !podstate.Finished(pod) {
		p.seenUnfinished = true
	} else if p.finished.IsZero() {
		p.finished = now
	}
	return p
}

func (s *pendingPods) drop(p *pendingPod) {
	delete(s.all, p.pod.UID)
	if p.early && len(s.early) > 0 {
		delete(s.early, digestOf(p.pod))
	}
}

// await reports whether the pod is the first to wait for a payer's record.
func (s *pendingPods) await(payer subject.ID, p *pendingPod) bool {
	first := s.awaiting[payer] == nil
	if first {
		s.awaiting[payer] = sets.New[*pendingPod]()
	}
	s.awaiting[payer].Insert(p)
	return first
}

func (s *pendingPods) takeAwaiting(payer subject.ID) []*pendingPod {
	pods := slices.Collect(maps.Keys(s.awaiting[payer]))
	delete(s.awaiting, payer)
	return pods
}

// mayBeIn lists the early pods that a record has counted, or may have without room to list them.
func (s *pendingPods) mayBeIn(record *v1alpha1.RunRecord) (pods []*pendingPod) {
	if len(s.early) == 0 {
		return nil
	}
	if record.Status.Counted.ThroughDigest != "" {
		return slices.DeleteFunc(slices.Collect(maps.Values(s.early)), func(p *pendingPod) bool { return p.pod.Namespace != record.Namespace })
	}
	for digest := range tally.Split(record.Status.Counted.Recent) {
		if p := s.early[podDigest{record.Namespace, digest}]; p != nil {
			pods = append(pods, p)
		}
	}
	return pods
}

// Unclaimed lists the pods that were last set without a payer.
func (b *Book) Unclaimed() []*v1.Pod { return b.UnclaimedAmong(maps.Keys(b.pending.unclaimed)) }

// UnclaimedAmong is Unclaimed for some pods.
func (b *Book) UnclaimedAmong(uids iter.Seq[types.UID]) (pods []*v1.Pod) {
	if len(b.pending.unclaimed) == 0 {
		return nil
	}
	for uid := range uids {
		if b.pending.unclaimed.Has(uid) {
			pods = append(pods, b.pending.all[uid].pod)
		}
	}
	slices.SortFunc(pods, podstate.Compare)
	return pods
}

// Tracks reports whether a payer has an account, or pods that wait for its record.
func (b *Book) Tracks(payer subject.ID) bool {
	return b.accounts[payer] != nil || b.pending.awaiting[payer] != nil
}

func (b *Book) tryAll(pods []*pendingPod, now time.Time) {
	slices.SortFunc(pods, func(x, y *pendingPod) int { return podstate.Compare(x.pod, y.pod) })
	for _, p := range pods {
		if b.pending.all[p.pod.UID] == p {
			b.try(p, now)
		}
	}
}

// try enters a pod in its payer's account, unless it must wait or is not to be charged.
func (b *Book) try(p *pendingPod, now time.Time) {
	b.pending.unclaimed.Delete(p.pod.UID)
	if set := b.earlier.listing(p.pod); set != nil {
		b.enter(p, set.claim(p.pod, b.config.Prices), b.latest(set.record), now)
		return
	}
	e, counted := &entry{Charge: p.charge}, false
	unclaimed := e.Payer.Subject.Kind == ""
	if unclaimed {
		b.pending.unclaimed.Insert(p.pod.UID)
	} else if !p.seenUnfinished {
		e.Payer, counted = b.payerOfFinished(p.pod, e.Payer)
	}
	if p.early && !p.seenUnfinished && !counted && b.earlier.restored != nil {
		b.pending.early[digestOf(p.pod)] = p
		return
	}
	if unclaimed {
		return
	}
	switch record, known := b.records.Get(e.Payer); {
	case !known && b.accounts[e.Payer] == nil:
		if b.pending.await(e.Payer, p) {
			b.changes = append(b.changes, subject.Change{ID: e.Payer, Durable: true})
		}
	// A pod older than the retention time was in a record that has been removed since.
	case known && record == nil && !p.seenUnfinished && (e.Guessed || b.outlived(p.pod, now)):
		b.pending.drop(p)
	default:
		b.enter(p, e, record, now)
	}
}

func (b *Book) enter(p *pendingPod, e *entry, record *v1alpha1.RunRecord, now time.Time) {
	b.pending.drop(p)
	b.pods[p.pod.UID] = e
	a := b.account(e.Payer, record, now)
	a.pods++
	e.Task, e.seenUnfinished = a.listedTask(e.Task), p.seenUnfinished
	b.update(p.pod, e, true, p.finished, now)
	if !p.deleted.IsZero() {
		b.remove(p.pod, e, p.deleted, now)
	}
}
