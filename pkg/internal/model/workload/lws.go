package workload

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// readLWS makes a gang of one group, whose size is on its pods. If only the workers' template asks for it, the leader
// is left out, and may then start first.
func readLWS(pod *v1.Pod, object *unstructured.Unstructured) (Gang, error) {
	gang := Gang{UID: types.UID(pod.Labels[lwsPrefix+"group-key"] + "-" + pod.Labels[lwsPrefix+"template-revision-hash"])}
	size, err := annotation.Count(pod.Annotations, lwsPrefix+"size")
	if err != nil || size.V == 0 {
		return gang, cmp.Or(err, fmt.Errorf("annotation %ssize is missing or 0", lwsPrefix))
	}
	gang.Size = int(size.V)
	_, staged := pod.Annotations[lwsPrefix+"exclusive-topology"]
	cause := "exclusive-topology, workers are created only after the leader is bound"
	if object != nil {
		leader, worker := asks(object, leaderTemplate), asks(object, workerTemplate)
		switch policy, _, _ := unstructured.NestedString(object.Object, "spec", "startupPolicy"); {
		case leader == no && worker == yes:
			gang.Size = max(1, gang.Size-1)
			return gang, nil
		case leader == yes && worker == no:
			gang.Size = 1
		case policy == "LeaderReady":
			staged, cause = true, "startupPolicy: LeaderReady, workers are created only after the leader is ready"
		}
	}
	if staged && gang.Size > 1 {
		return gang, fmt.Errorf("with %s, so they cannot be one gang; remove that, or give the leader a template without %s", cause, v1alpha1.AnnotationGang)
	}
	return gang, nil
}

// Role is a pod's part in a group of a LeaderWorkerSet.
type Role int

// The roles. NoRole is also that of a pod with a PodGroup, which may span several groups.
const (
	NoRole Role = iota
	Leader
	Worker
)

// RoleOf reads a gang member's role from its labels.
func RoleOf(pod *v1.Pod) Role {
	switch index := pod.Labels[lwsPrefix+"worker-index"]; {
	case index == "" || pod.Labels[pgv1alpha1.PodGroupLabel] != "":
		return NoRole
	case index == "0":
		return Leader
	default:
		return Worker
	}
}

type answer int

const (
	absent answer = iota
	no
	yes
)

const leaderTemplate, workerTemplate = "leaderTemplate", "workerTemplate"

func lwsTemplate(object *unstructured.Unstructured, name string) (metav1.ObjectMeta, bool) {
	fields, found, _ := unstructured.NestedMap(object.Object, "spec", "leaderWorkerTemplate", name)
	template := unstructured.Unstructured{Object: fields}
	return metav1.ObjectMeta{Annotations: template.GetAnnotations(), Labels: template.GetLabels()}, found
}

func asks(object *unstructured.Unstructured, template string) answer {
	meta, found := lwsTemplate(object, template)
	if !found {
		return absent
	}
	if wanted, _ := asksForGang(&meta); wanted {
		return yes
	}
	return no
}
