package handlers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

func keyOf(obj metav1.Object) podgroup.Key {
	return podgroup.Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (h *Handlers) setPodGroup(obj *unstructured.Unstructured) {
	h.warnOfKeys(obj, annotation.Unknown(obj, annotation.OnPodGroup))
	h.admitter.Step(admission.GangChanged{Key: keyOf(obj), Spec: new(specOf(obj, h.Ready))})
}

func (h *Handlers) deletePodGroup(obj *unstructured.Unstructured) {
	h.admitter.Step(admission.GangChanged{Key: keyOf(obj)})
}

// specOf reads a PodGroup. What is wrong with it goes into Problem.
func specOf(obj *unstructured.Unstructured, ready podgroup.ReadyPolicy) podgroup.Spec {
	spec := podgroup.Spec{
		Subject:     v1alpha1.Subject{Kind: v1alpha1.KindPodGroup, Name: obj.GetName(), UID: obj.GetUID()},
		Created:     obj.GetCreationTimestamp().Time,
		Ready:       ready,
		Annotations: annotation.OfGang(obj.GetAnnotations()),
	}
	expected, expectedErr := annotation.Expected(obj.GetAnnotations())
	spec.Expected = expected.V
	if err := cmp.Or(readSpec(obj, &spec), readReadyPolicy(obj.GetAnnotations(), &spec.Ready), expectedErr); err != nil {
		spec.Problem = err.Error()
	}
	spec.Version = fmt.Sprint(obj.GetGeneration(), spec.Ready, spec.Expected, spec.Annotations, spec.Problem)
	return spec
}

func readSpec(obj *unstructured.Unstructured, spec *podgroup.Spec) error {
	fields, _, err := unstructured.NestedMap(obj.Object, "spec")
	if err != nil {
		return err
	}
	amounts, _, err := unstructured.NestedMap(fields, "minResources")
	if err != nil {
		return err
	}
	delete(fields, "minResources")
	var typed pgv1alpha1.PodGroupSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &typed); err != nil {
		return err
	}
	spec.MinMember = int(typed.MinMember)
	if spec.MinMember < 1 {
		return fmt.Errorf("spec.minMember is %d or missing, and must be at least 1", spec.MinMember)
	}
	if seconds := typed.ScheduleTimeoutSeconds; seconds != nil {
		if *seconds < 0 {
			return fmt.Errorf("spec.scheduleTimeoutSeconds is %d, and must not be negative", *seconds)
		}
		spec.Timeout = time.Duration(*seconds) * time.Second
	}
	spec.MinResources = v1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if spec.MinResources[v1.ResourceName(name)], err = capacity.ParseAmount(fmt.Sprint(amounts[name])); err != nil {
			return fmt.Errorf("spec.minResources[%q] %w", name, err)
		}
	}
	return nil
}

// readReadyPolicy applies a gang's overrides. A timeout of 0 turns the configuration's recovery timeout off too.
func readReadyPolicy(annotations map[string]string, policy *podgroup.ReadyPolicy) error {
	timeout, timeoutErr := annotation.Duration(annotations, v1alpha1.AnnotationPodsReadyTimeout)
	base, baseErr := annotation.Duration(annotations, v1alpha1.AnnotationBackoffBase)
	longest, longestErr := annotation.Duration(annotations, v1alpha1.AnnotationBackoffMax)
	most, mostErr := annotation.Count(annotations, v1alpha1.AnnotationBackoffLimit)
	policy.Timeout, policy.Asked, policy.Limit = timeout.Or(policy.Timeout), timeout.Set, most.Or(policy.Limit)
	policy.Backoff = backoff.Exponential{Base: base.Or(policy.Backoff.Base), Max: longest.Or(policy.Backoff.Max)}
	if timeout.Set && timeout.V == 0 {
		policy.RecoveryTimeout = 0
	}
	recovery, recoveryErr := annotation.Duration(annotations, v1alpha1.AnnotationRecoveryTimeout)
	policy.RecoveryTimeout, policy.RecoveryAsked = recovery.Or(policy.RecoveryTimeout), recovery.Set
	return cmp.Or(timeoutErr, recoveryErr, baseErr, longestErr, mostErr)
}
