package podgroup

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Spec is what a PodGroup asks for.
type Spec struct {
	Subject v1alpha1.Subject
	Created time.Time
	// Version differs between any two specs of one subject.
	Version      string
	MinMember    int
	MinResources v1.ResourceList
	// Timeout is the deadline of an attempt; 0 means the default.
	Timeout time.Duration
	Ready   ReadyPolicy
	// Expected, if not zero, is how long each member will run.
	Expected time.Duration
	// Annotations are those on topology and roles.
	Annotations map[string]string
	// Problem, if not empty, says why the PodGroup cannot be used.
	Problem string
}

// SetSpec adds or edits a PodGroup. stored is its RunRecord, if it has one; it is read when the PodGroup is new.
func (m *Manager) SetSpec(key Key, spec Spec, stored *v1alpha1.RunRecord, now time.Time) {
	if g := m.gangs[key]; g != nil && g.spec != nil {
		if g.spec.Subject != spec.Subject {
			m.DeleteSpec(key, now)
		} else if g.spec.Version == spec.Version {
			return
		}
	}
	g := m.gang(key)
	isNew := g.spec == nil
	g.given = &spec
	if m.readRules(g); isNew {
		g.restore(stored)
		for _, mem := range g.members {
			m.observe(mem, mem.pod, true)
		}
		m.readRules(g) // members may have turned out to be victims, or an earlier PodGroup's
		g.startOverLate()
	}
	m.abandonAttempt(g)
	m.reconsider(g, now)
}

// Expected is how long the members of a gang will run, if its PodGroup says so.
func (m *Manager) Expected(key Key) time.Duration {
	if g := m.gangs[key]; g != nil && g.spec != nil {
		return g.spec.Expected
	}
	return 0
}

// DeleteSpec removes a PodGroup. A later one of its name inherits nothing.
func (m *Manager) DeleteSpec(key Key, now time.Time) {
	g := m.gangs[key]
	if g == nil || g.spec == nil {
		return
	}
	m.abandonAttempt(g)
	m.effects.Ended = append(m.effects.Ended, key)
	m.changed(g, false)
	g.given, g.history = nil, history{}
	m.readRules(g)
	for _, mem := range g.members {
		mem.victim = false
		if mem.pod.Spec.NodeName != "" || mem.stage == binding {
			mem.former = true
		}
		m.observe(mem, mem.pod, false)
	}
	m.reconsider(g, now)
}
