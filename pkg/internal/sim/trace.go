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
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Job is one entry of a trace. Its controller recreates each pod that goes before it has ended.
type Job struct {
	// Name is its own among all namespaces. Its pods are in Namespace, if that is set.
	Name, Namespace string
	// Submitted is the time since Epoch, and Duration how long each pod runs, unless its activeDeadlineSeconds is less.
	Submitted, Duration time.Duration
	// Pods are templates, which need no names. Jobs may share them.
	Pods []*v1.Pod
	// MinMember makes the pods a gang, unless it is 0.
	MinMember int
	// Annotations are those of the gang's PodGroup.
	Annotations map[string]string
}

// Outcome is what became of a job.
type Outcome struct {
	// Spans are the times during which it had pods on nodes. Each but the last was ended by an eviction.
	Spans []Span
	// Nodes lists those of its pods in the last span.
	Nodes []string
	// Ended is true once all its pods have, and TimedOut if one was killed at its deadline.
	Ended, TimedOut bool
}

// Span is from one time since Epoch to another.
type Span struct {
	From, To time.Duration
	// Reclaimed is true if it ended because another namespace took its min back.
	Reclaimed bool
}

// Play submits the jobs at their times, and runs until nothing is due or the horizon is reached. The outcomes are in
// the order of the trace. ended, if not nil, is called as each job ends.
func (c *Cluster) Play(trace []Job, horizon time.Duration, ended func()) ([]Outcome, error) {
	p := &player{Cluster: c, jobs: map[types.UID]*job{}, ended: ended}
	c.Watch(p.observe)
	outcomes, jobs := make([]Outcome, len(trace)), make([]*job, len(trace))
	for i := range trace {
		jobs[i] = &job{Job: &trace[i], Outcome: &outcomes[i]}
	}
	slices.SortStableFunc(jobs, func(a, b *job) int { return cmp.Compare(a.Submitted, b.Submitted) })
	for i := 0; i < len(jobs) && c.err == nil; i++ {
		if wait := jobs[i].Submitted - p.elapsed(); wait > 0 {
			p.run(wait)
		}
		p.submit(jobs[i])
	}
	for p.run(0); c.err == nil && !c.Next().IsZero() && c.Next().Sub(Epoch) <= horizon; {
		p.run(c.Next().Sub(c.Now()))
	}
	return outcomes, c.err
}

// player is the jobs' controller and their kubelet. It keeps nothing of a job that has ended, so that neither the
// memory nor the cost of a decision grows with the trace.
type player struct {
	*Cluster
	jobs  map[types.UID]*job
	ended func()
	// finished lists the records to delete once the scheduler has written them for the last time.
	finished []subject.ID
}

type job struct {
	*Job
	*Outcome
	// templates holds each pod's by its name, until it has ended.
	templates map[string]*v1.Pod
	// bound counts its pods on nodes, and evicted is true if the last to leave one had not ended.
	bound   int
	evicted bool
}

func (j *job) uid() types.UID { return types.UID("job-" + j.Name) }

func (j *job) gang() podgroup.Key { return podgroup.Key{Namespace: j.Namespace, Name: j.Name} }

func (p *player) elapsed() time.Duration { return p.Now().Sub(Epoch) }

func (p *player) run(d time.Duration) {
	p.check(p.Run(d))
	for _, id := range p.finished {
		p.deleteRecord(id)
	}
	p.finished = nil
}

func (p *player) submit(j *job) {
	p.jobs[j.uid()], j.templates = j, map[string]*v1.Pod{}
	if j.MinMember > 0 {
		p.SetGang(j.gang(), podgroup.Spec{MinMember: j.MinMember, Annotations: j.Annotations, Ready: p.config.Ready})
	}
	for i, template := range j.Pods {
		pod := template.DeepCopy()
		pod.Namespace = cmp.Or(j.Namespace, pod.Namespace)
		pod.Name, pod.OwnerReferences = fmt.Sprint(j.Name, "-", i), []metav1.OwnerReference{{Kind: "Job", Name: j.Name, UID: j.uid(), Controller: new(true)}}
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
	if j == nil {
		return
	}
	switch {
	case occupies(pod) && !occupies(old):
		if j.bound++; j.bound == 1 && (len(j.Spans) == 0 || j.evicted) {
			j.Spans, j.Nodes = append(j.Spans, Span{From: p.elapsed()}), nil
		}
		j.Nodes = append(j.Nodes, pod.Spec.NodeName)
		p.runPod(j, pod)
	case occupies(old) && !occupies(pod):
		j.bound, j.evicted = j.bound-1, j.templates[old.Name] != nil
		span := &j.Spans[len(j.Spans)-1]
		span.To, span.Reclaimed = p.elapsed(), span.Reclaimed || slices.ContainsFunc(old.Status.Conditions, reclaimed)
	}
	if template := j.templates[old.Name]; pod == nil && template != nil {
		p.After(0, func() { p.Create(template) })
	}
}

func reclaimed(condition v1.PodCondition) bool {
	return condition.Type == v1.DisruptionTarget && reason.IsReclaim(condition.Message)
}

func (p *player) runPod(j *job, pod *v1.Pod) {
	uid, duration, phase := pod.UID, j.Duration, v1.PodSucceeded
	if limit := pod.Spec.ActiveDeadlineSeconds; limit != nil && time.Duration(*limit)*time.Second < duration {
		duration, phase = time.Duration(*limit)*time.Second, v1.PodFailed
	}
	p.After(0, func() { p.Start(uid) })
	p.After(duration, func() { p.finish(j, uid, phase) })
}

func (p *player) finish(j *job, uid types.UID, phase v1.PodPhase) {
	pod := p.pods[uid]
	if pod == nil || pod.DeletionTimestamp != nil {
		return
	}
	delete(j.templates, pod.Name)
	p.Exit(uid, phase)
	p.Remove(uid)
	j.TimedOut = j.TimedOut || phase == v1.PodFailed
	if len(j.templates) > 0 {
		return
	}
	j.Ended, j.templates = true, nil
	delete(p.jobs, j.uid())
	if key := j.gang(); j.MinMember > 0 {
		p.finished = append(p.finished, subject.ID{Namespace: key.Namespace, Subject: p.gangs[key].Subject})
		p.DeleteGang(key)
	}
	if p.ended != nil {
		p.ended()
	}
}
