package waitlist

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// oneTeam is a Cluster whose gangs have the same Share.
type oneTeam struct {
	Cluster
	share plan.Share
}

func (c oneTeam) Place(order plan.Order) plan.Order {
	order.Share = c.share
	return order
}

func TestNobodyWaitsForAHeadThatTookAnothersPlaceAndLeft(t *testing.T) {
	l, now := New(), time.Unix(1000, 0)
	var arrivals int64
	add := func(name, class string) types.NamespacedName {
		arrivals++
		key := types.NamespacedName{Name: name}
		l.Refuse(Gang{Order: plan.Order{Gang: key, Timestamp: arrivals}, Ready: true}, Class{Request: class}, Refusal{Shortfall: capacity.Unproven{}}, nil, now)
		return key
	}
	ahead, first, second := add("ahead", "small"), add("first", "large"), add("second", "large")
	l.ReopenAll()
	l.Wake(oneTeam{share: plan.Share{Borrowed: 0.5}}, now)
	// While the large class sleeps, it loses its first gang, and its team borrows less.
	l.release(first)
	l.release(ahead)
	l.Wake(oneTeam{}, now)
	if _, head := l.Place(second); !head {
		t.Fatal("the second gang was not woken")
	}
	if l.release(second); l.Size() != 0 {
		t.Errorf("with no gang left, it waits for %+v", l.woken)
	}
}
