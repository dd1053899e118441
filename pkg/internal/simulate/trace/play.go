package trace

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/settings"
	"github.com/muster-scheduler/muster/pkg/internal/sim"
)

// Config is a scheduler configuration, and what to call it.
type Config struct {
	Name     string
	Settings *settings.Settings
}

// Options say what to compare: each config on each number of nodes.
type Options struct {
	Configs     []Config
	Nodes       []int
	GPUsPerNode int
	Racks       Racks
	Quotas      Quotas
	// TimeLimitFactor, unless it is 0, gives a job without a time limit one of so many times its duration.
	TimeLimitFactor float64
	// Seed, unless it is 0, shuffles the jobs that are submitted at the same time.
	Seed uint64
	// Progress, if set, is told the share of the work that is done.
	Progress func(float64)
}

// What a pod asks for with each GPU. A node has twice that, so only GPUs run out, and yet the default scores see how
// full it is.
const cpusPerGPU, gibPerGPU = 4, 32

const gpu v1.ResourceName = "nvidia.com/gpu"

// Simulate plays the jobs under each of the options.
func Simulate(ctx context.Context, jobs []Job, o Options) (*Report, error) {
	teams := teamsOf(jobs)
	if err := o.Quotas.check(teams); err != nil {
		return nil, err
	}
	jobs = slices.Clone(jobs)
	if o.Seed != 0 {
		rand.New(rand.NewPCG(o.Seed, 0)).Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Submitted, b.Submitted) })
	report := &Report{
		Assumptions: slices.Concat(o.assumptions(jobs), o.Racks.assumptions(), o.quotaAssumptions(teams)), hasRacks: o.Racks.Size > 0, hasQuotas: len(o.Quotas) > 0,
	}
	for _, nodes := range o.Nodes {
		for _, config := range o.Configs {
			done := len(report.Results) * len(jobs)
			outcomes, err := o.play(ctx, jobs, nodes, config.Settings, func() {
				if done++; o.Progress != nil {
					o.Progress(float64(done) / float64(len(jobs)*len(o.Nodes)*len(o.Configs)))
				}
			})
			if err != nil {
				return nil, fmt.Errorf("config %s on %d nodes: %w", config.Name, nodes, err)
			}
			result := Result{Config: config.Name, Nodes: nodes, GPUs: nodes * o.GPUsPerNode, ByRacks: o.spreads(outcomes), Jobs: outcomes}
			if report.hasQuotas {
				result.Teams = o.Quotas.under(config.Settings).uses(teams, outcomes)
			}
			report.Results = append(report.Results, sum(result))
		}
	}
	return report, nil
}

// play leaves out the jobs that can never fit, so that the scheduler spends nothing on them.
func (o Options) play(ctx context.Context, jobs []Job, nodes int, s *settings.Settings, ended func()) ([]Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cluster, err := sim.New(ctx, o.Racks.level(s), nil)
	if err != nil {
		return nil, err
	}
	byName := map[string]*v1.Node{}
	for i := range nodes {
		node := o.node(fmt.Sprintf("node-%05d", i))
		o.Racks.label(node, i)
		cluster.SetNode(node)
		byName[node.Name] = node
	}
	quotas := o.Quotas.under(s)
	namespaces := quotas.apply(cluster, teamsOf(jobs))
	fits := func(job Job) bool {
		pods, shape := o.shape(job)
		return pods <= nodes && quotas[job.Team].allows(pods*shape.gpus)
	}
	var entries []sim.Job
	templates := map[podShape]*v1.Pod{}
	for i, job := range jobs {
		if pods, shape := o.shape(job); fits(job) {
			if templates[shape] == nil {
				templates[shape] = shape.pod()
			}
			// Gangs of one second go in order of their names.
			entries = append(entries, sim.Job{
				Name: fmt.Sprintf("job-%09d", i), Namespace: namespaces[job.Team], Submitted: duration(job.Submitted), Duration: duration(job.Duration),
				Pods: slices.Repeat([]*v1.Pod{templates[shape]}, pods), MinMember: pods, Annotations: o.Racks.annotations(pods),
			})
		}
	}
	played, err := cluster.Play(entries, duration(2*maxSeconds), ended)
	if err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, len(jobs))
	for i, job := range jobs {
		outcomes[i] = Outcome{ID: job.ID, Team: job.Team, GPUs: job.GPUs, Submitted: job.Submitted, Status: NeverFits}
		if pods, shape := o.shape(job); fits(job) {
			if !played[0].Ended {
				return nil, fmt.Errorf("job %q never ends", job.ID)
			}
			outcomes[i].record(played[0], pods*shape.gpus)
			outcomes[i].Racks, played = spanned(played[0].Nodes, byName), played[1:]
		}
	}
	return outcomes, nil
}

