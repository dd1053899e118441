package soak

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
)

// pushEvery is how many beats lie between two runs of the branch, and between two runs that hang.
const pushEvery = 16

var policies = []v1alpha1.ConcurrencyPolicy{v1alpha1.PolicyQueue, v1alpha1.PolicyKeepLatest, v1alpha1.PolicyCancelRunning, v1alpha1.PolicySkipNew}

// newRun has a stage of each width. With no annotations it is known only by labels.
func (s *soak) newRun(kind, pipeline string, annotations map[string]string, widths []int, options ...h.PodOption) *run {
	r := &run{soak: s, title: s.name(kind)}
	taskOf := func(string) h.PodOption { return h.InRun(pipeline, r.title) }
	if annotations != nil {
		r.object = h.PipelineRun(s.Namespace, r.title, pipeline, annotations)
		s.Create(r.object)
		s.story.add(fmt.Sprint(r, " is created: ", pipeline, " ", annotations))
		taskOf = func(task string) h.PodOption { return h.TaskOf(r.object, task) }
		if s.chance(60) {
			r.finally = tasks(r.title+"-finally", 1, slices.Concat(options, []h.PodOption{taskOf("finally"), h.Finally, h.RunFor(200 * time.Millisecond)})...)
		}
	}
	for i, n := range widths {
		stage := fmt.Sprint("s", i)
		r.stages = append(r.stages, tasks(r.title+"-"+stage, n, append(slices.Clone(options), taskOf(stage))...))
	}
	return r
}

// newBuild fans out and in again. Only a run with an object is counted by max-concurrent-runs, since only its end is
// in the watch stream.
func (s *soak) newBuild(width int) *run {
	pipeline, widths := s.dice.IntN(2), []int{1, width, 1}
	options := slices.Concat(s.traits(true), s.needs(), []h.PodOption{h.RunFor(400 * time.Millisecond)})
	if s.chance(40) {
		return s.newRun("run", "labelled", nil, widths, append(options, h.MaxTasks(1+s.dice.IntN(3)))...)
	}
	annotations := map[string]string{v1alpha1.AnnotationMaxConcurrentRuns: fmt.Sprint(1 + pipeline)}
	return s.newRun("run", fmt.Sprint("p", pipeline), annotations, widths, append(options, s.inBuild)...)
}

// arriveInLines submits the runs that have a policy. They need no GPU, so that their lines move while the cluster is full.
func (s *soak) arriveInLines(beat int) {
	if s.chance(35) {
		s.pending = append(s.pending, s.newDeployment())
	}
	if beat%pushEvery == 0 {
		s.pending = append(s.pending, s.newPush(beat+pushEvery >= beats))
	}
	if beat%pushEvery == pushEvery/2 {
		s.pending = append(s.pending, s.newHungRun(), s.newNightly(h.RunFor(200*time.Millisecond)))
	}
}

// newDeployment is a run of either of two pipelines, with any policy, under a key that allows one run or two.
func (s *soak) newDeployment() *run {
	annotations := map[string]string{
		v1alpha1.AnnotationConcurrencyKey: "production", v1alpha1.AnnotationConcurrencyPolicy: string(policies[s.dice.IntN(len(policies))]),
	}
	if s.chance(40) {
		annotations[v1alpha1.AnnotationConcurrencyKey], annotations[v1alpha1.AnnotationMaxConcurrentRuns] = "staging", "2"
	} else if s.chance(60) {
		annotations[v1alpha1.AnnotationMaxConcurrentRuns] = "1"
	}
	options := slices.Concat(s.traits(false), s.some(odds{70, h.Linger(1500 * time.Millisecond)}, odds{15, gated}), []h.PodOption{h.CPU("100m")})
	return s.newRun("deploy", fmt.Sprint("d", s.dice.IntN(2)), annotations, []int{1, 1}, options...)
}

func (s *soak) newNightly(option h.PodOption) *run {
	return s.newRun("nightly", "nightly", map[string]string{v1alpha1.AnnotationMaxConcurrentRuns: "1"}, []int{1}, s.normal, h.CPU("100m"), option)
}

// newHungRun is given up by its user, and is slow to exit. With another behind it, every seed has runs that could
// overlap, however its lines move.
func (s *soak) newHungRun() *run {
	r := s.newNightly(h.Linger(2 * time.Second))
	r.spared, r.giveUp = true, []func(){
		func() { r.setStatus(h.Cancelled) }, func() { r.setStatus(h.CancelledRunFinally) }, func() { r.delete(0) },
	}[s.dice.IntN(3)]
	return r
}

// newPush is a run of the branch. All but the last go on until they are superseded, so a lost cancellation shows.
func (s *soak) newPush(last bool) *run {
	options := []h.PodOption{s.normal, h.CPU("100m"), h.Linger(time.Second)}
	if last {
		options = append(options, h.RunFor(200*time.Millisecond))
	}
	r := s.newRun("push", "branch", map[string]string{v1alpha1.AnnotationConcurrencyPolicy: string(v1alpha1.PolicyCancelRunning)}, []int{1}, options...)
	r.spared = true
	return r
}
