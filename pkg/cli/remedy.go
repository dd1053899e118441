package cli

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// offerRemedies offers only what would work for this subject. pod is one that waits, or nil.
func (e *env) offerRemedies(x *explanation, s *target, pod *v1.Pod, wait reason.Wait) error {
	switch why := wait.Reason; {
	case why == v1alpha1.ReasonUnschedulable && pod != nil:
		x.Quota = s.quotaRequestFor(pod).explain()
		return e.explainRoom(x, s, pod, wait)
	case why == v1alpha1.ReasonQuotaExceeded && pod != nil:
		explainQuota(x, s, pod, wait)
	case why == v1alpha1.ReasonConcurrencyLimited && pod != nil && wait.Limit.Kind != "":
		return e.explainSlots(x, pod, wait)
	case why == v1alpha1.ReasonWaitingForTopology && pod != nil:
		return e.explainPreference(x, s, pod, wait)
	case why == v1alpha1.ReasonWaitingForMembers:
		e.offerMembers(x, s)
	case why == v1alpha1.ReasonWaitingForClaims:
		x.offer("Create or correct the claim, template or class that the detail names. If a volume does not come, the claim's Events say why.")
	case why == v1alpha1.ReasonPodGroupNotFound:
		x.offer("Create it, or correct the pods' labels.")
	case why == v1alpha1.ReasonInvalidPodGroup, why == v1alpha1.ReasonConcurrencyLimited:
		x.offer("Correct what the detail names.")
	case why == v1alpha1.ReasonPodsReadyTimeout, why == v1alpha1.ReasonAttemptFailed, why == v1.PodReasonSchedulerError:
		x.offer("It tries again by itself. If the detail names a fault, correct that first.")
	case why == v1alpha1.ReasonDeactivated, why == v1alpha1.ReasonRequeuingLimitExceeded:
		x.offer(s.command("resume"))
	case why == v1alpha1.ReasonSuspended:
		x.offer("Resume its Job, or scale it up.")
	case why == v1.PodReasonSchedulingGated:
		x.offer("Whoever set its scheduling gates must remove them.")
	case pod != nil && why == "":
		x.offer(fmt.Sprintf("Its scheduler, %q, has said nothing yet. If that lasts, run kubectl muster doctor.", pod.Spec.SchedulerName))
	}
	return nil
}

// command is the plugin's line for the subject's gang or run.
func (s *target) command(verb string) string {
	subject := s.name
	if s.record != nil {
		subject = nameOf(s.record)
	}
	return fmt.Sprintf("kubectl muster %s -n %s %s/%s", verb, s.namespace, strings.ToLower(subject.Kind), subject.Name)
}

// members are the pods of the subject's whole gang, of which a Job may have only a part.
func (s *target) members(gang name) []*v1.Pod {
	return matching(s.neighbours, func(pod *v1.Pod) bool { return gangOf(pod) == gang })
}

// offerMembers is for a gang with too few pods.
func (e *env) offerMembers(x *explanation, s *target) {
	gang := s.name
	if s.record != nil {
		gang = nameOf(s.record)
	} else if len(s.pods) > 0 {
		gang = gangOf(s.pods[0])
	}
	waiting := matching(s.members(gang), wantsNode)
	present := len(matching(waiting, podstate.Waiting))
	switch {
	case present < len(waiting):
		x.offer("Whoever set its members' scheduling gates must remove them.")
	case x.Evicted != "" && e.jobsRecreate(s.record):
		x.offer("Nothing: its Job creates the pods again, after a backoff of its own of up to 10 minutes. The gang then waits for room.")
	case present > 0 && s.record != nil && len(ptr.Deref(s.record.Status.Gang, v1alpha1.GangStatus{}).Roles) > 0:
		x.offer("Create the missing members. Pods that appear only once others run cannot be in the same gang.")
		correct := "Correct its annotation " + v1alpha1.AnnotationMinPerRole
		if gang.Kind == v1alpha1.KindPodGroup {
			correct += fmt.Sprintf(", and lower its minMember if that is more than %d", present)
		}
		x.offer(correct + ".")
	case gang.Kind != v1alpha1.KindPodGroup:
		x.offer(fmt.Sprintf("Its %s has yet to create the other pods. If that lasts, its Events say why.", gang.Kind))
	case present == 0 || x.Evicted != "":
		x.offer("Create its pods.")
	default:
		x.offer("Create the missing members. Pods that appear only once others run cannot be in the same gang.")
		x.offer(fmt.Sprintf("Lower minMember of %s to %d.", gang, present))
	}
}

// jobsRecreate reports whether a gang's Jobs that have not ended will make its quorum again.
func (e *env) jobsRecreate(record *v1alpha1.RunRecord) bool {
	jobs, _ := listAll[*unstructured.Unstructured](e, e.Dynamic.Resource(workload.Resources[workload.KindJob]).Namespace(record.Namespace).List, "") // else the answer is a general one
	coming, succeeded := 0, 0
	for _, object := range jobs {
		if job, member, _ := workload.ReadJob(object); gangOf(member) == nameOf(record) && !job.Suspended {
			coming, succeeded = coming+job.Needs(0), succeeded+job.Succeeded
		}
	}
	return coming > 0 && coming+succeeded >= int(ptr.Deref(record.Status.Gang, v1alpha1.GangStatus{}).MinMember)
}
