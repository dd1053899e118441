package workload

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func TestGangKeepsItsUIDWhileItsWorkloadLasts(t *testing.T) {
	// A record that is reused was made before the workload, and admitted after.
	const before, reused, created, after, finished = 10, 11, 20, 30, 31
	// step has the workload's UID, or none if it is not there.
	type step struct{ workload, want types.UID }
	for name, c := range map[string]struct {
		kind    string
		read    types.UID
		records map[types.UID]int64
		steps   []step
	}{
		"a Job":                               {KindJob, "j", nil, []step{{"j", "j"}}},
		"a JobSet":                            {KindJobSet, "s", map[types.UID]int64{"other-3": before}, []step{{"s", "s"}}},
		"a JobSet stored by attempt":          {KindJobSet, "s", map[types.UID]int64{"s": after, "s-9": after, "s-10": after}, []step{{"s", "s-10"}}},
		"a JobSet that went on by itself":     {KindJobSet, "s", map[types.UID]int64{"s": after, "s-1": finished}, []step{{"s", "s"}}},
		"a group that is created again":       {KindLWS, "g", map[types.UID]int64{"g": before}, []step{{"a", "g-a"}, {"", "g-a"}, {"b", "g-b"}}},
		"a group stored without its workload": {KindLWS, "g", map[types.UID]int64{"g": after}, []step{{"a", "g"}}},
		"a group whose record was used again": {KindLWS, "g", map[types.UID]int64{"g": reused}, []step{{"a", "g"}}},
		"a group that outlasts its workload":  {KindLWS, "g", map[types.UID]int64{"g-a": before}, []step{{"", "g-a"}, {"b", "g-b"}}},
		"a group seen before its workload":    {KindLWS, "g", nil, []step{{"", "g"}, {"a", "g"}, {"", "g"}, {"b", "g-b"}}},
	} {
		records := func() (list []*v1alpha1.RunRecord) {
			for uid, at := range c.records {
				record := &v1alpha1.RunRecord{}
				record.Spec.Subject.UID, record.CreationTimestamp = uid, metav1.Unix(at, 0)
				if at == reused {
					record.Status.AdmittedAt = new(metav1.NewMicroTime(metav1.Unix(after, 0).Time))
				}
				if at == finished {
					record.Status.Phase = v1alpha1.PhaseFinished
				}
				list = append(list, record)
			}
			return list
		}
		var identity Identity
		for n, step := range c.steps {
			var object *unstructured.Unstructured
			if step.workload != "" {
				object = &unstructured.Unstructured{}
				object.SetUID(step.workload)
				object.SetCreationTimestamp(metav1.Unix(created, 0))
			}
			if got := identity.UID(c.kind, c.read, object, records); got != step.want {
				t.Errorf("%s, step %d: got %q, want %q", name, n, got, step.want)
			}
		}
	}
}
