package limit

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
)

// model plays scheduler and API server around a Ledger, and keeps its own account of who has a node.
type model struct {
	*Ledger
	t      *rapid.T
	now    time.Time
	limits []*Limit
	runs   []*Run
	pods   map[types.UID]*modelPod
	gang   GangNeed
	serial int64
}

type modelPod struct {
	*v1.Pod
	request Request
	// awake is true when the pod is up for a cycle, and unfit when it waits for a node.
	awake, unfit bool
	// permitted has passed Permit; committed is bound in the API server, whether the Ledger has heard or not.
	permitted, committed bool
}

var theGang = types.NamespacedName{Name: "gang"}

func newModel(t *rapid.T) *model {
	m := &model{t: t, now: time.Unix(1, 0), pods: map[types.UID]*modelPod{}}
	m.Ledger = NewLedger()
	for i, perRun := range []bool{false, false, true} {
		m.limits = append(m.limits, &Limit{ID: fmt.Sprint(i), PerRun: perRun})
		m.SetMax(m.limits[i], rapid.IntRange(1, 3).Draw(t, "max"))
		m.runs = append(m.runs, &Run{})
	}
	return m
}

func (m *model) pick(test func(*modelPod) bool) *modelPod {
	uids := slices.DeleteFunc(slices.Sorted(maps.Keys(m.pods)), func(uid types.UID) bool { return !test(m.pods[uid]) })
	if len(uids) == 0 {
		m.t.Skip()
	}
	return m.pods[rapid.SampledFrom(uids).Draw(m.t, "pod")]
}

func (m *model) add() {
	m.serial++
	p := &modelPod{Pod: &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(m.serial), UID: types.UID(fmt.Sprint(m.serial))}}}
	p.request = Request{Run: m.runs[rapid.IntRange(0, 2).Draw(m.t, "run")], Order: Order{Arrival: Arrival{Second: m.serial}}}
	for i, picked := 0, rapid.IntRange(1, 7).Draw(m.t, "limits"); i < len(m.limits); i++ {
		if picked>>i&1 == 1 {
			p.request.Buckets = append(p.request.Buckets, BucketKey{Limit: m.limits[i]})
		}
	}
	if rapid.IntRange(0, 3).Draw(m.t, "member") == 0 {
		p.request.Gang = theGang
	}
	m.pods[p.UID] = p
	m.Set(p.Pod, p.request)
}

// truth counts the pods or runs of a limit that have passed Permit or are bound, and have not ended.
func (m *model) truth(limit *Limit) (holders int) {
	runs := sets.New[*Run]()
	for _, p := range m.pods {
		if (p.permitted || p.committed) && slices.Contains(p.request.Buckets, BucketKey{Limit: limit}) {
			holders++
			runs.Insert(p.request.Run)
		}
	}
	if limit.PerRun {
		return len(runs)
	}
	return holders
}

func (m *model) permit(p *modelPod) {
	p.awake = false
	if !m.Take(p.UID, m.now) {
		return
	}
	p.permitted = true
	for _, key := range p.request.Buckets {
		underWay := key.Limit.PerRun && (p.request.Run.started || m.sibling(p))
		if holders := m.truth(key.Limit); holders > key.Limit.max && !p.committed && !underWay {
			m.t.Fatalf("pod %s took limit %s to %d of %d", p.Name, key.Limit.ID, holders, key.Limit.max)
		}
	}
}

// sibling reports whether another pod has already started p's run.
func (m *model) sibling(p *modelPod) bool {
	for _, other := range m.pods {
		if other != p && other.request.Run == p.request.Run && (other.permitted || other.committed) {
			return true
		}
	}
	return false
}

func (m *model) seeBound(p *modelPod) {
	p.Pod, p.permitted, p.committed = p.DeepCopy(), false, true
	p.Spec.NodeName = "node"
	m.Set(p.Pod, p.request)
}

