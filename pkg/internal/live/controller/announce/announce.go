// Package announce writes the Events that happen once. client-go's recorder, made for those that repeat, would start
// a request for each at once, in the way of the bindings, and remember each for minutes.
package announce

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

const (
	// mostQueued bounds the memory that an API server which takes no Events can cost.
	mostQueued = 100_000
	// retryFor is how long an Event is tried.
	retryFor = 2 * time.Minute
)

// Writer queues Events, and writes them when it has started.
type Writer struct {
	kube eventsclient.EventsGetter
	host string
	loop *loop.Loop[*eventsv1.Event]
}

// NewWriter returns a Writer.
func NewWriter(c *client.Client) *Writer {
	host, _ := os.Hostname() // it only adds to a name
	w := &Writer{kube: c.Events, host: host}
	w.loop = loop.New("events", w.write).After(c.Bindings)
	return w
}

// Start begins to write.
func (w *Writer) Start(ctx context.Context) { w.loop.Start(ctx, 8) }

// Event is what happened to an object.
type Event struct {
	Regarding    runtime.Object
	Type, Action string
	reason.Wait
}

// Recorder announces Events in the name of one scheduler.
type Recorder func(Event)

// Warn announces a warning.
func (r Recorder) Warn(regarding runtime.Object, action string, cause reason.Wait) {
	r(Event{Regarding: regarding, Type: v1.EventTypeWarning, Action: action, Wait: cause})
}

// Notify tells of what happened to a gang on its PodGroup, if it has one, and on the controllers of its pods.
func (r Recorder) Notify(action string, notices ...podgroup.Notice) {
	for _, n := range notices {
		event := Event{Type: v1.EventTypeWarning, Action: action, Wait: n.Wait}
		if n.Reason == v1alpha1.ReasonReactivated {
			event.Type = v1.EventTypeNormal
		}
		if n.Subject.Kind == v1alpha1.KindPodGroup {
			event.Regarding = client.Reference(client.PodGroups, n.ID)
			r(event)
		}
		for _, owner := range n.Owners {
			event.Regarding = &v1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: n.Namespace, Name: owner.Name, UID: owner.UID}
			r(event)
		}
	}
}

// Recorder returns the Recorder of a profile.
func (w *Writer) Recorder(profile string) Recorder {
	return func(e Event) {
		regarding, err := reference.GetReference(scheme.Scheme, e.Regarding)
		if err != nil || w.loop.Len() >= mostQueued {
			klog.V(2).InfoS("Dropping an Event", "reason", e.Reason, "queued", w.loop.Len(), "err", err)
			return
		}
		now := metav1.NowMicro()
		event := &eventsv1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: regarding.Namespace, Name: recordutil.GenerateEventName(regarding.Name, now.UnixNano())},
			EventTime:  now, ReportingController: profile, ReportingInstance: profile + "-" + w.host,
			Regarding: *regarding, Type: e.Type, Action: e.Action, Reason: e.Reason, Note: reason.Clip(e.Message),
		}
		w.loop.Add(event)
	}
}

// write tries again only what a later try can mend.
func (w *Writer) write(ctx context.Context, event *eventsv1.Event) error {
	_, err := w.kube.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	final := answered && refusal.Status().Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err)
	if !final && time.Since(event.EventTime.Time) < retryFor {
		return loop.ErrBusy
	}
	if !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		klog.FromContext(ctx).Error(err, "Dropping an Event", "reason", event.Reason, "regarding", klog.KRef(event.Namespace, event.Regarding.Name))
	}
	return nil
}
