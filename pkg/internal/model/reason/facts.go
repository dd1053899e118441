package reason

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// mostListed bounds each list of facts.
const mostListed = 16

// Facts are what a message names. They are comparable, so the lists are joined by spaces, which no name has.
type Facts struct {
	// Limit has an empty Kind if none is named.
	Limit                  v1alpha1.LimitReference
	Oversized              bool
	resources, reservedFor string
}

// Lacking is the facts of a wait for capacity.
func Lacking(resources []v1.ResourceName, reservedFor []string) Facts {
	return Facts{resources: join(resources), reservedFor: join(reservedFor)}
}

func join[T ~string](names []T) string {
	var joined strings.Builder
	for _, name := range names[:min(len(names), mostListed)] {
		joined.WriteString(string(name) + " ")
	}
	return joined.String()
}

func split[T ~string](joined string) (names []T) {
	for name := range strings.FieldsSeq(joined) {
		names = append(names, T(name))
	}
	return names
}

// Resources lists those that the nodes lack, the one that most lack first.
func (f Facts) Resources() []v1.ResourceName { return split[v1.ResourceName](f.resources) }

// ReservedFor lists the gangs whose reservations are in the way.
func (f Facts) ReservedFor() []string { return split[string](f.reservedFor) }

func (f Facts) fields() *v1alpha1.WaitingFor {
	if f == (Facts{}) {
		return nil
	}
	fields := &v1alpha1.WaitingFor{Oversized: f.Oversized, Resources: f.Resources(), ReservedFor: f.ReservedFor()}
	if f.Limit.Kind != "" {
		fields.Limit = &f.Limit
	}
	return fields
}

// Recorded is what a record says that its subject waits for. One from before status.waitingFor has only the sentence.
func Recorded(status *v1alpha1.RunRecordStatus) Wait {
	wait, fields := Wait{Reason: status.Reason, Message: status.Message}, status.WaitingFor
	if fields == nil {
		return wait.Parsed()
	}
	wait.Facts = Lacking(fields.Resources, fields.ReservedFor)
	wait.Limit, wait.Oversized = ptr.Deref(fields.Limit, v1alpha1.LimitReference{}), fields.Oversized
	return wait
}
