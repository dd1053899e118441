package coscheduling

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/preemption"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

func preempts(profile framework.Framework) bool {
	return slices.ContainsFunc(profile.ListPlugins().PostFilter.Enabled, func(plugin schedconfig.Plugin) bool { return plugin.Name == names.DefaultPreemption })
}

// guardMembers keeps a profile's DefaultPreemption off the members of gangs, which it would take one by one. Only the
// list of PreEnqueue plugins leads to its instance.
func (p *Plugin) guardMembers(profile framework.Framework) error {
	for _, plugin := range profile.PreEnqueuePlugins() {
		if stock, ok := plugin.(*defaultpreemption.DefaultPreemption); ok {
			stock.IsEligiblePod = func(_ fwk.NodeInfo, victim preemption.Victim, _ *v1.Pod) (eligible bool) {
				p.desk.Read(func(s *admitter.State, _ time.Time) {
					eligible = !slices.ContainsFunc(victim.Pods(), func(pod fwk.PodInfo) bool { return s.Gangs.IsMember(pod.GetPod().UID) })
				})
				return eligible
			}
			return nil
		}
	}
	return fmt.Errorf("profile %s preempts, and its %s is not among its preEnqueue plugins, so it cannot be kept from breaking gangs", profile.ProfileName(), names.DefaultPreemption)
}

// preemptsBelow is the priority below which the pods may preempt together, which is their lowest.
func (p *Plugin) preemptsBelow(pods ...*v1.Pod) (priority int32, may bool) {
	priority = math.MaxInt32
	for _, pod := range pods {
		if policy := pod.Spec.PreemptionPolicy; !p.preempting.Has(pod.Spec.SchedulerName) || policy != nil && *policy == v1.PreemptNever {
			return 0, false
		}
		priority = min(priority, corehelpers.PodPriority(pod))
	}
	return priority, true
}

func (p *Plugin) findVictims(ctx context.Context, problem *placement.Problem, key podgroup.Key, priority int32) (*placement.Preemption, error) {
	budgets, err := p.handle.SharedInformerFactory().Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything())
	if err != nil {
		return nil, err
	}
	return problem.Preempt(ctx, placement.Victims{Below: priority, Budgets: budgets, Standing: func(pod *v1.Pod) (standing capacity.Standing) {
		p.desk.Read(func(s *admitter.State, _ time.Time) { standing = s.Gangs.Standing(pod, key) })
		return standing
	}})
}

// existing drops the victims that the snapshot has and the informer no longer. It is called under the desk's lock,
// so the desk has yet to hear of the others' deletion.
func (p *Plugin) existing(victims []*v1.Pod) []*v1.Pod {
	return slices.DeleteFunc(victims, func(pod *v1.Pod) bool { return p.current(pod.Namespace, pod.Name, pod.UID) == nil })
}

func preemptedBy(kind, name string) reason.Wait {
	return reason.Waitf(v1alpha1.ReasonPreempted, "preempted to make room for %s %s, which has a higher priority", kind, name)
}

// preemptAlone finds victims for one pod while a gang is among the candidates. Otherwise, or if it finds none, it
// leaves the pod to kube-scheduler's own preemption.
func (p *Plugin) preemptAlone(ctx context.Context, pod *v1.Pod) (*fwk.PostFilterResult, *fwk.Status) {
	pass := fwk.NewStatus(fwk.Unschedulable)
	priority, may := p.preemptsBelow(pod)
	if !may || !p.anyMemberBelow(priority) {
		return nil, pass
	}
	problem, _, err := p.prepare(pod, podgroup.Demand{Pods: []*v1.Pod{pod}, Need: 1})
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	key, _ := subject.GangOf(pod)
	victims, err := p.findVictims(ctx, problem, key, priority)
	if err != nil {
		return nil, fwk.AsStatus(err)
	}
	if victims == nil || victims.Leaving == 0 {
		return nil, pass
	}
	p.desk.Do(func(s *admitter.State, now time.Time) {
		s.Gangs.Preempt(p.existing(victims.Pods), victims.Gangs, preemptedBy("pod", klog.KObj(pod).String()), now)
	})
	return framework.NewPostFilterResultWithNominatedNode(victims.Assignments[pod.UID].Node), nil
}

func (p *Plugin) anyMemberBelow(priority int32) (found bool) {
	p.desk.Read(func(s *admitter.State, _ time.Time) { found = s.Gangs.AnyPlacedBelow(priority) })
	return found
}
