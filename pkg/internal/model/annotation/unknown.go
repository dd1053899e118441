package annotation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

var (
	annotationKeys = []string{
		v1alpha1.AnnotationMaxParallelTasks, v1alpha1.AnnotationMaxConcurrentRuns, v1alpha1.AnnotationConcurrencyKey, v1alpha1.AnnotationExempt,
		v1alpha1.AnnotationPodsReadyTimeout, v1alpha1.AnnotationBackoffBase, v1alpha1.AnnotationBackoffMax, v1alpha1.AnnotationBackoffLimit,
		v1alpha1.AnnotationGang,
	}
	labelKeys = []string{v1alpha1.LabelRun, v1alpha1.LabelPipeline, v1alpha1.LabelTask, v1alpha1.LabelName, v1alpha1.AnnotationGang}
)

// Unknown describes each of an object's muster.dev/ keys that has no effect, with the nearest one that would.
func Unknown(object metav1.Object) []string {
	found := unknown(object.GetAnnotations(), "annotation", annotationKeys, "a label", labelKeys)
	return append(found, unknown(object.GetLabels(), "label", labelKeys, "an annotation", annotationKeys)...)
}

func unknown(entries map[string]string, kind string, known []string, otherKind string, other []string) []string {
	var found []string
	for key := range entries {
		switch {
		case !strings.HasPrefix(key, v1alpha1.Prefix) || slices.Contains(known, key):
		case slices.Contains(other, key):
			found = append(found, fmt.Sprintf("%s %s has no effect; it must be %s", kind, key, otherKind))
		default:
			nearest := slices.MinFunc(known, func(a, b string) int {
				return levenshtein.ComputeDistance(key, a) - levenshtein.ComputeDistance(key, b)
			})
			found = append(found, fmt.Sprintf("unknown %s %s; did you mean %s?", kind, key, nearest))
		}
	}
	slices.Sort(found)
	return found
}
