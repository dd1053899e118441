package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// Job is one entry of a trace. Its controller recreates each pod that goes before it has succeeded.
type Job struct {
	Name string
	// Submitted is the time since Epoch, and Duration how long each pod runs.
	Submitted, Duration time.Duration
	// Pods are templates, which need no names.
	Pods []*v1.Pod
	// MinMember makes the pods a gang, unless it is 0.
	MinMember int
}

// Outcome is what became of a job. Its times are zero if they never came.
type Outcome struct {
	// Started is the first binding, and Ended when the last pod succeeded.
	Started, Ended time.Time
	Evictions      int
}

// Play submits the jobs at their times, and runs until nothing is due or the horizon is reached.
func (c *Cluster) Play(trace []Job, horizon time.Duration) (map[string]Outcome, error) {
	p := &player{Cluster: c, jobs: map[types.UID]*job{}}
	c.Watch(p.observe)
	for _, entry := range slices.SortedStableFunc(slices.Values(trace), func(a, b Job) int { return cmp.Compare(a.Submitted, b.Submitted) }) {
		if wait := Epoch.Add(entry.Submitted).Sub(c.Now()); wait > 0 {
			c.check(c.Run(wait))
		}
		p.submit(entry)
	}
	for err := c.Run(0); err == nil && !c.Next().IsZero() && c.Next().Sub(Epoch) <= horizon; {
		err = c.Run(c.Next().Sub(c.Now()))
	}
	outcomes := map[string]Outcome{}
	for _, j := range p.jobs {
		outcomes[j.Name] = j.Outcome
	}
	return outcomes, c.err
}

// player is the jobs' controller and their kubelet.
type player struct {
	*Cluster
	jobs map[types.UID]*job
}

type job struct {
	Job
	Outcome
	// templates holds each pod's by its name, until it has succeeded.
	templates map[string]*v1.Pod
}

func (p *player) submit(entry Job) {
	j, owner := &job{Job: entry, templates: map[string]*v1.Pod{}}, types.UID("job-"+entry.Name)
	p.jobs[owner] = j
	if j.MinMember > 0 {
		p.SetGang(podgroup.Key{Name: j.Name}, podgroup.Spec{MinMember: j.MinMember, Ready: p.config.Ready})
	}
	for i, template := range j.Pods {
		pod := template.DeepCopy()
		pod.Name, pod.OwnerReferences = fmt.Sprint(j.Name, "-", i), []metav1.OwnerReference{{Kind: "Job", Name: j.Name, UID: owner, Controller: new(true)}}
		if j.MinMember > 0 {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, pgv1alpha1.PodGroupLabel, j.Name)
		}
		j.templates[pod.Name] = pod
		p.Create(pod)
	}
}

func (p *player) observe(old, pod *v1.Pod) {
	if old == nil {
		return
	}
	j := p.jobs[podstate.Owner(old)]
	switch {
	case j == nil || j.templates[old.Name] == nil:
	case pod == nil:
		j.Evictions++
		p.After(0, func() { p.Create(j.templates[old.Name]) })
	case occupies(pod) && !occupies(old):
		j.Started = cmp.Or(j.Started, p.Now())
		p.After(0, func() { p.Start(old.UID) })
		p.After(j.Duration, func() { p.finish(j, old.UID) })
	}
}

func (p *player) finish(j *job, uid types.UID) {
	if pod := p.pods[uid]; pod != nil && pod.DeletionTimestamp == nil {
		delete(j.templates, pod.Name)
		p.Exit(uid, v1.PodSucceeded)
		p.Remove(uid)
		if len(j.templates) == 0 {
			j.Ended = p.Now()
		}
	}
}
