package workload

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

type jobSet struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		StartupPolicy struct {
			Order string `json:"startupPolicyOrder"`
		} `json:"startupPolicy"`
		ReplicatedJobs []replicatedJob `json:"replicatedJobs"`
		FailurePolicy  failurePolicy   `json:"failurePolicy"`
	} `json:"spec"`
	Status struct {
		TerminalState string `json:"terminalState"`
	} `json:"status"`
}

type replicatedJob struct {
	Name      string `json:"name"`
	Replicas  *int32 `json:"replicas"`
	DependsOn []struct {
		Name string `json:"name"`
	} `json:"dependsOn"`
	Template struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     jobSpec           `json:"spec"`
	} `json:"template"`
}

// readJobSet makes one gang of the replicated jobs that ask for it. It stays the same through restarts.
func readJobSet(object *unstructured.Unstructured) (Gang, error) {
	gang := Gang{UID: object.GetUID()}
	set, err := decode[jobSet](object)
	if err != nil {
		return gang, err
	}
	// awaited names, for each job, a job of the gang that it waits for, directly or not.
	awaited, first := map[string]string{}, ""
	for _, j := range set.Spec.ReplicatedJobs {
		for _, dependency := range j.DependsOn {
			awaited[j.Name] = cmp.Or(awaited[j.Name], awaited[dependency.Name])
		}
		if wanted, _ := asksForGang(&j.Template.Spec.Template.Metadata); !wanted {
			continue
		}
		gang.Size += int(ptr.Deref(j.Replicas, 1)) * j.Template.Spec.width()
		switch {
		case awaited[j.Name] != "":
			err = cmp.Or(err, staged(j.Name, awaited[j.Name], "dependsOn"))
		case first != "" && set.Spec.StartupPolicy.Order == "InOrder":
			err = cmp.Or(err, staged(j.Name, first, "startupPolicyOrder: InOrder"))
		case j.Template.Spec.width() > 1 && (exclusive(set.Metadata.Annotations) || exclusive(j.Template.Metadata.Annotations)):
			err = cmp.Or(err, fmt.Errorf("with exclusive-topology, the pods of %s are created only after its first is bound, so they cannot be one gang; "+
				"remove that annotation, or %s", j.Name, v1alpha1.AnnotationGang))
		}
		awaited[j.Name], first = j.Name, cmp.Or(first, j.Name)
	}
	// The annotation did not come from a template, so it is taken to be on every pod.
	for _, j := range set.Spec.ReplicatedJobs {
		if first == "" {
			gang.Size += int(ptr.Deref(j.Replicas, 1)) * j.Template.Spec.width()
		}
	}
	gang.Size = min(max(1, gang.Size), math.MaxInt32)
	return gang, err
}

func staged(later, earlier, cause string) error {
	return fmt.Errorf("with %s, the pods of %s are created only after those of %s run, so they cannot be one gang; remove that, or keep %s on one of the two",
		cause, later, earlier, v1alpha1.AnnotationGang)
}

func exclusive(annotations map[string]string) bool {
	_, on := annotations["alpha."+jobSetPrefix+"exclusive-topology"]
	_, bySelector := annotations["alpha."+jobSetPrefix+"node-selector"]
	return on && !bySelector
}

// JobSetOf is a UID that the pods of a JobSet's Jobs share until it restarts. It is empty for any other pod.
func JobSetOf(pod *v1.Pod) types.UID {
	restart := RestartOf(pod)
	if restart.JobSet == "" {
		return ""
	}
	return types.UID(ownerPrefix + restart.JobSet + "/" + strconv.Itoa(restart.Attempt))
}

// Restart is one attempt of a JobSet. Each restart makes new Jobs, with a higher number.
type Restart struct {
	JobSet  string
	Attempt int
}

// RestartOf is the zero value for a pod of no JobSet.
func RestartOf(pod *v1.Pod) Restart {
	set := cmp.Or(pod.Labels[jobSetPrefix+"jobset-uid"], pod.Labels[jobSetPrefix+"jobset-name"])
	if set == "" {
		return Restart{}
	}
	attempt, _ := strconv.Atoi(pod.Labels[jobSetPrefix+"restart-attempt"]) // without one it is the first
	return Restart{set, attempt}
}

const ownerPrefix = KindJobSet + "/"

// IsJobSet reports whether a UID is from JobSetOf, and so not that of an object.
func IsJobSet(uid types.UID) bool { return strings.HasPrefix(string(uid), ownerPrefix) }

// JobSetNames lists the JobSets that some pods belong to.
func JobSetNames(pods []*v1.Pod) sets.Set[string] {
	names := sets.New[string]()
	for _, pod := range pods {
		names.Insert(pod.Labels[jobSetPrefix+"jobset-name"])
	}
	return names.Delete("")
}
