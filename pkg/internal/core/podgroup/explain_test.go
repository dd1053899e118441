package podgroup

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func TestMemberThatComesToWaitUnderTheSameGateIsExplained(t *testing.T) {
	key, now := Key{Name: "g"}, time.Unix(1000, 0)
	pod := func(name string) *v1.Pod {
		return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	}
	for name, happens := range map[string]func(*Manager){
		"joins":         func(m *Manager) { m.SetPod(key, pod("joins"), now) },
		"fails to bind": func(m *Manager) { m.Unreserve("fails to bind", now) },
		"errs":          func(m *Manager) { m.MemberErred(key, "errs", "a plugin failed", now) },
	} {
		t.Run(name, func(t *testing.T) {
			m, spec := NewManager(Config{AttemptTimeout: time.Minute}), Spec{Subject: v1alpha1.Subject{UID: "g"}, MinMember: 1}
			m.SetSpec(key, spec, nil, now)
			m.SetPod(key, pod("fails to bind"), now)
			m.SetPod(key, pod("errs"), now)
			m.Begin(key, Plan{Members: sets.New[types.UID]("fails to bind")}, now)
			m.Permit(key, "fails to bind", "node", nil, now)
			spec.Version, spec.Problem = "2", "it cannot be read"
			m.SetSpec(key, spec, nil, now)
			m.Drain()
			gate := m.Gate(key)

			happens(m)

			if explained := m.Drain().Explain; m.Gate(key) != gate || !slices.ContainsFunc(explained, func(pod *v1.Pod) bool { return pod.Name == name }) {
				t.Errorf("%d pods are explained, and the gate %v becomes %v", len(explained), gate, m.Gate(key))
			}
		})
	}
}
