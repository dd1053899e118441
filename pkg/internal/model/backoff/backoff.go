// Package backoff holds the formulas for how long a gang waits after it fails.
package backoff

import (
	"hash/crc32"
	"math"
	"time"
)

// Exponential doubles from Base up to Max.
type Exponential struct {
	Base, Max time.Duration
}

// Delay is the wait after the nth failure: min(Base x 2^(n-1), Max), and 0 before the first. No n overflows it.
func (e Exponential) Delay(n int32) time.Duration {
	if n < 1 || e.Base <= 0 {
		return 0
	}
	if e.Base > e.Max>>(n-1) {
		return e.Max
	}
	return e.Base << (n - 1)
}

// Jitter adds less than 1% to a delay, so that gangs evicted together do not return together. The same seed gives
// the same result.
func Jitter(delay time.Duration, seed string) time.Duration {
	const steps = 1024
	extra := delay / 100 / steps * time.Duration(crc32.ChecksumIEEE([]byte(seed))%steps)
	return delay + min(extra, math.MaxInt64-delay)
}
