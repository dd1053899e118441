package workload

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

type jobSpec struct {
	Parallelism *int32 `json:"parallelism"`
	Completions *int32 `json:"completions"`
	Template    struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	} `json:"template"`
}

// width is how many pods the Job has at first.
func (s *jobSpec) width() int {
	return int(min(ptr.Deref(s.Parallelism, 1), ptr.Deref(s.Completions, math.MaxInt32)))
}

type job struct {
	Spec   jobSpec `json:"spec"`
	Status struct {
		Succeeded     int32  `json:"succeeded"`
		FailedIndexes string `json:"failedIndexes"`
	} `json:"status"`
}

func readJob(object *unstructured.Unstructured) (Gang, error) {
	j, err := decode[job](object)
	gang := Gang{UID: object.GetUID(), Size: max(1, j.Spec.width()), Done: int(j.Status.Succeeded)}
	if j.Spec.Completions != nil {
		gang.Total = max(1, int(*j.Spec.Completions)-countIndexes(j.Status.FailedIndexes))
	}
	return gang, err
}

// countIndexes counts a list such as "1,3-5".
func countIndexes(list string) int {
	count := 0
	for interval := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(interval, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if firstErr == nil && lastErr == nil {
			count += last - first + 1
		}
	}
	return count
}
