package handlers

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
)

// Verify settles by a live read whether a binding that returned an error happened. It waits first, in case the
// API server is still working on it.
func (h *Handlers) Verify(pod *v1.Pod) {
	h.bindings.AddAfter(podRef{pod.Namespace, pod.Name, pod.UID}, 2*time.Second)
}

type podRef struct {
	namespace, name string
	uid             types.UID
}

func (h *Handlers) verify(ctx context.Context, ref podRef) error {
	binding := h.admitter.UnknownBinding(ref.uid)
	if binding == (admission.UnknownBinding{}) {
		return nil
	}
	pod, err := h.Client.Kube.CoreV1().Pods(ref.namespace).Get(ctx, ref.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	// Any other outcome comes through the watch.
	if err == nil && pod.UID == ref.uid && pod.Spec.NodeName == "" {
		h.admitter.Step(admission.PodUnbound{UID: ref.uid, Binding: binding})
	}
	return err
}
