package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// drawQuota is sometimes none.
func drawQuota(t *rapid.T) *elasticquota.Spec {
	if sometimes(t, "no quota", 6) {
		return nil
	}
	least := rapid.Int64Range(0, 6).Draw(t, "min")
	spec := &elasticquota.Spec{Name: "q", Min: capacity.Resources{gpu: least}, Max: capacity.Resources{}}
	if rapid.Bool().Draw(t, "capped") {
		spec.Max[gpu] = least + rapid.Int64Range(0, 4).Draw(t, "above min")
	}
	return spec
}

// teamEvents is what three teams and a namespace without a quota can do to one another, in any order.
func teamEvents(w *world, quota func(*rapid.T) *elasticquota.Spec) map[string]func(*rapid.T) {
	name := func(t *rapid.T) string { return rapid.SampledFrom([]string{"a", "b", "c", "none"}).Draw(t, "team") }
	options := func(t *rapid.T) []option {
		options := []option{
			gpus(rapid.IntRange(1, 3).Draw(t, "gpus")), cpus(16 * rapid.IntRange(0, 2).Draw(t, "cpus")),
			priority(rapid.IntRange(0, 2).Draw(t, "priority")), grace(20 * rapid.IntRange(0, 1).Draw(t, "grace")),
		}
		if sometimes(t, "limited", 5) {
			options = append(options, limited)
		}
		return options
	}
	work := func(t *rapid.T) {
		for n := rapid.IntRange(1, 8).Draw(t, "steps"); n > 0 && len(w.Pending()) > 0; n-- {
			w.do(pick(t, w.Pending()))
		}
	}
	return map[string]func(*rapid.T){
		"gang": func(t *rapid.T) {
			gang, quorum := fmt.Sprint(name(t), "-g", w.serial), rapid.IntRange(1, 3).Draw(t, "minMember")
			w.group(gang, quorum)
			w.members(gang, quorum+rapid.IntRange(0, 1).Draw(t, "spares"), append(options(t), drawRules(t, w)...)...)
		},
		"plain": func(t *rapid.T) { w.plain(name(t)+"-pod", rapid.IntRange(1, 3).Draw(t, "pods"), options(t)...) },
		// Another scheduler's victim would come back into reserved room, and be preempted again after each backoff.
		"foreign":        func(t *rapid.T) { w.plain(name(t)+"-foreign", 1, foreign, priority(2)) },
		"quota":          func(t *rapid.T) { w.SetQuota(rapid.SampledFrom(gangNames).Draw(t, "team"), quota(t)) },
		"limit":          func(t *rapid.T) { w.limit(rapid.IntRange(1, 4).Draw(t, "max")) },
		"exit":           func(t *rapid.T) { w.Exit(pick(t, w.where("", occupies)).UID, v1.PodFailed) },
		"delete":         func(t *rapid.T) { w.Delete(pick(t, w.Pods()).UID) },
		"goes in a plan": w.goesInAPlan,
		"work":           work,
		"all work":       func(*rapid.T) { w.run() },
		"wait":           func(t *rapid.T) { w.wait(time.Duration(rapid.IntRange(1, 70).Draw(t, "seconds")) * time.Second) },
		"binding fails":  func(t *rapid.T) { w.FailBinding(pick(t, w.pending(Bind))) },
		"crash":          func(*rapid.T) { w.Restart() },
	}
}

// shareCluster lets the teams loose, and fails unless evictions stop once nothing more arrives.
func shareCluster(t *rapid.T, reserveAfter int, quota func(*rapid.T) *elasticquota.Spec) *world {
	args := fmt.Sprintf("{reserveAfterSeconds: %d, reserveForSeconds: 100, quota: {minRuntimeSeconds: %d}, %s}", reserveAfter, 45*rapid.IntRange(0, 1).Draw(t, "shield"), levels)
	var w *world
	ctx, log := logged(t.Context(), 2, &w)
	w = newWorldIn(ctx, t, args)
	w.log = log
	for i, n := range rapid.SliceOfN(rapid.IntRange(2, 6), 1, 3).Draw(t, "nodes") {
		node := nodeOf(fmt.Sprint("n", i), n)
		node.Labels[rack], node.Labels[zone] = fmt.Sprint(i/2), "0"
		w.SetNode(node)
	}
	drawClaims(t, w)
	w.teams.Insert(gangNames...)
	for _, team := range gangNames {
		w.SetQuota(team, quota(t))
	}
	evictions := w.recreating()
	t.Repeat(teamEvents(w, quota))
	w.wait(40 * time.Minute)
	before := *evictions
	if w.wait(40 * time.Minute); *evictions > before {
		t.Fatalf("%d more evictions long after the last arrival:\n%s", *evictions-before, w.describe())
	}
	return w
}

