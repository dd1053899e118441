// Package role reads min-per-role, and finds a member's role in the labels that operators write.
package role

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// MostRoles bounds a list of minimums.
const MostRoles = 32

// Minimum is how many members of a role a quorum has.
type Minimum struct {
	Name string
	Min  int
}

// Need is a role's part of a quorum, and how many of its members wait.
type Need struct {
	Minimum
	Waiting int
}

// Minimums are in the order in which they were written.
type Minimums []Minimum

// Read returns none if the annotation is absent.
func Read(annotations map[string]string) (minimums Minimums, _ error) {
	text, present := annotations[v1alpha1.AnnotationMinPerRole]
	if !present {
		return nil, nil
	}
	invalid := func(want string) error {
		return fmt.Errorf("annotation %s is %.100q, and must %s", v1alpha1.AnnotationMinPerRole, text, want)
	}
	for entry := range strings.SplitSeq(text, ",") {
		name, count, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		n, err := strconv.ParseInt(strings.TrimSpace(count), 10, 32)
		switch {
		case name == "" || len(validation.IsValidLabelValue(name)) > 0 || err != nil || n < 0:
			return nil, invalid("list label values with whole numbers from 0 to 2147483647, such as launcher=1,worker=8")
		case minimums.Index(name) >= 0:
			return nil, invalid("name " + name + " only once")
		case len(minimums) == MostRoles:
			return nil, invalid(fmt.Sprint("have at most ", MostRoles, " entries"))
		}
		minimums = append(minimums, Minimum{name, int(n)})
	}
	return minimums, nil
}

// Index finds a role by name, or is -1.
func (m Minimums) Index(name string) int {
	return slices.IndexFunc(m, func(minimum Minimum) bool { return minimum.Name == name })
}

// Sum is how many members they ask for in all.
func (m Minimums) Sum() (sum int) {
	for _, minimum := range m {
		sum = min(sum+minimum.Min, math.MaxInt32)
	}
	return sum
}

// Of is the index of a member's role, which is the first of its Names that is listed, or -1.
func (m Minimums) Of(pod *v1.Pod) int {
	if len(m) == 0 {
		return -1
	}
	for _, name := range Names(pod) {
		if i := m.Index(name); i >= 0 {
			return i
		}
	}
	return -1
}

var labels = []string{
	v1alpha1.LabelRole, "training.kubeflow.org/replica-type", "training.kubeflow.org/job-role", "jobset.sigs.k8s.io/replicatedjob-name",
	"ray.io/group", "ray.io/node-type", "spark-role",
}

// Names lists what a pod's labels call it, in the order in which they count.
func Names(pod *v1.Pod) (names []string) {
	for _, key := range labels {
		if name := pod.Labels[key]; name != "" {
			names = append(names, name)
		}
	}
	switch pod.Labels["leaderworkerset.sigs.k8s.io/worker-index"] {
	case "":
		return names
	case "0":
		return append(names, "leader")
	default:
		return append(names, "worker")
	}
}
