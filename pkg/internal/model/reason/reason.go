// Package reason is how Muster says what something waits for: a word, a sentence, and the facts in it.
package reason

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// maxMessage is the most that an Event or a RunRecord takes.
const maxMessage = 1024

// Wait is a cause of waiting. The zero value means that nothing is waited for.
type Wait struct {
	Reason, Message string
	Facts
}

// Says reports whether a pod's condition, which has no facts, already tells of the wait.
func (w Wait) Says(other Wait) bool { return w.Reason == other.Reason && w.Message == other.Message }

// Prefixf puts more text before the message.
func (w Wait) Prefixf(format string, args ...any) Wait {
	w.Message = Clip(fmt.Sprintf(format, args...) + w.Message)
	return w
}

// Waitf formats a cause.
func Waitf(reason, format string, args ...any) Wait {
	return Wait{Reason: reason, Message: Clip(fmt.Sprintf(format, args...))}
}

// Clip shortens a message to what the API server takes.
func Clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-3], "") + "..."
}

// Report sets the phase and cause of a record that has not finished, or has been reopened.
func Report(status *v1alpha1.RunRecordStatus, phase v1alpha1.Phase, wait Wait) {
	status.Phase, status.Reason, status.Message = phase, wait.Reason, wait.Message
	status.WaitingFor = wait.fields()
	meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionFinished)
}

// Finish marks a record as finished. The time of an earlier finish stays.
func Finish(status *v1alpha1.RunRecordStatus, reason, message string, now time.Time) {
	status.Phase, status.Reason, status.Message = v1alpha1.PhaseFinished, reason, message
	status.WaitingFor = nil
	SetCondition(status, v1alpha1.ConditionFinished, true, Wait{Reason: reason, Message: message}, now)
}

// SetCondition sets a record's condition. Its time changes only with its truth.
func SetCondition(status *v1alpha1.RunRecordStatus, kind string, truth bool, cause Wait, at time.Time) {
	value := metav1.ConditionFalse
	if truth {
		value = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: kind, Status: value, Reason: cause.Reason, Message: cause.Message,
		LastTransitionTime: metav1.NewTime(at.Truncate(time.Second)),
	})
}
