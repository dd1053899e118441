package handlers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// crdRecheck is how often a workload's CRD is looked for while pods wait for it.
const crdRecheck = 2 * time.Second

type workloadKey struct{ kind, namespace, name string }

// workloads gives the gangs that have no PodGroup their specs, from their pods and their workloads.
type workloads struct {
	handlers *Handlers
	// mu is taken before the Admitter's lock, so that specs reach it in the order in which they were made.
	mu      sync.Mutex
	objects map[workloadKey]*unstructured.Unstructured
	gangs   map[workloadKey]map[workload.Ref]*impliedGang
	byPod   map[types.UID]workload.Ref
	watched sets.Set[string]
	starts  *loop.Loop[string]
	// restored holds, by kind and name, the records that were unfinished at the takeover, until their gang has a pod.
	// Without one a record finishes and leaves memory, yet the gang may have to take its UID from it.
	restored map[subject.ID][]*v1alpha1.RunRecord
}

type impliedGang struct {
	pods     int
	newest   *v1.Pod
	identity workload.Identity
}

func newWorkloads(h *Handlers) *workloads {
	w := &workloads{
		handlers: h, objects: map[workloadKey]*unstructured.Unstructured{}, gangs: map[workloadKey]map[workload.Ref]*impliedGang{},
		byPod: map[types.UID]workload.Ref{}, watched: sets.New[string](), restored: map[subject.ID][]*v1alpha1.RunRecord{},
	}
	w.starts = loop.New("workload watches", w.watch)
	return w
}

// start reads the workloads of the kinds that are installed.
func (w *workloads) start(ctx context.Context) {
	for kind := range workload.Resources {
		if w.watch(ctx, kind) != nil {
			w.starts.Add(kind)
		}
	}
	w.starts.Start(ctx, 1)
}

// watch starts the informer of a kind, if it is installed. If not, it looks again while it has gangs.
func (w *workloads) watch(ctx context.Context, kind string) error {
	resource := workload.Resources[kind]
	w.mu.Lock()
	done := w.watched.Has(kind)
	needed := slices.ContainsFunc(slices.Collect(maps.Keys(w.gangs)), func(key workloadKey) bool { return key.kind == kind })
	w.mu.Unlock()
	if done {
		return nil
	}
	if listable, err := w.handlers.listable(ctx, resource); !listable {
		if needed {
			w.starts.AddAfter(kind, crdRecheck)
		}
		return err
	}
	informer := w.handlers.Client.NewDynamicInformer(resource)
	utilruntime.Must(informer.SetTransform(func(obj any) (any, error) {
		if object, ok := obj.(*unstructured.Unstructured); ok {
			object.SetManagedFields(nil)
			if name, found, _ := unstructured.NestedString(object.Object, "spec", "template", "spec", "schedulerName"); found {
				return obj, unstructured.SetNestedStringMap(object.Object, map[string]string{"schedulerName": name}, "spec", "template", "spec")
			}
		}
		return obj, nil
	}))
	w.mu.Lock()
	w.watched.Insert(kind)
	w.mu.Unlock()
	return client.Run(ctx, informer,
		func(object *unstructured.Unstructured) {
			w.handlers.warnOfKeys(object, workload.UnknownKeys(object))
			if kind == workload.KindJobSet {
				w.handlers.warnOfFailurePolicy(object, workload.JobSetFailurePolicyWarning(object, w.handlers.isOurMember))
			}
			w.set(workloadKey{kind, object.GetNamespace(), object.GetName()}, object)
		},
		func(object *unstructured.Unstructured) {
			w.set(workloadKey{kind, object.GetNamespace(), object.GetName()}, nil)
		})
}

func (w *workloads) set(key workloadKey, object *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if key.kind == workload.KindJob {
		w.setJob(w.objects[key], object)
	}
	w.objects[key] = object
	if object == nil {
		delete(w.objects, key)
	}
	for ref := range w.gangs[key] {
		w.imply(key, ref)
	}
}

