package backoff

import (
	"math"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestDelayDoublesUpToTheMaximumAtAnyCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := rapid.Int64Range(0, math.MaxInt64).Draw(t, "base")
		limit := rapid.Int64Range(0, math.MaxInt64).Draw(t, "max")
		n := rapid.Int32Range(1, math.MaxInt32).Draw(t, "n")
		want := new(big.Int).Lsh(big.NewInt(base), uint(min(n-1, 70)))
		if want.Cmp(big.NewInt(limit)) > 0 {
			want = big.NewInt(limit)
		}
		if got := (Exponential{time.Duration(base), time.Duration(limit)}).Delay(n); int64(got) != want.Int64() {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestJitterAddsLessThanOnePercentAndNeverOverflows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delay := time.Duration(rapid.Int64Range(1, math.MaxInt64).Draw(t, "delay"))
		if extra := Jitter(delay, rapid.String().Draw(t, "seed")) - delay; extra < 0 || float64(extra) >= float64(delay)/100 || delay+extra < 0 {
			t.Fatalf("added %d", extra)
		}
	})
}
