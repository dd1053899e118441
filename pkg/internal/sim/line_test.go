package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// line is the runs of one pipeline, checked at each binding and each patch.
type line struct {
	*world
	most int
	all  []*pipelineRun
	// policies and began are by run. A run has begun once a pod that does not clean up was bound.
	policies map[*pipelineRun]v1alpha1.ConcurrencyPolicy
	began    sets.Set[*pipelineRun]
	// over holds the runs that have ended, and byUser those that a user cancelled.
	over, byUser sets.Set[*pipelineRun]
}

// holders lists the runs that have begun, and have not ended or still have a pod on a node.
func (l *line) holders() []*pipelineRun {
	return slices.DeleteFunc(slices.Clone(l.all), func(r *pipelineRun) bool { return !l.began.Has(r) || l.over.Has(r) && len(r.ownPods(occupies)) == 0 })
}

func (l *line) observe(old, pod *v1.Pod) {
	if occupies(old) || !occupies(pod) || isFinally(pod) {
		return
	}
	r := l.all[slices.IndexFunc(l.all, func(r *pipelineRun) bool { return string(r.uid) == pod.Labels["tekton.dev/pipelineRunUID"] })]
	l.began.Insert(r)
	if stored := r.recorded().Run; len(l.holders()) > l.most || l.over.Has(r) || r.told() != "" || stored == nil || len(stored.Slots) == 0 {
		l.t.Fatalf("%s is bound as one of %d runs under a limit of %d; told %q, stored %+v:\n%s", pod.Name, len(l.holders()), l.most, r.told(), stored, l.describe())
	}
}

func (l *line) checkCancellations() {
	for _, r := range l.all {
		if r.told() == "" || l.byUser.Has(r) {
			continue
		}
		decision := r.recorded().Run.Cancellation
		if decision == nil || l.policies[r] == queueing || (decision.Reason == v1alpha1.ReasonSkipped) != (l.policies[r] == skipNew) ||
			l.began.Has(r) && (r.told() != "CancelledRunFinally" || l.policies[r] == skipNew) {
			l.t.Fatalf("%s, under %s, was told %s for %+v", r.key.Name, l.policies[r], r.told(), decision)
		}
	}
}

func (l *line) pick(t *rapid.T) *pipelineRun {
	going := slices.DeleteFunc(slices.Clone(l.all), l.over.Has)
	if len(going) == 0 {
		t.Skip()
	}
	return going[rapid.IntRange(0, len(going)-1).Draw(t, "run")]
}

