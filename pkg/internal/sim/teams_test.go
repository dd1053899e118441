package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// quota gives a team an ElasticQuota with a spec in YAML's flow style, in which gpu stands for its full name.
func (w *world) quota(team, spec string) {
	w.t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{metadata: {name: q}, spec: "+strings.ReplaceAll(spec, "gpu:", string(gpu)+":")+"}"), &object.Object); err != nil {
		w.t.Fatalf("%v", err)
	}
	w.teams.Insert(team)
	w.SetQuota(team, elasticquota.Read(object))
}

// gpusOf adds up those of a namespace's pods, be they asked for by name or by claim.
func gpusOf(namespace string, pods []*v1.Pod) (n int64) {
	counted := map[types.UID]bool{}
	for _, pod := range pods {
		if resources := pod.Spec.Containers[0].Resources; pod.Namespace == namespace && !counted[pod.UID] {
			n, counted[pod.UID] = n+max(amount(resources.Requests, gpu), amount(resources.Limits, gpu)), true
		}
	}
	return n
}

// used counts a namespace's GPUs as its quota must: those of the pods that have a node or are about to.
func (w *world) used(namespace string) int64 {
	placed := slices.DeleteFunc(w.placed(), podstate.Finished)
	return gpusOf(namespace, append(w.where("", occupies), placed...))
}

func (w *world) maxOf(namespace string) int64 {
	if most, capped := ptr.Deref(w.quotas[namespace], elasticquota.Spec{}).Max[gpu]; capped {
		return most
	}
	return math.MaxInt32
}

func (w *world) minOf(namespace string) int64 {
	return ptr.Deref(w.quotas[namespace], elasticquota.Spec{}).Min[gpu]
}

func (w *world) checkMax(pod *v1.Pod) {
	if team := pod.Namespace; pod.Spec.SchedulerName == SchedulerName && gpusOf(team, []*v1.Pod{pod}) > 0 && w.used(team) > w.maxOf(team) {
		w.t.Fatalf("P7: %s takes its team to %d GPUs of %d:\n%s", pod.Name, w.used(team), w.maxOf(team), w.describe())
	}
}

// isTeamApart reports whether a victim is for checkShared to judge.
func (w *world) isTeamApart(victim, preemptor *v1.Pod) bool {
	return w.quotas[victim.Namespace] != nil && victim.Namespace != preemptor.Namespace
}

// staying lists the placed pods of the teams whose eviction is not decided.
func (w *world) staying() []*v1.Pod {
	if len(w.quotas) == 0 {
		return nil
	}
	evictions := w.pending(Evict)
	return slices.DeleteFunc(w.placed(), func(pod *v1.Pod) bool {
		return slices.ContainsFunc(evictions, func(work Work) bool { return work.Pod == pod.UID }) || w.isMember(pod) && w.isVictim(pod)
	})
}

// checkShared judges by P10 what a cycle has taken from other teams, whose quotas name no more than GPUs.
func (w *world) checkShared(preemptor *v1.Pod, before []*v1.Pod) {
	after, lost := w.staying(), map[string][]*v1.Pod{}
	for _, pod := range before {
		if w.Pod(pod.UID) == nil {
			after = append(after, pod) // it went during the plan, whose snapshot has it
		} else if w.isTeamApart(pod, preemptor) && !slices.ContainsFunc(after, func(other *v1.Pod) bool { return other.UID == pod.UID }) {
			lost[pod.Namespace] = append(lost[pod.Namespace], pod)
		}
	}
	priority := corehelpers.PodPriority(preemptor)
	withinMin := w.used(preemptor.Namespace)+gpusOf(preemptor.Namespace, []*v1.Pod{preemptor}) <= w.minOf(preemptor.Namespace)
	for team, victims := range lost {
		if !slices.Equal(w.quotas[team].Named(), []v1.ResourceName{gpu}) {
			continue
		}
		units := map[string]int64{}
		for _, victim := range victims {
			units[cmp.Or(gangOf(victim), victim.Name)] += gpusOf(team, []*v1.Pod{victim})
		}
		left, largest := gpusOf(team, after), slices.Max(slices.Collect(maps.Values(units)))
		outranked := !slices.ContainsFunc(victims, func(victim *v1.Pod) bool { return corehelpers.PodPriority(victim) >= priority })
		preempts := outranked && (left >= w.minOf(team) || largest == 0 || priority >= 2e9)
		if reclaims := withinMin && left+largest > w.minOf(team); !preempts && !reclaims {
			w.t.Fatalf("P10: %s takes %v from team %s, which keeps %d GPUs with a min of %d:\n%s", preemptor.Name, units, team, left, w.minOf(team), w.describe())
		}
	}
}

// recreating has every pod that is evicted come again, as under a controller. It returns the count of evictions.
func (w *world) recreating() *int {
	evictions := new(0)
	w.Watch(func(old, pod *v1.Pod) {
		if pod == nil || podstate.Condition(pod, v1.DisruptionTarget) == nil || podstate.Condition(old, v1.DisruptionTarget) != nil {
			return
		}
		*evictions++
		w.serial++
		again := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels, Annotations: pod.Annotations}, Spec: *pod.Spec.DeepCopy()}
		again.Name, again.Spec.NodeName = fmt.Sprintf("%s-%03d", pod.Name[:strings.LastIndex(pod.Name, "-")], w.serial), ""
		w.After(0, func() { w.Create(again) })
	})
	return evictions
}

// hasGPUs fails unless a team's pods that are alive have so many GPUs.
func (w *world) hasGPUs(team string, want int64) {
	w.t.Helper()
	w.run()
	if got := gpusOf(team, w.where("", isAlive)); got != want {
		w.t.Fatalf("team %s has %d GPUs, want %d:\n%s", team, got, want, w.describe())
	}
}
