package integration

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// readyWithin leaves the Job controller, which batches for a second, time to report on a pod.
const readyWithin = 4 * time.Second

type jobEdit func(*batchv1.JobSpec)

func completions(n int32) jobEdit             { return func(spec *batchv1.JobSpec) { spec.Completions = &n } }
func noRetries(spec *batchv1.JobSpec)         { spec.BackoffLimit = new(int32(0)) }
func noRetriesPerIndex(spec *batchv1.JobSpec) { spec.BackoffLimitPerIndex = new(int32(0)) }

// newJobs starts a scheduler and the real Job controller, on a node with room for all.
func newJobs(t *testing.T, args string) *scenario.Scenario {
	s := scenario.New(t)
	s.Nodes(64)
	s.Configure(args)
	startJobController(s)
	s.Start()
	return s
}

// indexedJob creates a Job whose pods' status is left to the test.
func indexedJob(s *scenario.Scenario, name string, size int, membership h.PodOption, edits ...jobEdit) *batchv1.Job {
	pod := h.Pod("", "", membership, h.Annotation(h.AnnotationManual, "true"))
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}, Spec: batchv1.JobSpec{
		Parallelism: new(int32(size)), Completions: new(int32(size)), CompletionMode: new(batchv1.IndexedCompletion),
		Template: v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
	}}
	for _, edit := range edits {
		edit(&job.Spec)
	}
	s.Create(job)
	return job
}

// gangJob is a Job that is a gang of the same name, with its first pods.
type gangJob struct {
	*batchv1.Job
	pods scenario.Pods
}

// gangJobs makes a gang of a Job in both ways, by the annotation and under a PodGroup, and waits until both are bound.
func gangJobs(s *scenario.Scenario, name string, size int, edits ...jobEdit) []gangJob {
	s.T.Helper()
	grouped := s.Group(name+"-grouped", size).Name
	jobs := []gangJob{{Job: indexedJob(s, name+"-annotated", size, asGang, edits...)}, {Job: indexedJob(s, grouped, size, h.In(grouped), edits...)}}
	for i, job := range jobs {
		jobs[i].pods = podsOfJob(s, job.Name, size)
		s.Bind(jobs[i].pods...)
	}
	return jobs
}

func getReady(s *scenario.Scenario, pods ...*v1.Pod) {
	s.T.Helper()
	s.Report(func(pod *v1.Pod) { h.Run(pod, time.Now()) }, pods...)
}

func exitsCleanly(s *scenario.Scenario, pod *v1.Pod) {
	s.T.Helper()
	s.Patch(pod, `{"metadata": {"annotations": {"`+h.AnnotationExitCode+`": "0"}}}`)
}

// start has all of a gang's pods get ready, and waits until Muster has seen that.
func (j gangJob) start(s *scenario.Scenario) {
	s.T.Helper()
	getReady(s, j.pods...)
	s.Record(j.Name, func(status v1alpha1.RunRecordStatus) bool { return status.Gang.Started })
}

func TestReadinessDoesNotWaitForMembersThatWillNeverCome(t *testing.T) {
	s := newJobs(t, "{podsReady: {timeout: "+readyWithin.String()+", recoveryTimeout: "+readyWithin.String()+"}}")
	var left scenario.Pods
	for _, job := range gangJobs(s, "fails-at-once", 3, noRetriesPerIndex) {
		s.Fail(job.pods[0])
		getReady(s, job.pods[1:]...)
		left = append(left, job.pods[1:]...)
	}
	for _, job := range gangJobs(s, "fails-later", 3, noRetriesPerIndex) {
		job.start(s)
		s.Fail(job.pods[0])
		left = append(left, job.pods[1:]...)
	}
	for _, job := range gangJobs(s, "shrinks", 3) {
		job.start(s)
		s.Patch(job.Job, `{"spec": {"parallelism": 2, "completions": 2}}`)
		left = append(left, slices.DeleteFunc(job.pods, func(pod *v1.Pod) bool { return pod.Annotations[batchv1.JobCompletionIndexAnnotation] == "2" })...)
	}
	spared(s, readyWithin+scenario.AWhile, left...)
}

func TestLaterWaveThatNeverGetsReadyIsEvicted(t *testing.T) {
	s := newJobs(t, "{podsReady: {timeout: "+readyWithin.String()+"}}")
	jobs := gangJobs(s, "waves", 2, completions(4))
	for _, job := range jobs {
		job.start(s)
	}
	for _, job := range jobs {
		s.Succeed(job.pods...)
	}
	for _, job := range jobs {
		evicted(s, v1alpha1.ReasonPodsReadyTimeout, podsOfJob(s, job.Name, 4)[2:4]...)
	}
}