func (m *model) events() map[string]func(*rapid.T) {
	unbound := func(p *modelPod) bool { return p.awake && !p.permitted && p.Spec.NodeName == "" }
	return map[string]func(*rapid.T){
		"add":    func(*rapid.T) { m.add() },
		"permit": func(*rapid.T) { m.permit(m.pick(unbound)) },
		"no node": func(*rapid.T) {
			p := m.pick(unbound)
			p.awake, p.unfit = false, true
			m.NoNode(p.UID, Unfit, m.now)
		},
		"node frees": func(*rapid.T) {
			p := m.pick(func(p *modelPod) bool { return p.unfit })
			p.unfit, p.awake = false, m.Ask(p.UID, m.now)
		},
		"bind": func(*rapid.T) { m.seeBound(m.pick(func(p *modelPod) bool { return p.permitted || p.committed })) },
		"binding errs": func(t *rapid.T) {
			p := m.pick(func(p *modelPod) bool { return p.permitted })
			m.Sending(p.UID)
			p.permitted, p.committed = false, p.committed || rapid.Bool().Draw(t, "committed")
			m.Unreserve(p.UID)
			p.awake = m.Ask(p.UID, m.now)
		},
		"live read": func(*rapid.T) {
			p := m.pick(func(p *modelPod) bool { return !p.committed })
			m.Unbound(p.UID, m.UnknownBinding(p.UID))
		},
		"end": func(*rapid.T) {
			p := m.pick(func(*modelPod) bool { return true })
			delete(m.pods, p.UID)
			m.Remove(p.Pod)
		},
		"edit": func(t *rapid.T) {
			m.SetMax(m.limits[rapid.IntRange(0, 2).Draw(t, "limit")], rapid.IntRange(0, 3).Draw(t, "max"))
		},
		"gang": func(t *rapid.T) {
			m.gang.Phase, m.gang.Quorum = Phase(rapid.IntRange(0, 2).Draw(t, "phase")), rapid.IntRange(1, 3).Draw(t, "quorum")
		},
		"": func(*rapid.T) { m.check() },
	}
}

// asks reports whether a pod is left to say Unschedulable.
func (m *model) asks(p *modelPod) bool {
	return m.entries[p.UID].unfit != nil && m.Withheld(p.UID).Reason == ""
}

// checkDemand fails if more pods ask for nodes than a limit on pods has slots for.
func (m *model) checkDemand() {
	for _, limit := range m.limits[:2] {
		asking := 0
		for _, p := range m.pods {
			if m.asks(p) && slices.Contains(p.request.Buckets, BucketKey{Limit: limit}) {
				asking++
			}
		}
		if asking > max(0, limit.max-m.truth(limit)) {
			m.t.Fatalf("%d pods ask for a node, with %d of %d slots taken", asking, m.truth(limit), limit.max)
		}
	}
}

func (m *model) check() {
	m.gang.Waiting = 0
	for _, p := range m.pods {
		if p.request.Gang == theGang && p.Spec.NodeName == "" {
			m.gang.Waiting++
		}
	}
	if m.gang.Phase == Asking && m.gang.Waiting < m.gang.Quorum {
		m.gang.Phase = Resting
	}
	m.SetGang(theGang, m.gang)
	for woken := m.Drain(m.now).Activate; len(woken) > 0; woken = m.Drain(m.now).Activate {
		for _, pod := range woken {
			if p := m.pods[pod.UID]; p != nil {
				p.awake, p.unfit = m.Ask(p.UID, m.now), false
			}
		}
	}
	m.checkDemand()
	holding := 0
	for _, p := range m.pods {
		member, has := p.request.Gang == theGang, m.entries[p.UID].stage >= granted
		if member && has && p.Spec.NodeName == "" {
			holding++
		}
		if has || p.unfit || member && m.gang.Phase != Admitted {
			continue
		}
		if !slices.ContainsFunc(p.request.Buckets, func(c BucketKey) bool {
			return int(m.Status(c.Limit).InUse) >= c.Limit.max && !slices.Contains(p.request.Run.slots, c)
		}) {
			m.t.Fatalf("pod %s waits beside free slots, at stage %d", p.Name, m.entries[p.UID].stage)
		}
		if m.Why(p.UID).Message == "" && !m.asks(p) {
			m.t.Fatalf("pod %s waits without a word", p.Name)
		}
	}
	if g := m.gangs[theGang]; m.gang.Phase == Asking && (holding < m.gang.Quorum) != (g.told.Reason != "") {
		m.t.Fatalf("the gang holds %d of %d slots, and was told %v", holding, m.gang.Quorum, g.told)
	}
}

func TestAnyOrderOfEventsIsNeverOverNeverIdleAndLeaksNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newModel(t)
		t.Repeat(m.events())
		for _, p := range m.pods {
			m.Remove(p.Pod)
		}
		for _, run := range m.runs {
			m.Release(run, nil)
		}
		m.Drain(m.now)
		if m.Size() != 0 || !m.NextAlarm().IsZero() {
			t.Fatalf("%d entries and an alarm at %v are left", m.Size(), m.NextAlarm())
		}
	})
}
