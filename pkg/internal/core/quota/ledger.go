// Package quota derives what each namespace uses from its pods, and sets that against its ElasticQuota.
// The Ledger is a state machine, and not safe for concurrent use.
package quota

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// Effects is what the caller must do after events.
type Effects struct {
	// Changed lists the namespaces whose quota has changed, or whose use under one has.
	Changed []string
	// MoreVictims is true when a namespace that is above its min has another pod bound.
	MoreVictims bool
	// Verify lists the pods whose binding needs a live read.
	Verify []*v1.Pod
}

// Ledger holds the pods of every scheduler that have a node, and those of ours that wait for one.
type Ledger struct {
	teams    map[string]*team
	pods     map[types.UID]*entry
	promises map[types.NamespacedName]*promise
	// quotas counts the teams that have one, and revision the changes to what they mean.
	quotas   int
	revision uint64
	// borrowers holds the namespaces that are above their min, and priorities counts the pods in use in all.
	borrowers  sets.Set[string]
	priorities map[int32]int
	cluster

	changed sets.Set[string]
	effects Effects
}

// team is a namespace.
type team struct {
	name string
	// spec is nil without a quota, and named lists the resources in it.
	spec  *elasticquota.Spec
	named []v1.ResourceName
	pods  map[types.UID]*entry
	// used is for the pods in use, and byPriority splits that without their claims.
	used, promised sums
	byPriority     map[int32]sums
	// claims holds the devices of each ResourceClaim, and holders counts the pods in use that name it.
	claims  map[string]capacity.Resources
	holders map[string]int
}

// NewLedger returns an empty Ledger.
func NewLedger() *Ledger {
	return &Ledger{
		teams: map[string]*team{}, pods: map[types.UID]*entry{}, promises: map[types.NamespacedName]*promise{},
		borrowers: sets.New[string](), priorities: map[int32]int{}, cluster: newCluster(), changed: sets.New[string](),
	}
}

// Drain returns the effects of the events since the last call.
func (l *Ledger) Drain() Effects {
	effects := l.effects
	if l.effects = (Effects{}); len(l.changed) > 0 {
		effects.Changed = sets.List(l.changed)
		l.changed = sets.New[string]()
	}
	return effects
}

// Size counts the entries that the Ledger holds for pods. It returns to zero when all are gone.
func (l *Ledger) Size() int {
	return len(l.pods) + len(l.promises) + len(l.borrowers) + len(l.priorities)
}

// Any reports whether some namespace has a quota.
func (l *Ledger) Any() bool { return l.quotas > 0 }

// Has reports whether a namespace has a quota.
func (l *Ledger) Has(namespace string) bool {
	return l.teams[namespace] != nil && l.teams[namespace].spec != nil
}

// Revision changes with any quota. It is 0 until there has been one.
func (l *Ledger) Revision() uint64 { return l.revision }

// SetQuota takes the quota that applies to a namespace, or nil. It reports whether that is news.
func (l *Ledger) SetQuota(namespace string, spec *elasticquota.Spec) bool {
	t := l.team(namespace)
	defer l.touch(t)
	if t.spec.Equal(spec) {
		return false
	}
	if t.spec != nil {
		l.quotas--
	}
	if t.spec, t.named = spec, nil; spec != nil {
		l.quotas++
		t.named = spec.Named()
	}
	l.revision++
	l.changed.Insert(namespace)
	return true
}

// SetClaim takes the devices that a ResourceClaim asks for, or nil once it is gone.
func (l *Ledger) SetClaim(key types.NamespacedName, devices capacity.Resources) {
	t := l.team(key.Namespace)
	old := t.claims[key.Name]
	if old != nil && devices != nil && maps.Equal(old, devices) {
		return
	}
	if t.holders[key.Name] > 0 {
		l.use(t, old, -1)
		l.use(t, devices, +1)
	}
	if t.claims[key.Name] = devices; devices == nil {
		delete(t.claims, key.Name)
	}
	l.touch(t)
}

// SetClass takes the extended resource that a DeviceClass stands for, which is empty if it has none or is gone. It
// lists the namespaces to whose quotas that is news.
func (l *Ledger) SetClass(class string, extended v1.ResourceName) (namespaces []string) {
	if !l.setClass(class, extended) || !l.Any() {
		return nil
	}
	l.revision++
	for _, namespace := range slices.Sorted(maps.Keys(l.teams)) {
		if l.Has(namespace) {
			l.touch(l.teams[namespace])
			namespaces = append(namespaces, namespace)
		}
	}
	return namespaces
}

func (l *Ledger) team(namespace string) *team {
	if l.teams[namespace] == nil {
		l.teams[namespace] = &team{
			name: namespace, pods: map[types.UID]*entry{}, used: sums{}, promised: sums{}, byPriority: map[int32]sums{},
			claims: map[string]capacity.Resources{}, holders: map[string]int{},
		}
	}
	return l.teams[namespace]
}

func (l *Ledger) use(t *team, amounts capacity.Resources, sign int) {
	t.used.add(amounts, sign)
	l.used.add(amounts, sign)
}

// touch follows any change of a team.
func (l *Ledger) touch(t *team) {
	l.borrowers.Delete(t.name)
	if t.spec == nil {
		if len(t.pods)+len(t.claims) == 0 {
			delete(l.teams, t.name)
		}
		return
	}
	l.changed.Insert(t.name)
	if slices.ContainsFunc(t.named, func(name v1.ResourceName) bool { return l.aboveMin(t, name) }) {
		l.borrowers.Insert(t.name)
	}
}

func (l *Ledger) aboveMin(t *team, name v1.ResourceName) bool {
	return t.spec.Lends(name) && l.amount(t.used.of, name) > t.spec.Min[name]
}

// Use is what a namespace's pods request.
type Use struct {
	Used capacity.Resources
	// Spec is nil without a quota.
	Spec *elasticquota.Spec
}

// Used is the use of each resource that a namespace's quota names, or nil if it has none.
func (l *Ledger) Used(namespace string) capacity.Resources {
	if !l.Has(namespace) {
		return nil
	}
	t, used := l.teams[namespace], capacity.Resources{}
	for _, name := range t.named {
		used[name] = l.amount(t.used.of, name)
	}
	return used
}

// Uses has, by namespace, every resource that is in use or that a quota names.
func (l *Ledger) Uses() map[string]Use {
	uses := make(map[string]Use, len(l.teams))
	for namespace, t := range l.teams {
		used := capacity.Resources{}
		for name := range t.used {
			for _, alias := range append([]v1.ResourceName{name}, l.aliases[name]...) {
				used[alias] = l.amount(t.used.of, alias)
			}
		}
		maps.Copy(used, l.Used(namespace))
		uses[namespace] = Use{Used: used, Spec: t.spec}
	}
	return uses
}
