package plan

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Order is a place in the scheduling queue. It is a value: a pod keeps the one it entered the queue with.
type Order struct {
	Share
	Priority int32
	// Promotion is 0 unless an administrator has put it ahead.
	Promotion int64
	// Timestamp is in Unix microseconds, the precision that is stored.
	Timestamp int64
	// Gang is empty for a plain pod.
	Gang types.NamespacedName
	// Unplanned puts a member behind those that its gang's plan has nodes for, which it would otherwise take.
	Unplanned bool
}

// Share is where a gang or a pod stands with its namespace's quota. Without one it is the zero value.
type Share struct {
	// WithinMin is true if the namespace stays within its min with it. Any other borrows.
	WithinMin bool
	// Borrowed is the namespace's largest use above its min, as a fraction of the cluster.
	Borrowed float64
}

// IsComplete is false for the order of a plain pod that has at most a Share. The queue knows the rest.
func (a Order) IsComplete() bool { return a != Order{Share: a.Share} }

// Compare is negative when a goes first: within min, by priority, promotion, least borrowing, timestamp and key. A gang
// goes before a plain pod of its timestamp.
func (a Order) Compare(b Order) int {
	switch {
	case a.WithinMin && !b.WithinMin:
		return -1
	case b.WithinMin && !a.WithinMin:
		return 1
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.Promotion != b.Promotion:
		return cmp.Compare(b.Promotion, a.Promotion)
	case a.Borrowed != b.Borrowed:
		return cmp.Compare(a.Borrowed, b.Borrowed)
	case a.Timestamp != b.Timestamp:
		return cmp.Compare(a.Timestamp, b.Timestamp)
	case a.Gang.Name == "" || b.Gang.Name == "":
		return cmp.Compare(b.Gang.Name, a.Gang.Name)
	default:
		return cmp.Or(cmp.Compare(a.Gang.Namespace, b.Gang.Namespace), cmp.Compare(a.Gang.Name, b.Gang.Name))
	}
}

// SortKey is a pod's place in the scheduling queue.
type SortKey struct {
	Order
	// Weight puts a gang's hardest members first, and Arrival keeps plain pods of one second in order.
	Weight  float64
	Arrival int64
	Name    string
}

// MemberKey is the place of a member whose gang has the given order.
func MemberKey(pod *v1.Pod, order Order) SortKey {
	return SortKey{Order: order, Weight: capacity.Requests(pod).Weight(), Name: pod.Name}
}

// Compare is negative when a goes first.
func (a SortKey) Compare(b SortKey) int {
	if c := a.Order.Compare(b.Order); c != 0 {
		return c
	}
	switch {
	case a.Unplanned && !b.Unplanned:
		return 1
	case b.Unplanned && !a.Unplanned:
		return -1
	}
	return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.Name, b.Name))
}
