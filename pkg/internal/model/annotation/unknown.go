package annotation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Place is a set of kinds of object.
type Place int

// The kinds of object on which keys are read. OnRun includes a run's templates.
const (
	OnPod Place = 1 << iota
	OnRun
	OnPodGroup
	OnWorkload
	// OnMember is a pod that is in a gang, and goes with OnPod.
	OnMember
	// OnImpliedGang is a workload that is a gang without a PodGroup, and goes with OnWorkload.
	OnImpliedGang
)

const onGang = OnMember | OnPodGroup | OnImpliedGang

// keys are the known annotations or labels, with where each has an effect.
type keys struct {
	kind, withArticle string
	places            map[string]Place
}

var (
	annotationKeys = keys{"annotation", "an annotation", map[string]Place{
		v1alpha1.AnnotationMaxParallelTasks: OnPod | OnRun, v1alpha1.AnnotationMaxConcurrentRuns: OnPod | OnRun,
		v1alpha1.AnnotationConcurrencyKey: OnPod | OnRun, v1alpha1.AnnotationConcurrencyPolicy: OnPod | OnRun,
		v1alpha1.AnnotationPodsReadyTimeout: OnPodGroup | OnWorkload, v1alpha1.AnnotationBackoffBase: OnPodGroup | OnWorkload,
		v1alpha1.AnnotationBackoffMax: OnPodGroup | OnWorkload, v1alpha1.AnnotationBackoffLimit: OnPodGroup | OnWorkload,
		v1alpha1.AnnotationRecoveryTimeout: OnPodGroup | OnWorkload,
		v1alpha1.AnnotationExpectedSeconds: OnPod | OnPodGroup, v1alpha1.AnnotationExempt: OnPod, v1alpha1.AnnotationGang: OnPod,
		v1alpha1.AnnotationTopologyRequired: onGang, v1alpha1.AnnotationTopologyPreferred: onGang, v1alpha1.AnnotationTopologyWaitSeconds: onGang,
		v1alpha1.AnnotationTopologySlice: onGang, v1alpha1.AnnotationMinPerRole: onGang,
	}}
	labelKeys = keys{"label", "a label", map[string]Place{
		v1alpha1.LabelRun: OnPod, v1alpha1.LabelPipeline: OnPod, v1alpha1.LabelTask: OnPod, v1alpha1.AnnotationGang: OnPod, v1alpha1.LabelName: ^0,
		v1alpha1.LabelRole: OnPod,
	}}
)

// Ours returns the entries under muster.dev/, or nil if there are none.
func Ours(entries map[string]string) (ours map[string]string) {
	for key, value := range entries {
		if strings.HasPrefix(key, v1alpha1.Prefix) {
			if ours == nil {
				ours = map[string]string{}
			}
			ours[key] = value
		}
	}
	return ours
}

// FirstLimit is the first of an object's annotations that limits a run, or empty.
func FirstLimit(annotations map[string]string) string {
	for _, key := range []string{v1alpha1.AnnotationConcurrencyKey, v1alpha1.AnnotationConcurrencyPolicy, v1alpha1.AnnotationMaxConcurrentRuns, v1alpha1.AnnotationMaxParallelTasks} {
		if _, present := annotations[key]; present {
			return key
		}
	}
	return ""
}

// mostDescribed bounds what an object with thousands of keys costs.
const mostDescribed = 4

// Unknown describes the first of an object's muster.dev/ keys that have no effect where they are, each with the remedy.
func Unknown(object metav1.Object, on Place) (found []string) {
	annotations, labels := annotationKeys.idle(object.GetAnnotations(), on), labelKeys.idle(object.GetLabels(), on)
	for _, key := range annotations[:min(len(annotations), mostDescribed)] {
		found = append(found, annotationKeys.describe(key, labelKeys))
	}
	for _, key := range labels[:min(len(labels), mostDescribed-len(found))] {
		found = append(found, labelKeys.describe(key, annotationKeys))
	}
	if more := len(annotations) + len(labels) - len(found); more > 0 {
		found = append(found, fmt.Sprintf("%d more keys have no effect", more))
	}
	return found
}

func (k keys) idle(entries map[string]string, on Place) (idle []string) {
	for key := range entries {
		if strings.HasPrefix(key, v1alpha1.Prefix) && k.places[key]&on == 0 {
			idle = append(idle, key)
		}
	}
	slices.Sort(idle)
	return idle
}

func (k keys) describe(key string, other keys) string {
	switch place := k.places[key]; {
	case place&OnPod != 0:
		return fmt.Sprintf("%s %s has no effect here; put it on the pod template", k.kind, key)
	case place&OnMember != 0:
		return fmt.Sprintf("%s %s has no effect here; put it on the PodGroup, on a workload that is a gang without one, or on the pods of a gang", k.kind, key)
	case place != 0:
		return fmt.Sprintf("%s %s has no effect here; put it on the PodGroup, or on a workload that is a gang without one", k.kind, key)
	case other.places[key] != 0:
		return fmt.Sprintf("%s %s has no effect; it must be %s", k.kind, key, other.withArticle)
	}
	nearest := slices.MinFunc(slices.Sorted(maps.Keys(k.places)), func(a, b string) int {
		return levenshtein.ComputeDistance(key, a) - levenshtein.ComputeDistance(key, b)
	})
	return fmt.Sprintf("unknown %s %s; did you mean %s?", k.kind, key, nearest)
}
