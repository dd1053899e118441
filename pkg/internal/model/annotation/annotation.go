// Package annotation reads the values under muster.dev/. Stray spaces are ignored; a value that cannot be read is an
// error that names the key and the value.
package annotation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Value is an annotation's value. Set is false when it is absent or unreadable.
type Value[T comparable] struct {
	V   T
	Set bool
}

// Read reads any kind of value. want says, for the error, what parse takes.
func Read[T comparable](annotations map[string]string, key, want string, parse func(string) (T, bool)) (Value[T], error) {
	text, present := annotations[key]
	if !present {
		return Value[T]{}, nil
	}
	value, ok := parse(strings.TrimSpace(text))
	if !ok {
		return Value[T]{}, fmt.Errorf("annotation %s is %.100q, and must be %s", key, text, want)
	}
	return Value[T]{V: value, Set: true}, nil
}

// Count reads a whole number that is not negative.
func Count(annotations map[string]string, key string) (Value[int32], error) {
	return Read(annotations, key, "a whole number from 0 to 2147483647", func(text string) (int32, bool) {
		n, err := strconv.ParseInt(text, 10, 32)
		return int32(n), err == nil && n >= 0
	})
}

// Flag reads true or false, in any case.
func Flag(annotations map[string]string, key string) (Value[bool], error) {
	return Read(annotations, key, `"true" or "false"`, func(text string) (bool, bool) {
		on := strings.EqualFold(text, "true")
		return on, on || strings.EqualFold(text, "false")
	})
}

// Name reads one line of text.
func Name(annotations map[string]string, key string) (Value[string], error) {
	const longest = 253
	return Read(annotations, key, "1 to 253 bytes of printable text", func(text string) (string, bool) {
		return text, text != "" && len(text) <= longest && utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
	})
}

// Duration reads a Go duration, such as 5m, of at most 100 years.
func Duration(annotations map[string]string, key string) (Value[time.Duration], error) {
	return Read(annotations, key, "a duration such as 90s or 5m", func(text string) (time.Duration, bool) {
		d, err := time.ParseDuration(text)
		return d, err == nil && d >= 0 && d <= 100*365*24*time.Hour
	})
}

// Or is the value if it is set, and else the fallback.
func (v Value[T]) Or(fallback T) T {
	if v.Set {
		return v.V
	}
	return fallback
}

// Policy reads a concurrency policy. Its case matters.
func Policy(annotations map[string]string, key string) (Value[v1alpha1.ConcurrencyPolicy], error) {
	return Read(annotations, key, "Queue, KeepLatest, CancelRunning or SkipNew", func(text string) (v1alpha1.ConcurrencyPolicy, bool) {
		policy := v1alpha1.ConcurrencyPolicy(text)
		return policy, slices.Contains([]v1alpha1.ConcurrencyPolicy{v1alpha1.PolicyQueue, v1alpha1.PolicyKeepLatest, v1alpha1.PolicyCancelRunning, v1alpha1.PolicySkipNew}, policy)
	})
}

// Expected reads expected-seconds.
func Expected(annotations map[string]string) (Value[time.Duration], error) {
	const year = 365 * 24 * 3600
	return Read(annotations, v1alpha1.AnnotationExpectedSeconds, "a whole number from 1 to 31536000", func(text string) (time.Duration, bool) {
		n, err := strconv.ParseInt(text, 10, 32)
		return time.Duration(n) * time.Second, err == nil && n >= 1 && n <= year
	})
}