// rankedByName gives members that have no rank the one by which they are cut into slices while none has a node.
func rankedByName(members []*v1.Pod) (ranked []*v1.Pod) {
	for i, pod := range slices.SortedFunc(slices.Values(members), func(a, b *v1.Pod) int { return strings.Compare(a.Name, b.Name) }) {
		if pod.Annotations[v1alpha1.AnnotationTopologySlice] != "" && pod.Labels[rankLabel] == "" {
			pod = pod.DeepCopy()
			label(rankLabel, strconv.Itoa(i))(pod)
		}
		ranked = append(ranked, pod)
	}
	return ranked
}

// underMax lists those of some like members that their team's max has room for: the one that a role needs, and then the
// others by rank and name.
func (w *world) underMax(members []*v1.Pod) []*v1.Pod {
	members = slices.SortedFunc(slices.Values(members), func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(rankOf(a), rankOf(b)), strings.Compare(a.Name, b.Name))
	})
	if i := slices.IndexFunc(members, func(pod *v1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] == "odd" }); i > 0 {
		members = slices.Concat(members[i:i+1], members[:i], members[i+1:])
	}
	team := members[0].Namespace
	for len(members) > 0 && w.used(team)+gpusOf(team, members) > w.maxOf(team) {
		members = members[:len(members)-1]
	}
	return members
}

// checkOwners fails if a pod or a quorum within min waits, though it would fit without one pod or gang of a borrower,
// or without any of the single pods that borrowers could lose and stay at their min.
func (w *world) checkOwners() {
	bound := w.where("", occupies)
	for _, pod := range w.where("", func(pod *v1.Pod) bool { return podstate.Waiting(pod) && pod.Spec.SchedulerName == SchedulerName }) {
		pods, need := []*v1.Pod{pod}, 1
		if gang := gangOf(pod); gang != "" {
			if pods, need = w.where(gang, podstate.Waiting), w.gangs[w.key(gang)].MinMember; len(pods) < need || len(w.where(gang, isAlive)) > 0 {
				continue
			}
		}
		if pods = rankedByName(w.underMax(pods)); pod.Labels["limited"] != "" || len(pods) < need {
			continue
		}
		use := w.used(pod.Namespace) + gpusOf(pod.Namespace, pods[:need])
		if w.fits(pods, need, bound) {
			w.t.Fatalf("P4: %s waits, and %d like it fit:\n%s", pod.Name, need, w.describe())
		}
		for _, without := range w.reclaimable(pod, bound) {
			if use <= w.minOf(pod.Namespace) && w.fits(pods, need, slices.DeleteFunc(slices.Clone(bound), without)) {
				w.t.Fatalf("P10: %s is within its min and waits, with room that is borrowed:\n%s", pod.Name, w.describe())
			}
		}
	}
}

// reclaimable lists sets of victims that the rules allow beyond doubt. The oracle is asked only of pods that request no
// CPU, since nobody is reclaimed for that.
func (w *world) reclaimable(claimant *v1.Pod, bound []*v1.Pod) (sets []func(*v1.Pod) bool) {
	if amount(claimant.Spec.Containers[0].Resources.Requests, v1.ResourceCPU) > 0 {
		return nil
	}
	lent := func(pod *v1.Pod) bool {
		return w.isTeamApart(pod, claimant) && pod.Spec.SchedulerName == SchedulerName && w.used(pod.Namespace) > w.minOf(pod.Namespace)
	}
	for _, victim := range bound {
		if lent(victim) {
			sets = append(sets, func(pod *v1.Pod) bool { return pod == victim || gangOf(victim) != "" && gangOf(pod) == gangOf(victim) })
		}
	}
	return append(sets, func(pod *v1.Pod) bool { return lent(pod) && w.minOf(pod.Namespace) == 0 })
}

func TestTeamsStayUnderMaxGetTheirMinAndStopEvicting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reserving := rapid.Bool().Draw(t, "reserving")
		w := shareCluster(t, map[bool]int{true: 30}[reserving], drawQuota)
		if !reserving {
			w.checkOwners()
		}
		w.checkEmpty()
	})
}

func TestEvictionsStopWhateverTheQuotasName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shareCluster(t, 30*rapid.IntRange(0, 1).Draw(t, "reserving"), func(t *rapid.T) *elasticquota.Spec {
			spec := &elasticquota.Spec{Name: "q", Min: capacity.Resources{}, Max: capacity.Resources{v1.ResourceCPU: 1e6}}
			if rapid.Bool().Draw(t, "names GPUs") {
				spec.Min[gpu] = rapid.Int64Range(0, 6).Draw(t, "GPUs")
			}
			if rapid.Bool().Draw(t, "names CPUs") {
				spec.Min[v1.ResourceCPU] = 16000 * rapid.Int64Range(0, 6).Draw(t, "CPUs")
			}
			if rapid.Bool().Draw(t, "capped") {
				spec.Max[gpu] = 8
			}
			return spec
		}).checkEmpty()
	})
}