func TestCleanExitOnDeletionCountsWhereTheJobCountsIt(t *testing.T) {
	s := newJobs(t, "{}")
	jobs := gangJobs(s, "drained", 2, func(spec *batchv1.JobSpec) { spec.PodReplacementPolicy = new(batchv1.Failed) })
	for _, job := range jobs {
		job.start(s)
		exitsCleanly(s, job.pods[0])
		s.Terminate(job.pods[0])
		// Suspending has the other pod replaced without the Job's backoff.
		s.Patch(job.Job, `{"spec": {"suspend": true}}`)
	}
	for _, job := range jobs {
		s.Eventually("the other pod is gone", func() bool { return !s.History.Of(job.pods[1].UID).Deleted.IsZero() })
		s.Patch(job.Job, `{"spec": {"suspend": false}}`)
	}
	for _, job := range jobs {
		s.Bind(podsOfJob(s, job.Name, 3)[2])
	}
}

// outcome is a record's phase, and the reason for it.
type outcome struct {
	phase  v1alpha1.Phase
	reason string
}

func outcomeOf(s *scenario.Scenario, name string) outcome {
	records := s.Records(name)
	if len(records) != 1 {
		return outcome{}
	}
	status := records[0].Status
	if finished := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFinished); finished != nil && finished.Status == metav1.ConditionTrue {
		return outcome{status.Phase, finished.Reason}
	}
	return outcome{status.Phase, status.Reason}
}

// endInEveryWay returns what the record of each gang must come to say.
func endInEveryWay(s *scenario.Scenario) map[string]outcome {
	want := map[string]outcome{"mpi": {v1alpha1.PhaseFinished, v1alpha1.ReasonSucceeded}}
	s.Group("mpi", 3)
	indexedJob(s, "launcher", 1, h.In("mpi"))
	workers, launcher := s.Members("mpi", 2, scenario.OwnedBy("MPIJob", "mpi")), podsOfJob(s, "launcher", 1)
	running(s, workers...)
	getReady(s, launcher...)
	s.Record("mpi", scenario.InPhase(v1alpha1.PhaseRunning))
	s.Succeed(launcher...)
	s.Terminate(workers...)

	for name, c := range map[string]struct {
		outcome
		end func(gangJob)
	}{
		"succeeds": {outcome{v1alpha1.PhaseFinished, v1alpha1.ReasonSucceeded}, func(job gangJob) { s.Succeed(job.pods...) }},
		"fails":    {outcome{v1alpha1.PhaseFinished, v1alpha1.ReasonFailed}, func(job gangJob) { s.Fail(job.pods[0]) }},
		"suspended": {outcome{v1alpha1.PhaseWaiting, v1alpha1.ReasonSuspended}, func(job gangJob) {
			exitsCleanly(s, job.pods[0])
			s.Patch(job.Job, `{"spec": {"suspend": true}}`)
		}},
		"deleted": {outcome{v1alpha1.PhaseFinished, v1alpha1.ReasonDeleted}, func(job gangJob) {
			// No garbage collector runs.
			s.Must(s.Client.Delete(s.Ctx, job.Job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
			s.Must(client.IgnoreNotFound(s.Client.Delete(s.Ctx, h.PodGroup(s.Namespace, job.Name, 0))))
			s.Delete(job.pods...)
		}},
	} {
		for _, job := range gangJobs(s, name, 2, noRetries) {
			job.start(s)
			c.end(job)
			want[job.Name] = c.outcome
		}
	}
	return want
}

func TestWorkThatHasEndedLeavesTheQueueWithItsTrueState(t *testing.T) {
	s := newJobs(t, "{}")
	want := endInEveryWay(s)
	wrong := func() map[string]outcome {
		got := map[string]outcome{}
		for name := range want {
			if o := outcomeOf(s, name); o != want[name] {
				got[name] = o
			}
		}
		return got
	}
	check := func(when string) {
		if got := wrong(); len(got) > 0 {
			t.Errorf("%s, these records are wrong: %v", when, got)
		}
		queue, err := s.Kubectl(s.Ctx, "muster", "queue", "-n", s.Namespace)
		s.Must(err)
		if queue != "" {
			t.Errorf("%s, the queue is:\n%s", when, queue)
		}
	}
	_ = s.Poll(scenario.Promptly, func() bool { return len(wrong()) == 0 }) // check says which are not
	check("before a restart")
	s.Restart()
	_ = s.Poll(scenario.AWhile, func() bool { return len(wrong()) > 0 }) // the same
	check("after a restart")
}
