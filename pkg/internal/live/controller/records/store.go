package records

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Store holds the newest version of each record, from the watch or from a write. Its lock is a leaf, and the records
// in it must not be changed. The zero value is empty and ready.
type Store struct {
	mu     sync.Mutex
	latest map[subject.ID]*v1alpha1.RunRecord
	// byName holds the subjects that have had each name.
	byName map[subject.ID]sets.Set[subject.ID]
}

func withoutUID(id subject.ID) subject.ID {
	id.Subject.UID = ""
	return id
}

// Namesakes lists the records of the other subjects that have had a subject's kind and name.
func (s *Store) Namesakes(id subject.ID) []*v1alpha1.RunRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []*v1alpha1.RunRecord
	for other := range s.byName[withoutUID(id)] {
		if other != id {
			found = append(found, s.latest[other])
		}
	}
	return found
}

// Get returns a subject's record, or nil.
func (s *Store) Get(id subject.ID) *v1alpha1.RunRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest[id]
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
	id := subject.Of(record)
	if known := s.latest[id]; known != nil {
		if order, err := resourceversion.CompareResourceVersion(record.ResourceVersion, known.ResourceVersion); err == nil && order <= 0 {
			return false
		}
	}
	if s.latest == nil {
		s.latest, s.byName = map[subject.ID]*v1alpha1.RunRecord{}, map[subject.ID]sets.Set[subject.ID]{}
	}
	s.latest[id] = record
	if s.byName[withoutUID(id)] == nil {
		s.byName[withoutUID(id)] = sets.New[subject.ID]()
	}
	s.byName[withoutUID(id)].Insert(id)
	return true
}

func (s *Store) forget(record *v1alpha1.RunRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := subject.Of(record)
	if known := s.latest[id]; known == nil || known.UID != record.UID {
		return
	}
	delete(s.latest, id)
	if len(s.byName[withoutUID(id)].Delete(id)) == 0 {
		delete(s.byName, withoutUID(id))
	}
}
