package quota

import (
	"math"
	"math/bits"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// sums add amounts up in 128 bits, so that taking a huge one away again leaves the rest exact.
type sums map[v1.ResourceName]sum

type sum struct{ high, low uint64 }

// add adds amounts, or with a negative sign takes them away.
func (s sums) add(amounts capacity.Resources, sign int) {
	for name, amount := range amounts {
		var carry uint64
		total := s[name]
		if sign > 0 {
			total.low, carry = bits.Add64(total.low, uint64(amount), 0)
			total.high += carry
		} else {
			total.low, carry = bits.Sub64(total.low, uint64(amount), 0)
			total.high -= carry
		}
		if s[name] = total; total == (sum{}) {
			delete(s, name)
		}
	}
}

// of is a sum, or the largest int64 if it is larger.
func (s sums) of(name v1.ResourceName) int64 {
	if s[name].high > 0 {
		return math.MaxInt64
	}
	return int64(min(s[name].low, math.MaxInt64))
}

// plus adds two amounts, of which neither is negative. A sum too large for an int64 stays at the largest.
func plus(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
