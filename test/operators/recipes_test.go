package operators

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/internal/thirdparty"
)

// members is the size of every recipe's gang.
const members = 4

// recipe is what differs between the workloads of the manual.
type recipe struct {
	// name is in the manual's table, and kind, if that differs, is of the manifest's first object.
	name, kind string
	module     thirdparty.Module
	needs      []thirdparty.Module
	// gang names the RunRecord, and gpus is how many members ask for one.
	gang string
	gpus int
	// restart has all the running pods replaced. end ends the workload, and outcome is what the record then says.
	start        func(*story)
	restart, end func(*story, []*v1.Pod)
	outcome      string
}

var recipes = []recipe{
	{
		name: "JobSet", module: jobSet, gang: "train", gpus: 4,
		start: (*story).startJobSet, restart: failOne, end: completeJobSet, outcome: v1alpha1.ReasonSucceeded,
	},
	{
		name: "LeaderWorkerSet", module: lws, gang: "serve-0", gpus: 4,
		start: (*story).startLWS, restart: deleteLeader, end: deleteWorkload, outcome: v1alpha1.ReasonDeleted,
	},
	{
		name: "TrainJob", kind: "TrainingRuntime", module: trainer, needs: []thirdparty.Module{jobSet}, gang: "finetune", gpus: 4,
		start: (*story).startTrainer, restart: failOne, end: completeTrainJob, outcome: v1alpha1.ReasonSucceeded,
	},
	{
		name: "MPIJob", module: mpi, gang: "allreduce", gpus: 3,
		start: (*story).startMPI, restart: drain, end: completeLauncher, outcome: v1alpha1.ReasonSucceeded,
	},
	{
		name: "RayCluster", module: kubeRay, gang: "ray", gpus: 3,
		start: startBatchScheduling, restart: drain, end: deleteWorkload, outcome: v1alpha1.ReasonDeleted,
	},
	{
		name: "RayJob", module: kubeRay, gang: "tune", gpus: 3,
		start: func(s *story) { s.startKubeRay() }, restart: drain, end: deleteWorkload, outcome: v1alpha1.ReasonDeleted,
	},
}

// startBatchScheduling also shows what the manual warns of: no RayJob starts with this flag.
func startBatchScheduling(s *story) {
	s.startKubeRay("--batch-scheduler=scheduler-plugins")
	job, _, _ := strings.Cut(thirdparty.Recipe(s.Scenario, page, "RayJob"), "\n---\n")
	s.Create(s.Parse(job))
	s.Must(s.operator.AwaitLog(s.Ctx, "only RayCluster is supported"))
	s.shows("rayjob/tune", "{.status.jobDeploymentStatus}", "Initializing")
}

func failOne(s *story, pods []*v1.Pod) { s.Fail(pods[0]) }

// deleteLeader has the new leader come while the workers of the last still run, and its own node is free.
func deleteLeader(s *story, pods []*v1.Pod) {
	s.Must(s.collector.Freeze())
	s.Must(s.Client.Delete(s.Ctx, pods[0]))
	s.await("a new leader waits for workers", func() bool {
		return slices.ContainsFunc(s.live(), says(v1alpha1.ReasonWaitingForMembers, "1 of 4 members exist"))
	})
	s.Must(s.collector.Thaw())
}

// drain deletes the pods before the operator can replace any, as when their nodes go together.
func drain(s *story, pods []*v1.Pod) {
	s.Must(s.operator.Freeze())
	for _, pod := range pods {
		s.Must(s.Client.Delete(s.Ctx, pod))
	}
	s.Must(s.operator.Thaw())
}

func completeJobSet(s *story, pods []*v1.Pod) {
	s.Succeed(pods...)
	// Of the two restarts, only the failure counts.
	s.shows("jobset/"+s.gang, "{.status.terminalState} {.status.restarts} {.status.restartsCountTowardsMax}", "Completed 2 1")
}

func completeTrainJob(s *story, pods []*v1.Pod) {
	completeJobSet(s, pods)
	s.shows("trainjob/"+s.gang, `{.status.conditions[?(@.type=="Complete")].status}`, "True")
}

func completeLauncher(s *story, pods []*v1.Pod) {
	s.Succeed(pods[slices.IndexFunc(pods, func(pod *v1.Pod) bool { return strings.Contains(pod.Name, "launcher") })])
	s.shows("mpijob/"+s.gang, `{.status.conditions[?(@.type=="Succeeded")].status}`, "True")
}

func deleteWorkload(s *story, _ []*v1.Pod) { s.remove() }
