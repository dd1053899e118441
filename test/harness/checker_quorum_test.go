package harness

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ran has a gang of two, a and b, bound, with options for each.
func (s *stream) ran(a, b PodOption) {
	s.podGroup(PodGroup("ns", "g", 2), false, s.now)
	s.create("a", 0, In("g"), a)
	s.create("b", 0, In("g"), b)
	s.edit(bind, "a", "b")
}

// retry has b go, and binds a replacement alone.
func (s *stream) retry(options ...PodOption) {
	s.set("b", nil)
	s.create("retry", 0, append(options, In("g"))...)
	s.edit(bind, "retry")
}

// job creates or changes a Job of two pods, and returns what makes a pod its own.
func (s *stream) job(name string, edit func(*batchv1.Job)) PodOption {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)}, Spec: batchv1.JobSpec{Parallelism: new(int32(2)), Completions: new(int32(2))}}
	edit(job)
	s.world.job(job, false, s.now)
	return owned(name)
}

func owned(name string) PodOption {
	return func(pod *v1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(name), Controller: new(true)}}
	}
}

func ofJobSet(job, attempt string) PodOption {
	return func(pod *v1.Pod) {
		owned(job)(pod)
		Label("jobset.sigs.k8s.io/jobset-name", "set")(pod)
		Label("jobset.sigs.k8s.io/restart-attempt", attempt)(pod)
	}
}

func terminate(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }

// quorums end in a binding that lacks its quorum if broken is true, and has it otherwise.
var quorums = map[string]func(s *stream, broken bool){
	"a clean exit on deletion earns nothing": func(s *stream, broken bool) {
		s.ran(owned("j"), owned("j"))
		if broken {
			s.edit(terminate, "a")
		}
		s.edit(succeed, "a")
		s.retry(owned("j"))
	},
	"unless the Job counts it": func(s *stream, broken bool) {
		job := s.job("j", func(job *batchv1.Job) {
			job.Spec.PodReplacementPolicy = new(pick(broken, batchv1.TerminatingOrFailed, batchv1.Failed))
		})
		s.ran(job, job)
		s.edit(terminate, "a")
		s.edit(succeed, "a")
		s.retry(job)
	},
	"a pod that always restarts earns nothing": func(s *stream, broken bool) {
		s.ran(func(pod *v1.Pod) {
			pod.Spec.RestartPolicy = pick(broken, v1.RestartPolicyAlways, v1.RestartPolicyOnFailure)
		}, GPUs(1))
		s.edit(succeed, "a")
		s.retry()
	},
	"owners that were admitted together share, and a new one does not": func(s *stream, broken bool) {
		s.ran(owned("first"), owned("second"))
		s.edit(succeed, "a")
		s.retry(owned(pick(broken, "third", "second")))
	},
	"the Jobs of one restart attempt share": func(s *stream, broken bool) {
		s.ran(ofJobSet("first", "0"), ofJobSet("second", "0"))
		s.edit(succeed, "a")
		s.retry(ofJobSet("third", pick(broken, "1", "0")))
	},
	"a Job's later wave needs all that it may run": func(s *stream, broken bool) {
		job := s.job("j", func(job *batchv1.Job) { job.Spec.Completions = new(pick[int32](broken, 4, 3)) })
		s.ran(job, job)
		s.edit(succeed, "a", "b")
		s.retry(job)
	},
	"an index that failed for good is not needed": func(s *stream, broken bool) {
		job := s.job("j", func(job *batchv1.Job) { job.Status.FailedIndexes = new(pick(broken, "", "0")) })
		s.ran(job, job)
		s.set("a", nil)
		s.retry(job)
	},
	"a small Job lowers the quorum only once it has started": func(s *stream, broken bool) {
		small := func(job *batchv1.Job) { job.Spec.Parallelism = new(int32(1)) }
		s.ran(owned("j"), owned("j"))
		s.set("a", nil)
		s.retry(s.job(pick(broken, "new", "j"), small))
	},
	"a member created with a node counts, and admits nothing": func(s *stream, broken bool) {
		s.podGroup(PodGroup("ns", "g", pick(broken, 3, 2)), false, s.now)
		s.create("pinned", 0, In("g"), bind)
		s.place(In("g"), "other")
	},
}

func TestCheckerFollowsTheRulesOfTheQuorum(t *testing.T) {
	for name, story := range quorums {
		for _, broken := range []bool{true, false} {
			s := newStream()
			s.Checker = newChecker(CheckOptions{})
			story(s, broken)
			if got := strings.Join(s.violations(s.now), "; "); broken && !strings.Contains(got, "members existed") || !broken && got != "" {
				t.Errorf("%s, broken: %t: got %q", name, broken, got)
			}
		}
	}
}
