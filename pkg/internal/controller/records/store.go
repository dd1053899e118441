package records

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/desk"
)

// Store holds the newest version of each record, from the watch or from a write. Its lock is a leaf, and the records
// in it must not be changed. The zero value is empty and ready.
type Store struct {
	mu     sync.Mutex
	latest map[desk.Ref]*v1alpha1.RunRecord
}

func refOf(record *v1alpha1.RunRecord) desk.Ref {
	return desk.Ref{Namespace: record.Namespace, Subject: record.Spec.Subject}
}

// Get returns a subject's record, or nil.
func (s *Store) Get(ref desk.Ref) *v1alpha1.RunRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest[ref]
}

// All lists the records.
func (s *Store) All() []*v1alpha1.RunRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.latest))
}

// remember reports whether the record is news. A copy that a user made under another name is not ours.
func (s *Store) remember(record *v1alpha1.RunRecord) bool {
	if record.Name != Name(record.Spec.Subject) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.latest[refOf(record)]; known != nil {
		if order, err := resourceversion.CompareResourceVersion(record.ResourceVersion, known.ResourceVersion); err == nil && order <= 0 {
			return false
		}
	}
	if s.latest == nil {
		s.latest = map[desk.Ref]*v1alpha1.RunRecord{}
	}
	s.latest[refOf(record)] = record
	return true
}

func (s *Store) forget(record *v1alpha1.RunRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.latest[refOf(record)]; known != nil && known.UID == record.UID {
		delete(s.latest, refOf(record))
	}
}
