package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// UnderWay is true of a record that a new leader must have before its first decision.
func UnderWay(record *v1alpha1.RunRecord) bool {
	return record.Status.Phase != v1alpha1.PhaseFinished || usage.HasRunning(record.Status.Breakdown)
}

// Edited is true of a record whose status has yet to follow a user's edit.
func Edited(record *v1alpha1.RunRecord) bool {
	return record.Generation > max(1, record.Status.ObservedGeneration)
}

// AtRest reports whether a record changes only if its subject gets more work, or a user edits it. Such a record need not
// be in memory. Whoever needs it reports a Change, and gets it through Describe.
func AtRest(record *v1alpha1.RunRecord) bool {
	status := &record.Status
	return status.Phase == v1alpha1.PhaseFinished && !usage.Accrues(status.Breakdown) &&
		!Edited(record) && record.Spec.Promotion == 0 &&
		(status.Run == nil || len(status.Run.Slots) == 0) &&
		(status.Gang == nil || len(status.Gang.Reserved) == 0)
}

// unread holds the subjects that may have a finished record which has not been read.
type unread struct {
	// gangs holds their specs. The Manager gets each together with its record, which has the gang's history.
	gangs map[podgroup.Key]*podgroup.Spec
	// runs holds those that had pods when this process took over.
	runs sets.Set[subject.ID]
}

func newUnread() unread {
	return unread{gangs: map[podgroup.Key]*podgroup.Spec{}, runs: sets.New[subject.ID]()}
}

// RecordsExpected says that some finished records are yet to be read. It must come before any RecordFound.
type RecordsExpected struct{}

func (RecordsExpected) apply(s *State, _ time.Time) { s.usage.ExpectRecords() }

// RecordsRead says that every record has been read. Records has at least those that the State Needs, and has yet to describe.
type RecordsRead struct{ Records []*v1alpha1.RunRecord }

func (e RecordsRead) apply(s *State, now time.Time) {
	for _, record := range e.Records {
		s.usage.Restore(record, now)
	}
	s.usage.RecordsRead(now)
}

// Unread lists the subjects whose records should be read before Opened, since they have pods that have yet to finish.
func (s *State) Unread() (ids []subject.ID) {
	for key := range s.unread.gangs {
		if _, unfinished := s.gangs.HasWork(key); unfinished {
			ids = append(ids, s.unreadID(key))
		}
	}
	for _, id := range s.runs.Runs() {
		if _, unfinished := s.runs.Has(id); unfinished && !s.knowsRecord(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Tracks reports whether Describe can have anything new to say of a subject whose record is AtRest.
func (s *State) Tracks(id subject.ID) bool {
	if key, isGang := id.Gang(); isGang {
		hasWork, _ := s.gangs.HasWork(key)
		return s.gangs.Get(key).ID == id || hasWork && s.unreadID(key) == id || s.usage.Tracks(id) || !s.backfilled[id].IsZero()
	}
	known, _ := s.runs.Has(id)
	return known || s.usage.Tracks(id) || !s.backfilled[id].IsZero()
}

// Needs reports whether a record that is read after Opened must be described.
func (s *State) Needs(record *v1alpha1.RunRecord) bool {
	return !AtRest(record) || s.Tracks(subject.Of(record)) || s.usage.Needs(record)
}

func (s *State) knowsRecord(id subject.ID) bool {
	_, known := s.records.Get(id)
	return known
}

func (s *State) awaitsRecord(key podgroup.Key) bool { return s.unread.gangs[key] != nil }

// unreadID is empty unless the gang awaits its record.
func (s *State) unreadID(key podgroup.Key) subject.ID {
	if spec := s.unread.gangs[key]; spec != nil {
		return subject.ID{Namespace: key.Namespace, Subject: spec.Subject}
	}
	return subject.ID{}
}

// unreadPayerOf is the payer of a member whose gang awaits its record, unless it was bound under an earlier PodGroup.
func (s *State) unreadPayerOf(pod *v1.Pod) subject.ID {
	if key := s.gangs.KeyOf(pod.UID); s.awaitsRecord(key) && !podstate.BoundAt(pod).Before(s.unread.gangs[key].Created) {
		return s.unreadID(key)
	}
	return subject.ID{}
}

// recordFor returns the record to set a spec with. If that is not known, it keeps the spec until it is.
func (s *State) recordFor(e GangChanged) (record *v1alpha1.RunRecord, known bool) {
	awaited := s.unreadID(e.Key)
	if delete(s.unread.gangs, e.Key); e.Spec == nil {
		return nil, true
	}
	id := subject.ID{Namespace: e.Key.Namespace, Subject: e.Spec.Subject}
	// Every PodGroup that can have a record from an earlier process is seen before Opened.
	isNew := s.open && id.Subject.Kind == v1alpha1.KindPodGroup && id != awaited
	if record, known = s.records.Get(id); known || isNew || s.gangs.Get(e.Key).ID == id {
		return record, true
	}
	s.unread.gangs[e.Key] = e.Spec
	if hasWork, unfinished := s.gangs.HasWork(e.Key); hasWork {
		s.effects.Records = append(s.effects.Records, subject.Change{ID: id, Durable: unfinished})
	}
	return nil, false
}

// readGang sets the spec of a gang that awaited its record, or asks for that.
func (s *State) readGang(key podgroup.Key, urgent bool, now time.Time) {
	if !s.awaitsRecord(key) {
		return
	}
	if id := s.unreadID(key); s.knowsRecord(id) {
		GangChanged{Key: key, Spec: s.unread.gangs[key]}.apply(s, now)
	} else {
		s.effects.Records = append(s.effects.Records, subject.Change{ID: id, Durable: urgent})
	}
}

// openRecords takes up the gangs whose records have been read meanwhile, and notes the runs whose have not.
func (s *State) openRecords(now time.Time) {
	for _, key := range slices.SortedFunc(maps.Keys(s.unread.gangs), func(a, b podgroup.Key) int { return cmp.Compare(a.String(), b.String()) }) {
		if hasWork, unfinished := s.gangs.HasWork(key); hasWork {
			s.readGang(key, unfinished, now)
		}
	}
	for _, id := range s.runs.Runs() {
		if !s.knowsRecord(id) {
			s.unread.runs.Insert(id)
			s.runs.PresumeEnded(id, now)
		}
	}
}

// deferReads keeps the reads of finished runs' records, which can be thousands, from delaying what must last.
func (s *State) deferReads(changes []subject.Change) {
	for i, change := range changes {
		if change.Durable && s.unread.runs.Has(change.ID) {
			_, unfinished := s.runs.Has(change.ID)
			changes[i].Durable = unfinished
		}
	}
}

// read gives a subject's record, or nil if it has none, to whatever waited for it.
func (s *State) read(id subject.ID, record *v1alpha1.RunRecord, now time.Time) {
	if key, isGang := id.Gang(); isGang && s.unreadID(key) == id {
		s.readGang(key, true, now)
	}
	if s.unread.runs.Has(id) {
		s.unread.runs.Delete(id)
		// With a new pod it is a new run, as if it had been forgotten in between.
		if known, unfinished := s.runs.Has(id); known && !unfinished && record != nil {
			s.runs.Restore(record, now)
		}
	}
	s.usage.Read(id, record, now)
}
