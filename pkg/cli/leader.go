package cli

import (
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

func (e *env) leases() ([]*coordinationv1.Lease, error) {
	return listAll[*coordinationv1.Lease](e, e.Kube.CoordinationV1().Leases(metav1.NamespaceAll).List, "metadata.name="+e.lease)
}

// leaseProblem says why the lease shows no leader, or nothing if it shows one. found is false if there is no lease.
func (e *env) leaseProblem() (problem string, found bool, err error) {
	leases, err := e.leases()
	if err != nil {
		return "", false, err
	}
	problem = fmt.Sprintf("there is no lease %s; is the Deployment running, with leader election on?", e.lease)
	for _, lease := range leases {
		spec := lease.Spec
		if spec.RenewTime == nil || spec.LeaseDurationSeconds == nil || ptr.Deref(spec.HolderIdentity, "") == "" {
			problem = fmt.Sprintf("nobody holds the lease in %s", lease.Namespace)
		} else if age := time.Since(spec.RenewTime.Time); age > time.Duration(*spec.LeaseDurationSeconds)*time.Second {
			problem = fmt.Sprintf("the lease in %s was last renewed %s ago", lease.Namespace, span(age))
		} else {
			return "", true, nil
		}
	}
	return problem, len(leases) > 0, nil
}

// warnOfNoScheduler goes by the lease. Without one, or the right to see it, only a pod that has had no answer tells.
func (e *env) warnOfNoScheduler() {
	const unanswered = 3 * time.Second
	if problem, found, _ := e.leaseProblem(); found {
		if problem != "" {
			e.warn("no Muster scheduler is running, so this may be out of date: " + problem)
		}
		return
	}
	pods, _ := e.unbound(e.namespace) // the command itself reports what keeps it from reading
	for _, pod := range pods {
		if slices.Contains(e.profiles, pod.Spec.SchedulerName) && podstate.Told(pod).Reason == "" && e.now.Sub(pod.CreationTimestamp.Time) > unanswered {
			e.warn("no Muster scheduler seems to be running, so this may be out of date: pod " + pod.Name + " has had no answer")
			return
		}
	}
}
