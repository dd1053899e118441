// Package pipeline knows which run each pod belongs to and which limits apply to it, and keeps the slot ledger in
// step with that. The Registry is a state machine, and not safe for concurrent use.
package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Config holds the settings that apply to every run.
type Config struct {
	// Engines are asked in order whether a pod is theirs.
	Engines []engine.Adapter
	// RunIdle is how long a run without an object may have no pod before it has ended.
	RunIdle time.Duration
	// CriticalPathHold is how long a slot is kept for a critical task's pod.
	CriticalPathHold time.Duration
}

// Effects is what the caller must do after events.
type Effects struct {
	Activate, Explain, Verify []*v1.Pod
	Gangs                     []types.NamespacedName
	// Lookup lists the kinds that have new Questions.
	Lookup []string
	// Records lists the runs, and Limits the limit objects, whose status may have changed.
	Records []subject.Change
	Limits  []types.NamespacedName
	// Cancel lists the runs that have a Cancellation to carry out.
	Cancel []subject.ID
	// Warnings are for Events.
	Warnings []Warning
}

// Registry holds every pod that names one of our profiles, and their runs.
type Registry struct {
	// Slots is the ledger.
	Slots *limit.Ledger

	config     Config
	pods       map[types.UID]*task
	runs       map[subject.ID]*run
	objects    map[ObjectKey]*object
	shared     map[types.NamespacedName]*sharedLimit
	keys       map[string]*keyLimit
	namespaces map[string]labels.Set
	// index has all of shared, and byNamespace those that select by the labels of a namespace.
	index       limitIndex
	byNamespace sets.Set[*sharedLimit]
	// unread holds the runs whose Details are asked for, and joining those whose policy is yet to be applied.
	unread, joining sets.Set[*run]

	runAlarms  alarm.Set[*run]
	taskAlarms alarm.Set[*task]
	effects    Effects
}

// NewRegistry returns an empty Registry.
func NewRegistry(config Config) *Registry {
	return &Registry{
		Slots: limit.NewLedger(), config: config,
		pods: map[types.UID]*task{}, runs: map[subject.ID]*run{}, objects: map[ObjectKey]*object{},
		shared: map[types.NamespacedName]*sharedLimit{}, keys: map[string]*keyLimit{}, namespaces: map[string]labels.Set{},
		index: limitIndex{}, byNamespace: sets.New[*sharedLimit](), unread: sets.New[*run](), joining: sets.New[*run](),
	}
}

// Drain hands out the free slots, applies the policies, and returns the effects of the events since the last call.
func (r *Registry) Drain(now time.Time) Effects {
	for r.passSlots(now) || r.applyPolicies(now) {
		continue
	}
	effects := r.effects
	r.effects = Effects{}
	return effects
}

// passSlots takes the ledger's effects, and reports whether they may have caused more.
func (r *Registry) passSlots(now time.Time) bool {
	slots, out := r.Slots.Drain(now), &r.effects
	out.Activate, out.Explain = append(out.Activate, slots.Activate...), append(out.Explain, slots.Explain...)
	out.Verify, out.Gangs = append(out.Verify, slots.Verify...), append(out.Gangs, slots.Gangs...)
	for _, run := range r.known(slots.Runs) {
		r.changed(run, run.Holds() || len(run.stored) > 0)
		r.followSlots(run, now)
	}
	for _, run := range r.known(slots.Moved) {
		r.changed(run, false)
	}
	for _, pod := range slices.Concat(slots.Explain, slots.Activate) {
		if t := r.pods[pod.UID]; t != nil {
			r.changed(t.run, false)
		}
	}
	for _, l := range slices.SortedFunc(maps.Keys(slots.Limits), func(a, b *limit.Limit) int { return cmp.Compare(a.ID, b.ID) }) {
		if key, ok := SharedKey(l.ID); ok {
			out.Limits = append(out.Limits, key)
		}
	}
	return len(slots.Runs) > 0
}

// known lists those of the ledger's runs that are not forgotten yet, by name.
func (r *Registry) known(holders sets.Set[*limit.Run]) (runs []*run) {
	for _, holder := range slices.SortedFunc(maps.Keys(holders), (*limit.Run).Compare) {
		if run := r.runs[subject.ID{Namespace: holder.Namespace, Subject: holder.Subject}]; run != nil {
			runs = append(runs, run)
		}
	}
	return runs
}

// NextAlarm is when Tick has work to do, or zero.
func (r *Registry) NextAlarm() time.Time {
	return alarm.Earliest(r.Slots.NextAlarm(), r.runAlarms.Next(), r.taskAlarms.Next())
}

// Tick ends the idle runs and the holds whose time is up, and warns of timeouts.
func (r *Registry) Tick(now time.Time) {
	r.Slots.Tick(now)
	for _, run := range r.runAlarms.Due(now) {
		r.settle(run, now)
	}
	for _, t := range r.taskAlarms.Due(now) {
		r.warnOfTimeout(t)
	}
}

// Size counts the entries that the Registry holds for pods and runs. It returns to zero when all are gone.
func (r *Registry) Size() int {
	return len(r.pods) + len(r.runs) + len(r.objects) + len(r.keys) + len(r.unread) + r.Slots.Size()
}

// Knows reports whether a pod has been seen. Until it has, nobody can tell what limits it.
func (r *Registry) Knows(uid types.UID) bool { return r.pods[uid] != nil }

// Unbound reports whether a pod of ours has yet to be seen on a node.
func (r *Registry) Unbound(uid types.UID) bool {
	return r.pods[uid] != nil && r.pods[uid].pod.Spec.NodeName == ""
}

// RunOf is the run that a pod is in, if that has a record.
func (r *Registry) RunOf(uid types.UID) (subject.ID, bool) {
	if t := r.pods[uid]; t != nil && t.run != nil && !t.run.Transient {
		return t.run.id(), true
	}
	return subject.ID{}, false
}

func (r *Registry) changed(run *run, durable bool) {
	if run == nil || run.Transient {
		return
	}
	change := subject.Change{ID: run.id(), Durable: durable}
	if n := len(r.effects.Records); n == 0 || r.effects.Records[n-1] != change {
		r.effects.Records = append(r.effects.Records, change)
	}
}