func (l *line) events(policy *rapid.Generator[v1alpha1.ConcurrencyPolicy]) map[string]func(*rapid.T) {
	task := func(t *rapid.T, r *pipelineRun) {
		r.task(grace(20*rapid.IntRange(0, 1).Draw(t, "grace")), priority(rapid.IntRange(0, 1).Draw(t, "priority")), gpus(rapid.IntRange(1, 3).Draw(t, "gpus")),
			func(pod *v1.Pod) { pod.Spec.PreemptionPolicy = new(v1.PreemptNever) })
	}
	declare := func(t *rapid.T) *pipelineRun {
		drawn := policy.Draw(t, "policy")
		r := l.declare(fmt.Sprintf("r%02d", len(l.all)), "concurrency-policy", string(drawn), "max-concurrent-runs", fmt.Sprint(l.most))
		l.all, l.policies[r] = append(l.all, r), drawn
		return r
	}
	work := func(t *rapid.T) {
		for n := rapid.IntRange(1, 8).Draw(t, "steps"); n > 0 && len(l.Pending()) > 0; n-- {
			l.do(pick(t, l.Pending()))
		}
	}
	ending := func(how func(*pipelineRun)) func(*rapid.T) {
		return func(t *rapid.T) {
			r := l.pick(t)
			l.over.Insert(r)
			how(r)
		}
	}
	return map[string]func(*rapid.T){
		"submit":      func(t *rapid.T) { task(t, declare(t)) },
		"submit more": func(t *rapid.T) { task(t, declare(t)) },
		"declare":     func(t *rapid.T) { declare(t) },
		"task":        func(t *rapid.T) { task(t, l.pick(t)) },
		"cancel": func(t *rapid.T) {
			r := l.pick(t)
			l.byUser.Insert(r)
			r.set("CancelledRunFinally", "spec", "status")
			r.task(finally, gpus(0))
		},
		"exit":    func(t *rapid.T) { l.end(pick(t, l.where("", occupies)).UID) },
		"succeed": ending((*pipelineRun).succeed), "abort": ending((*pipelineRun).abort),
		// The pods of a run whose object was never seen are those of a run known by labels, and that has not ended.
		"delete": func(t *rapid.T) {
			if r := l.pick(t); r.recorded().Run != nil && r.recorded().Run.HasObject {
				l.over.Insert(r)
				l.DeleteRun(r.key)
			}
		},
		"work": work, "more work": work,
		"all work":      func(*rapid.T) { l.run() },
		"binding fails": func(t *rapid.T) { l.FailBinding(pick(t, l.pending(Bind))) },
		"stall":         func(t *rapid.T) { l.Skip(time.Duration(rapid.IntRange(1, 25).Draw(t, "seconds")) * time.Second) },
		"crash":         func(*rapid.T) { l.Restart() },
		"":              func(*rapid.T) { l.checkCancellations() },
	}
}

// checkLeft fails if more runs are left than a policy that all have allows, or if it has cancelled the newest.
func (l *line) checkLeft(policy v1alpha1.ConcurrencyPolicy) {
	var left, waiting int
	for _, r := range l.all {
		if held := r.recorded().Run != nil && len(r.recorded().Run.Slots) > 0; !l.over.Has(r) && r.told() == "" && (held || len(r.ownPods(podstate.Waiting)) > 0) {
			left++
			waiting += map[bool]int{false: 1}[held]
		}
	}
	if policy == keepLatest && waiting > 1 || (policy == cancelRunning || policy == skipNew) && left > l.most {
		l.t.Fatalf("under %s and a limit of %d, %d runs are left and %d wait:\n%s", policy, l.most, left, waiting, l.describe())
	}
}

func TestRunsOfALineNeverOverlapWhateverHappens(t *testing.T) {
	policies := []v1alpha1.ConcurrencyPolicy{queueing, keepLatest, cancelRunning, skipNew}
	rapid.Check(t, func(t *rapid.T) {
		l := &line{
			world: newWorld(t, "{}", rapid.IntRange(2, 6).Draw(t, "gpus")), most: rapid.IntRange(1, 2).Draw(t, "max"),
			policies: map[*pipelineRun]v1alpha1.ConcurrencyPolicy{}, began: sets.New[*pipelineRun](), over: sets.New[*pipelineRun](), byUser: sets.New[*pipelineRun](),
		}
		l.Watch(l.observe)
		common, drawn := rapid.SampledFrom(append(policies, "")).Draw(t, "common"), rapid.SampledFrom(policies)
		if common != "" {
			drawn = rapid.Just(common)
		}
		t.Repeat(l.events(drawn))
		l.wait(time.Minute)
		l.checkCancellations()
		l.checkLeft(common)

		// With room for all, each run that is not cancelled gets its turn.
		l.SetNode(nodeOf("large", 1000))
		for range len(l.all) + 1 {
			for _, r := range l.all {
				if l.over.Has(r) || r.told() != "" || len(r.ownPods(podstate.Waiting)) == 0 {
					l.over.Insert(r)
					r.abort()
				}
			}
			l.wait(time.Minute)
		}
		if len(l.over) < len(l.all) {
			t.Fatalf("a run never gets its turn:\n%s", l.describe())
		}
		for _, r := range l.all {
			l.DeleteRun(r.key)
		}
		l.checkEmpty()
	})
}
