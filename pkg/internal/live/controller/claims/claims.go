// Package claims writes the claims that an attempt waits for, and undoes an allocation that no member came to use.
package claims

import (
	"context"
	"errors"
	"maps"
	"sync"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// Writer works for one gang at a time, from what the Admitter says of it then.
type Writer struct {
	kube      kubernetes.Interface
	admitter  *admitter.Admitter
	informers informers.SharedInformerFactory
	// dra is nil if the scheduler does without.
	dra fwk.SharedDRAManager
	// deallocated is told of each allocation that was signalled and then not stored.
	deallocated func(*resourceapi.ResourceClaim)
	loop        *loop.Loop[podgroup.Key]

	mu    sync.Mutex
	gangs map[podgroup.Key]*work
}

// work is what is under way for a gang.
type work struct {
	// signalled holds the ResourceClaims whose devices count as allocated in this process only, and marked the names of
	// those that may carry the gang's mark.
	signalled map[types.UID]*resourceapi.ResourceClaim
	marked    sets.Set[string]
	// volumes holds the PersistentVolumeClaims that are awaited, each with the version that asked for its volume, if any.
	volumes map[types.UID]string
}

// failure is an error that no retry mends, so that the attempt is rolled back.
type failure string

func (f failure) Error() string { return string(f) }

// NewWriter returns a Writer that shares the scheduler's caches.
func NewWriter(kube kubernetes.Interface, a *admitter.Admitter, scheduler fwk.Handle, deallocated func(*resourceapi.ResourceClaim)) *Writer {
	w := &Writer{kube: kube, admitter: a, informers: scheduler.SharedInformerFactory(), dra: scheduler.SharedDRAManager(), deallocated: deallocated, gangs: map[podgroup.Key]*work{}}
	w.loop = loop.New("claims", w.sync)
	return w
}

// Start begins to write, and takes up the claims that an earlier process has marked.
func (w *Writer) Start(ctx context.Context) (err error) {
	w.loop.Start(ctx, 8)
	watch := func(informer cache.SharedIndexInformer, handler cache.ResourceEventHandler) {
		_, failed := informer.AddEventHandler(handler)
		err = errors.Join(err, failed)
	}
	watch(w.informers.Core().V1().PersistentVolumeClaims().Informer(), onChange(func(c *v1.PersistentVolumeClaim) { w.volumeChanged(c.UID) }))
	watch(w.informers.Core().V1().PersistentVolumes().Informer(), onChange(func(volume *v1.PersistentVolume) {
		if volume.Spec.ClaimRef != nil {
			w.volumeChanged(volume.Spec.ClaimRef.UID)
		}
	}))
	if w.dra != nil {
		watch(w.informers.Resource().V1().ResourceClaims().Informer(), onChange(func(c *resourceapi.ResourceClaim) {
			if gang, marked := claim.AllocatedFor(c); marked {
				w.edit(gang, func(work *work) { work.marked.Insert(c.Name) })
				w.loop.Add(gang)
			}
		}))
	}
	return err
}

// onChange passes on the latest version of each object that changes or goes.
func onChange[T *v1.PersistentVolumeClaim | *v1.PersistentVolume | *resourceapi.ResourceClaim](changed func(T)) cache.ResourceEventHandler {
	pass := func(obj any) {
		if object, ok := obj.(T); ok {
			changed(object)
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: pass, DeleteFunc: pass, UpdateFunc: func(_, obj any) { pass(obj) }}
}

func (w *Writer) volumeChanged(uid types.UID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for gang, work := range w.gangs {
		if _, awaited := work.volumes[uid]; awaited {
			w.loop.Add(gang)
		}
	}
}

// edit changes a gang's work, and forgets it once there is none.
func (w *Writer) edit(gang podgroup.Key, change func(*work)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gangs[gang] == nil {
		w.gangs[gang] = &work{signalled: map[types.UID]*resourceapi.ResourceClaim{}, marked: sets.New[string](), volumes: map[types.UID]string{}}
	}
	work := w.gangs[gang]
	if change(work); len(work.signalled)+len(work.marked)+len(work.volumes) == 0 {
		delete(w.gangs, gang)
	}
}

// Begin takes the claims of a new attempt, in its scheduling cycle.
func (w *Writer) Begin(attempt admission.ClaimWrites) {
	w.edit(attempt.Gang, func(work *work) {
		for _, write := range attempt.Writes {
			if write.Devices == nil {
				work.volumes[write.UID()] = ""
				continue
			}
			// The attempt is one sharer itself. It fails only for a claim that is gone, which the write finds out too.
			utilruntime.HandleError(signal(w.dra.ResourceClaims(), write.Devices, 1+maxConsumers))
			work.signalled[write.UID()] = write.Devices
			work.marked.Insert(write.Devices.Name)
		}
	})
	w.loop.Add(attempt.Gang)
}

// GangChanged has the claims of a gang looked at, if it has any under way.
func (w *Writer) GangChanged(gang podgroup.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.gangs[gang] != nil {
		w.loop.Add(gang)
	}
}

func (w *Writer) sync(ctx context.Context, gang podgroup.Key) (err error) {
	// The copy comes first, so that it holds nothing of an attempt that is newer than the Admitter's answer.
	var known work
	w.edit(gang, func(work *work) {
		known.signalled, known.marked, known.volumes = maps.Clone(work.signalled), work.marked.Clone(), maps.Clone(work.volumes)
	})
	claims, settled := w.admitter.Claims(gang), sets.New[types.UID]()
	for _, write := range claims.Unsettled {
		done, failed := w.write(ctx, gang, write, &known)
		if _, final := errors.AsType[failure](failed); final || client.Refused(failed) || apierrors.IsNotFound(failed) {
			w.admitter.Step(admission.ClaimFailed{Gang: gang, UID: write.UID(), Cause: failed.Error()})
			return nil
		}
		if err = errors.Join(err, failed); done {
			settled.Insert(write.UID())
		} else {
			delete(known.signalled, write.UID())
			delete(known.volumes, write.UID())
		}
	}
	w.finish(gang, &known, settled)
	if len(settled) > 0 {
		w.admitter.Step(admission.ClaimsSettled{Gang: gang, UIDs: settled})
	}
	if claims.InUse {
		return err
	}
	for name := range known.marked {
		err = errors.Join(err, w.unmark(ctx, gang, name, claims.Started))
	}
	return err
}

// write reports whether the claim is settled.
func (w *Writer) write(ctx context.Context, gang podgroup.Key, write claim.Write, known *work) (bool, error) {
	if write.Devices != nil {
		err := w.allocate(ctx, gang, write.Devices)
		return err == nil, err
	}
	return w.bind(ctx, gang, write, known.volumes[write.UID()])
}

// finish forgets the claims that are settled, or that no attempt waits for any more.
func (w *Writer) finish(gang podgroup.Key, over *work, settled sets.Set[types.UID]) {
	for uid := range over.signalled {
		w.dra.ResourceClaims().MaybeRemoveClaimPendingAllocation(uid, true)
	}
	w.edit(gang, func(work *work) {
		maps.DeleteFunc(work.signalled, func(uid types.UID, c *resourceapi.ResourceClaim) bool { return over.signalled[uid] == c })
		maps.DeleteFunc(work.volumes, func(uid types.UID, version string) bool {
			last, found := over.volumes[uid]
			return found && last == version
		})
	})
	for uid, c := range over.signalled {
		if !settled.Has(uid) {
			w.deallocated(c)
		}
	}
}