// setJob reports a Job's deadline, and tells the gang of its pods, if they have one, how many it still needs. Either
// version may be nil.
func (w *workloads) setJob(old, object *unstructured.Unstructured) {
	read := func(object *unstructured.Unstructured) (event admission.JobChanged, deadline int64) {
		if object == nil {
			return event, 0
		}
		job, pod, err := workload.ReadJob(object)
		if key, member := subject.GangOf(pod); member && err == nil {
			event = admission.JobChanged{Gang: key, UID: object.GetUID(), Job: &job}
		}
		if err == nil && w.handlers.isOurMember(pod) {
			w.handlers.warnOfFailurePolicy(object, job.FailurePolicyWarning())
			// Under a PodGroup, only this shows that the JobSet's CRD has come.
			if job.OwnerKind == workload.KindJobSet && !w.watched.Has(workload.KindJobSet) {
				w.starts.Add(workload.KindJobSet)
			}
		}
		return event, job.Deadline
	}
	before, oldDeadline := read(old)
	now, deadline := read(object)
	// A Job that was created again can come as an update.
	if oldDeadline != 0 && object != nil && object.GetUID() != old.GetUID() {
		oldDeadline = 0
		w.handlers.admitter.Step(admission.JobDeadlineChanged{UID: old.GetUID()})
	}
	if deadline != oldDeadline {
		w.handlers.admitter.Step(admission.JobDeadlineChanged{UID: cmp.Or(object, old).GetUID(), Deadline: deadline})
	}
	if before.Job != nil && before.Gang != now.Gang {
		w.handlers.admitter.Step(admission.JobChanged{Gang: before.Gang, UID: before.UID})
	}
	if now.Job != nil {
		w.handlers.admitter.Step(now)
	}
}

// restore takes a record of an earlier process.
func (w *workloads) restore(record *v1alpha1.RunRecord) {
	if workload.TakesUIDFromRecords(record.Spec.Subject.Kind) && record.Status.Phase != v1alpha1.PhaseFinished {
		named := subject.Of(record).WithoutUID()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.restored[named] = append(w.restored[named], record)
	}
}

// track notes which gang without a PodGroup a pod is in, if any.
func (w *workloads) track(pod *v1.Pod, inNone bool) {
	ref, implied := workload.Of(pod)
	if key, _ := subject.GangOf(pod); inNone || key.Name != workload.GangName(ref.Kind, ref.Name) {
		implied = false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	old, known := w.byPod[pod.UID]
	if known && (!implied || old != ref) {
		key := workloadKey{old.Kind, pod.Namespace, old.Object}
		delete(w.byPod, pod.UID)
		w.gangs[key][old].pods--
		w.imply(key, old)
	}
	if !implied || known && old == ref && ref.Kind != workload.KindPod {
		return
	}
	key := workloadKey{ref.Kind, pod.Namespace, ref.Object}
	if w.gangs[key] == nil {
		w.gangs[key] = map[workload.Ref]*impliedGang{}
	}
	if w.gangs[key][ref] == nil {
		w.gangs[key][ref] = &impliedGang{newest: pod}
	}
	g := w.gangs[key][ref]
	if _, counted := w.byPod[pod.UID]; !counted {
		w.byPod[pod.UID] = ref
		g.pods++
	}
	if !pod.CreationTimestamp.Before(&g.newest.CreationTimestamp) && !podstate.Finished(pod) && pod.DeletionTimestamp == nil {
		g.newest = pod
	}
	w.imply(key, ref)
	if ref.Kind != workload.KindPod && !w.watched.Has(ref.Kind) {
		w.starts.Add(ref.Kind)
	}
}

// imply brings a gang's spec in line with its workload. The gang lasts while it has pods or a workload.
func (w *workloads) imply(key workloadKey, ref workload.Ref) {
	g, object := w.gangs[key][ref], w.objects[key]
	name := podgroup.Key{Namespace: key.namespace, Name: workload.GangName(ref.Kind, ref.Name)}
	gang, known := workload.Read(ref, g.newest, object)
	if g.pods == 0 && object == nil {
		delete(w.gangs[key], ref)
		if len(w.gangs[key]) == 0 {
			delete(w.gangs, key)
		}
		known = false
	}
	if !known {
		w.handlers.admitter.Step(admission.GangChanged{Key: name})
		return
	}
	spec := podgroup.Spec{Subject: v1alpha1.Subject{Kind: ref.Kind, Name: ref.Name}, MinMember: gang.Size, Problem: gang.Problem, Ready: w.handlers.Ready}
	named := subject.ID{Namespace: key.namespace, Subject: spec.Subject}
	spec.Subject.UID = g.identity.UID(ref.Kind, gang.UID, object, func() []*v1alpha1.RunRecord {
		return append(w.handlers.Records.Namesakes(named), w.restored[named]...)
	})
	delete(w.restored, named)
	if object != nil {
		spec.Created, spec.Annotations = object.GetCreationTimestamp().Time, annotation.OfGang(object.GetAnnotations())
		if err := readReadyPolicy(object.GetAnnotations(), &spec.Ready); err != nil {
			spec.Problem = err.Error()
		}
	}
	spec.Version = fmt.Sprint(gang, spec.Ready, spec.Annotations, spec.Problem)
	w.handlers.admitter.Step(admission.GangChanged{Key: name, Spec: &spec})
}
