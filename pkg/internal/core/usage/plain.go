package usage

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// plainName is the layout of the hour, in UTC, that names a PlainPayer.
const plainName = "pods-2006-01-02-15"

// PlainPayer is the payer of a pod that is in no gang or run. It follows from what cannot change in a pod, and all
// that a namespace creates in an hour share it.
func PlainPayer(pod *v1.Pod) subject.ID {
	name := pod.CreationTimestamp.UTC().Format(plainName)
	return subject.ID{Namespace: pod.Namespace, Subject: v1alpha1.Subject{Kind: v1alpha1.KindPods, Name: name, UID: types.UID(name)}}
}

// DescribePlain is Describe for a PlainPayer, whose record is about nothing else.
func (b *Book) DescribePlain(payer subject.ID, status *v1alpha1.RunRecordStatus, now time.Time) bool {
	wanted := b.Describe(payer, status)
	if a := b.accounts[payer]; a != nil && len(a.running) > 0 {
		reason.Report(status, v1alpha1.PhaseRunning, reason.Wait{})
	} else if status.Phase != v1alpha1.PhaseFinished {
		reason.Finish(status, v1alpha1.ReasonIdle, "no pod accrues usage", now)
	}
	return wanted
}

// ownerOf is a pod's controller, or the pod itself.
func ownerOf(pod *v1.Pod) string {
	const longest = 63 + 1 + 253
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && len(ref.Kind)+len(ref.Name) < longest {
		return ref.Kind + "/" + ref.Name
	}
	return workload.KindPod + "/" + pod.Name
}

// gangNamedBy is the gang that a pod says it is in, without a UID.
func gangNamedBy(pod *v1.Pod) subject.ID {
	id := subject.ID{Namespace: pod.Namespace}
	if name := pod.Labels[pgv1alpha1.PodGroupLabel]; name != "" {
		id.Subject = v1alpha1.Subject{Kind: v1alpha1.KindPodGroup, Name: name}
	} else if ref, implied := workload.Of(pod); implied {
		id.Subject = v1alpha1.Subject{Kind: ref.Kind, Name: ref.Name}
	}
	return id
}
