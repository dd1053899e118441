// Package cancel carries out the concurrency policies' stored decisions, on each run by its UID.
package cancel

import (
	"context"
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/announce"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/live/metrics"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Canceller tries until each run is stopping or the patch is refused.
type Canceller struct {
	client   *client.Client
	admitter *admitter.Admitter
	recorder announce.Recorder
	engines  map[string]engine.Canceller
	loop     *loop.Loop[subject.ID]
}

// NewCanceller returns a Canceller.
func NewCanceller(c *client.Client, a *admitter.Admitter, recorder announce.Recorder, engines []engine.Adapter) *Canceller {
	k := &Canceller{client: c, admitter: a, recorder: recorder, engines: map[string]engine.Canceller{}}
	for _, adapter := range engines {
		if canceller, ok := adapter.(engine.Canceller); ok && k.engines[adapter.Kind()] == nil {
			k.engines[adapter.Kind()] = canceller
		}
	}
	k.loop = loop.New("cancellations", k.sync)
	return k
}

// Start begins to cancel.
func (k *Canceller) Start(ctx context.Context) { k.loop.Start(ctx, 4) }

// Cancel has a run cancelled, if the decision still stands.
func (k *Canceller) Cancel(id subject.ID) { k.loop.Add(id) }

func (k *Canceller) sync(ctx context.Context, id subject.ID) error {
	decision, adapter := k.admitter.Cancellation(id), k.engines[id.Subject.Kind]
	if decision == nil {
		return nil
	}
	if adapter == nil {
		k.admitter.Step(admission.CancelRefused{Run: id, Cause: pipeline.NoCanceller})
		return nil
	}
	if due, err := k.isDue(ctx, adapter, id); !due {
		return err
	}
	err := k.patch(ctx, adapter, id, decision.Graceful)
	if err == nil {
		metrics.RunCancelled(decision.Reason)
		k.recorder(announce.Event{
			Regarding: client.Reference(adapter.Resource(), id), Type: v1.EventTypeNormal, Action: "Cancelling",
			Wait: reason.Wait{Reason: decision.Reason, Message: decision.Message},
		})
	}
	if !client.Refused(err) {
		return client.IgnoreNotFound(err)
	}
	// Another UID is refused too, and so is the patch of a run that has just ended.
	if due, err := k.isDue(ctx, adapter, id); !due {
		return err
	}
	cause := "the API server refused to cancel it: " + err.Error()
	if allowed, askErr := k.client.May(ctx, "patch", adapter.Resource(), id.Namespace); askErr == nil && !allowed {
		cause = pipeline.NoRight(adapter.Resource().Resource)
	}
	k.admitter.Step(admission.CancelRefused{Run: id, Cause: cause})
	return nil
}

// isDue is false for a run that is gone or has ended, and for one that is cancelled already, perhaps in another way.
func (k *Canceller) isDue(ctx context.Context, adapter engine.Canceller, id subject.ID) (bool, error) {
	object, err := k.client.Get(ctx, adapter.Resource(), id.Namespace, id.Subject.Name)
	if object == nil || object.GetUID() != id.Subject.UID {
		return apierrors.IsForbidden(err), err
	}
	run := adapter.Run(object)
	return !run.Ended && !run.Stopping, nil
}

// patch carries the UID, which cannot change, so that it fails on another run of the same name.
func (k *Canceller) patch(ctx context.Context, adapter engine.Canceller, id subject.ID, graceful bool) error {
	var patch unstructured.Unstructured
	patch.SetUID(id.Subject.UID)
	field, value := adapter.Cancel(graceful)
	if err := unstructured.SetNestedField(patch.Object, value, field...); err != nil {
		return err
	}
	body, err := json.Marshal(patch.Object)
	if err == nil {
		_, err = k.client.Dynamic.Resource(adapter.Resource()).Namespace(id.Namespace).Patch(ctx, id.Subject.Name, types.MergePatchType, body, metav1.PatchOptions{})
	}
	return err
}
