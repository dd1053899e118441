package announce

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Scheduled is a recorder for kube-scheduler that announces its Scheduled Events, and passes the others, which can
// repeat, to the stock one.
type Scheduled struct {
	Stock events.EventRecorderLogger
	Once  Recorder
}

var _ events.EventRecorderLogger = Scheduled{}

// Eventf implements events.EventRecorder.
func (s Scheduled) Eventf(regarding, related runtime.Object, eventType, cause, action, note string, args ...any) {
	if cause != "Scheduled" {
		s.Stock.Eventf(regarding, related, eventType, cause, action, note, args...)
		return
	}
	s.Once(Event{Regarding: regarding, Type: eventType, Action: action, Wait: reason.Waitf(cause, note, args...)})
}

// WithLogger implements events.EventRecorderLogger.
func (s Scheduled) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return Scheduled{Stock: s.Stock.WithLogger(logger), Once: s.Once}
}
