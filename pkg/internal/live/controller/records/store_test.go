package records

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

var gang = subject.ID{Namespace: "team", Subject: v1alpha1.Subject{Kind: v1alpha1.KindPodGroup, Name: "gang", UID: "1"}}

func runningAt(version string) *v1alpha1.RunRecord {
	record := newRecord(gang)
	record.ResourceVersion, record.CreationTimestamp.Time = version, time.Now().Add(-time.Hour)
	record.Status.Usage = &v1alpha1.Usage{Pods: 1, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{v1.ResourceCPU: {Amount: 2}}}
	return record
}

func finishedAt(version string) *v1alpha1.RunRecord {
	record := runningAt(version)
	reason.Finish(&record.Status, v1alpha1.ReasonSucceeded, "", time.Now())
	return record
}

func TestStoreKnowsWhatItMayHaveMissed(t *testing.T) {
	sweeping := func(s *Store) { s.replace(nil, "1", false) }
	finish := func(s *Store) {
		s.remember(finishedAt("5"))
		s.release(finishedAt("5"))
	}
	for name, c := range map[string]struct {
		story       []func(*Store)
		held, known bool
		// indexed is what the index has of the last day.
		indexed float64
	}{
		"nothing":                 {known: true},
		"nothing, during a sweep": {story: []func(*Store){sweeping}},
		"not found":               {story: []func(*Store){sweeping, func(s *Store) { s.notFound(gang) }}, known: true},
		"at rest":                 {story: []func(*Store){finish}, indexed: 2},
		"the watch is behind":     {story: []func(*Store){finish, func(s *Store) { s.remember(runningAt("4")); s.remember(finishedAt("5")) }}, indexed: 2},
		"the sweep is behind":     {story: []func(*Store){sweeping, finish, func(s *Store) { s.swept(runningAt("4"), true) }}, indexed: 2},
		"read again":              {story: []func(*Store){finish, func(s *Store) { s.recall(finishedAt("5")) }}, held: true, known: true},
		"edited":                  {story: []func(*Store){finish, func(s *Store) { s.remember(finishedAt("6")) }}, held: true, known: true},
		"edited during its sync":  {story: []func(*Store){func(s *Store) { s.remember(finishedAt("6")); s.release(finishedAt("5")) }}, held: true, known: true},
		"deleted":                 {story: []func(*Store){finish, func(s *Store) { s.forget(finishedAt("6")) }}, known: true},
		"an earlier one deleted":  {story: []func(*Store){finish, func(s *Store) { s.forget(finishedAt("3")) }}, indexed: 2},
		"deleted after its page":  {story: []func(*Store){sweeping, func(s *Store) { s.forget(finishedAt("6")); s.swept(finishedAt("5"), false) }}, known: true},
		"finished during a list": {story: []func(*Store){(*Store).beginList, finish, func(s *Store) {
			s.replace([]*v1alpha1.RunRecord{runningAt("4")}, "4", false)
			s.release(finishedAt("5"))
		}}, indexed: 2},
		"missing from a list": {story: []func(*Store){func(s *Store) { s.remember(runningAt("4")); s.replace(nil, "9", false) }}},
	} {
		var s Store
		for _, step := range c.story {
			step(&s)
		}
		record, known := s.Get(gang)
		s.endSweep()
		_, lastDay := s.Usage(time.Now())
		if indexed := usage.Tidy(lastDay[usage.Series{Namespace: "team", Resource: v1.ResourceCPU}].Amount); (record != nil) != c.held || known != c.known || indexed != c.indexed {
			t.Errorf("%s: held is %t, known is %t, and the index has %v core-hours", name, record != nil, known, indexed)
		}
	}
}
