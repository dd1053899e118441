// Package alarm keeps the deadlines of a state machine, whose caller brings the time.
package alarm

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"slices"
	"time"
)

// Set holds at most one alarm per key. The zero value is empty and ready.
type Set[K comparable] struct {
	entries entries[K]
	byKey   map[K]*entry[K]
	// made counts the alarms ever set, so that those of one time ring in the order in which they were.
	made uint64
}

// Set makes the key's alarm ring at the given time. The zero time clears it.
func (s *Set[K]) Set(key K, at time.Time) {
	e, exists := s.byKey[key]
	switch {
	case exists && at.IsZero():
		heap.Remove(&s.entries, e.index)
		delete(s.byKey, key)
	case exists:
		e.at = at
		heap.Fix(&s.entries, e.index)
	case !at.IsZero():
		if s.byKey == nil {
			s.byKey = map[K]*entry[K]{}
		}
		s.made++
		s.byKey[key] = &entry[K]{key: key, at: at, serial: s.made}
		heap.Push(&s.entries, s.byKey[key])
	}
}

// Next is the time of the earliest alarm, or zero.
func (s *Set[K]) Next() time.Time {
	if len(s.entries) == 0 {
		return time.Time{}
	}
	return s.entries[0].at
}

// Due clears and returns the keys whose time has come, earliest first.
func (s *Set[K]) Due(now time.Time) []K {
	var due []K
	for len(s.entries) > 0 && !s.entries[0].at.After(now) {
		due = append(due, s.Pop())
	}
	return due
}

// Pop clears the earliest alarm, which must exist, and returns its key.
func (s *Set[K]) Pop() K {
	key := s.entries[0].key
	s.Set(key, time.Time{})
	return key
}

// At is the time of a key's alarm, or zero.
func (s *Set[K]) At(key K) time.Time {
	if e := s.byKey[key]; e != nil {
		return e.at
	}
	return time.Time{}
}

// Has reports whether a key has an alarm.
func (s *Set[K]) Has(key K) bool { return s.byKey[key] != nil }

// Keys yields those that have an alarm, in no order.
func (s *Set[K]) Keys() iter.Seq[K] { return maps.Keys(s.byKey) }

// Len counts the alarms.
func (s *Set[K]) Len() int { return len(s.byKey) }

// Earliest is the first of the times that are not zero, or zero.
func Earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// Latest is the last of some times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

type entry[K comparable] struct {
	key    K
	at     time.Time
	serial uint64
	index  int
}

type entries[K comparable] []*entry[K]

func (h entries[K]) Len() int { return len(h) }
func (h entries[K]) Less(i, j int) bool {
	return cmp.Or(h[i].at.Compare(h[j].at), cmp.Compare(h[i].serial, h[j].serial)) < 0
}
func (h entries[K]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *entries[K]) Push(x any) {
	e := x.(*entry[K])
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *entries[K]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