func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds*1e6)) * time.Microsecond
}

type podShape struct {
	gpus      int
	priority  int32
	timeLimit int64
}

func (o Options) shape(job Job) (pods int, shape podShape) {
	limit := cmp.Or(job.TimeLimit, min(maxSeconds, job.Duration*o.TimeLimitFactor))
	return max(1, (job.GPUs+o.GPUsPerNode-1)/o.GPUsPerNode), podShape{min(job.GPUs, o.GPUsPerNode), job.Priority, int64(math.Ceil(limit))}
}

func (s podShape) pod() *v1.Pod {
	requests := resources(s.gpus, s.gpus)
	pod := &v1.Pod{Spec: v1.PodSpec{
		Priority: &s.priority, TerminationGracePeriodSeconds: new(int64(0)),
		Containers: []v1.Container{{Name: "main", Resources: v1.ResourceRequirements{Requests: requests}}},
	}}
	if s.timeLimit > 0 {
		pod.Spec.ActiveDeadlineSeconds = &s.timeLimit
	}
	return pod
}

func (o Options) node(name string) *v1.Node {
	allocatable := resources(o.GPUsPerNode, 2*o.GPUsPerNode)
	allocatable[v1.ResourcePods] = *resource.NewQuantity(int64(max(110, o.GPUsPerNode)), resource.DecimalSI)
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}, Status: v1.NodeStatus{Allocatable: allocatable}}
}

// resources has the CPU and memory that go with so many shares, of which a pod takes one for each GPU.
func resources(gpus, shares int) v1.ResourceList {
	return v1.ResourceList{
		gpu:               *resource.NewQuantity(int64(gpus), resource.DecimalSI),
		v1.ResourceCPU:    *resource.NewQuantity(int64(shares)*cpusPerGPU, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(int64(shares)*gibPerGPU<<30, resource.BinarySI),
	}
}

func (o Options) assumptions(jobs []Job) []string {
	limited := 0
	for _, job := range jobs {
		if job.TimeLimit > 0 {
			limited++
		}
	}
	limits := "No job has a time limit, so nothing is backfilled. Add a time_limit column, or --time-limit-factor."
	if limited > 0 {
		limits = fmt.Sprintf("%d of %d jobs have a time_limit, and are killed at it.", limited, len(jobs))
	}
	if o.TimeLimitFactor > 0 {
		limits = fmt.Sprintf("%d jobs have no time_limit, and get one of %g times their true duration. A job is killed at its limit.", len(jobs)-limited, o.TimeLimitFactor)
	}
	ties := "Jobs submitted at the same time arrive in the order of their files and rows."
	if o.Seed != 0 {
		ties = fmt.Sprintf("Jobs submitted at the same time arrive in a random order, from seed %d.", o.Seed)
	}
	return []string{
		"The decisions are Muster's own code. The API server, kube-scheduler's queue and the kubelets are models, and take no time.",
		fmt.Sprintf("Nodes are alike, have %d GPUs and never fail. Of those with the best score, the first is taken.", o.GPUsPerNode),
		"A job that fits one node is a gang of one. A larger one is rounded up to whole nodes.",
		fmt.Sprintf("A pod asks for %d CPUs and %d GiB with each GPU, and a node has twice that.", cpusPerGPU, gibPerGPU),
		limits,
		"An evicted job stops at once and starts again from nothing. Its wait is all its time in the queue.",
		ties,
	}
}
