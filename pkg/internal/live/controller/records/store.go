package records

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Store holds the newest version of each record that is in use, from the watch, a read or a write. Of one that is at
// rest it keeps only an entry in an index. Its lock is a leaf, and the records in it must not be changed. The zero value
// is empty and ready.
type Store struct {
	mu     sync.Mutex
	latest map[subject.ID]*v1alpha1.RunRecord
	// byName holds the subjects in latest that have had each name.
	byName map[subject.ID]sets.Set[subject.ID]
	index  index
	// absent holds the records that are known not to exist. It is nil unless the index is incomplete.
	absent sets.Set[types.NamespacedName]
	// listing is true while a list is under way, which may be older than the records in latest.
	listing bool
}

func keyOf(id subject.ID) types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: Name(id.Subject)}
}

// ours is false for a copy that a user made under another name.
func ours(record *v1alpha1.RunRecord) bool { return record.Name == Name(record.Spec.Subject) }

// newer is also true for versions that cannot be compared.
func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}

// Namesakes lists the records in memory of the other subjects that have had a subject's kind and name.
func (s *Store) Namesakes(id subject.ID) []*v1alpha1.RunRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []*v1alpha1.RunRecord
	for other := range s.byName[id.WithoutUID()] {
		if other != id {
			found = append(found, s.latest[other])
		}
	}
	return found
}

// Get returns a subject's record, or nil. known is false if it may have a finished one that is not in memory.
func (s *Store) Get(id subject.ID) (record *v1alpha1.RunRecord, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if record = s.latest[id]; record != nil || s.absent == nil && s.index.empty() {
		return record, true
	}
	key := keyOf(id)
	_, indexed := s.index.version(key)
	return nil, !indexed && (s.absent == nil || s.absent.Has(key))
}

// Held lists the records in memory.
func (s *Store) Held() []*v1alpha1.RunRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.latest))
}

// Len counts the records in memory.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.latest)
}

// Complete reports whether every record is in memory or in the index.
func (s *Store) Complete() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.absent == nil
}

// Usage returns the records in memory, and what the others have of the last day. That is nil until the Store is Complete.
func (s *Store) Usage(now time.Time) (held []*v1alpha1.RunRecord, others usage.Readings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.absent == nil {
		others = s.index.lastDay.Totals(now)
	}
	return slices.Collect(maps.Values(s.latest)), others
}

// remember holds a record if it is news, and reports that.
func (s *Store) remember(record *v1alpha1.RunRecord) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isNews(record) {
		return false
	}
	s.hold(record)
	return true
}

// recall is remember for a record that was read for use, and so may be the very one in the index.
func (s *Store) recall(record *v1alpha1.RunRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version, _ := s.index.version(keyOf(subject.Of(record))); s.isNews(record) || version == record.ResourceVersion {
		s.hold(record)
	}
}

// swept takes a record from a page of the sweep, which may be older than its deletion. It reports whether it holds it.
func (s *Store) swept(record *v1alpha1.RunRecord, needed bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := subject.Of(record)
	key := keyOf(id)
	_, indexed := s.index.version(key)
	switch {
	case record.Name != key.Name || indexed || s.latest[id] != nil || s.absent.Has(key):
		return false
	case needed:
		s.hold(record)
	default:
		s.index.add(record)
	}
	return needed
}

func (s *Store) isNews(record *v1alpha1.RunRecord) bool {
	id := subject.Of(record)
	if known := s.latest[id]; known != nil {
		return record.Name == known.Name && newer(record.ResourceVersion, known.ResourceVersion)
	}
	key := keyOf(id)
	version, _ := s.index.version(key)
	return record.Name == key.Name && newer(record.ResourceVersion, version)
}

func (s *Store) hold(record *v1alpha1.RunRecord) {
	if s.latest == nil {
		s.latest, s.byName = map[subject.ID]*v1alpha1.RunRecord{}, map[subject.ID]sets.Set[subject.ID]{}
	}
	id := subject.Of(record)
	s.index.remove(record)
	s.absent.Delete(nameOf(record))
	s.latest[id] = record
	if s.byName[id.WithoutUID()] == nil {
		s.byName[id.WithoutUID()] = sets.New[subject.ID]()
	}
	s.byName[id.WithoutUID()].Insert(id)
}

func (s *Store) drop(id subject.ID) {
	delete(s.latest, id)
	if len(s.byName[id.WithoutUID()].Delete(id)) == 0 {
		delete(s.byName, id.WithoutUID())
	}
}

// release moves a record that has just been synced to the index if it is at rest.
func (s *Store) release(record *v1alpha1.RunRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := subject.Of(record)
	if known := s.latest[id]; known == nil || known.ResourceVersion != record.ResourceVersion || s.listing || !admission.AtRest(record) {
		return
	}
	s.drop(id)
	s.index.add(record)
}

// forget takes the last version of a record that is gone.
func (s *Store) forget(record *v1alpha1.RunRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := subject.Of(record)
	version, indexed := s.index.version(nameOf(record))
	if known := s.latest[id]; !ours(record) || known != nil && known.UID != record.UID || indexed && newer(version, record.ResourceVersion) {
		return
	}
	s.drop(id)
	s.index.remove(record)
	s.noteAbsent(nameOf(record))
}

// notFound takes a read that did not find a subject's record.
func (s *Store) notFound(id subject.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index.removeName(keyOf(id))
	s.noteAbsent(keyOf(id))
}

func (s *Store) noteAbsent(key types.NamespacedName) {
	if s.absent != nil {
		s.absent.Insert(key)
	}
}

// beginList keeps every record in memory until replace, which could otherwise bring back an older version.
func (s *Store) beginList() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listing = true
}

// replace takes a list, which has every unfinished record, and starts the index again. It returns the subjects whose
// records were or are in memory.
func (s *Store) replace(listed []*v1alpha1.RunRecord, version string, complete bool) sets.Set[subject.ID] {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := sets.KeySet(s.latest)
	s.index, s.absent, s.listing = index{}, nil, false
	if !complete {
		s.absent = sets.New[types.NamespacedName]()
	}
	for id, record := range s.latest {
		if !newer(record.ResourceVersion, version) {
			s.drop(id)
		}
	}
	for _, record := range listed {
		if s.isNews(record) {
			s.hold(record)
			changed.Insert(subject.Of(record))
		}
	}
	return changed
}

// endSweep says that the index is complete.
func (s *Store) endSweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.absent = nil
}

// idleBefore lists up to so many records of the index that fell idle before a time, and says when the first of the rest did.
func (s *Store) idleBefore(t time.Time, most int) (due []indexed, next time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index.idleBefore(t, most)
}

// expired keeps a record from being listed by idleBefore again. The watch tells what has become of it.
func (s *Store) expired(record indexed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index.expired(record)
}
