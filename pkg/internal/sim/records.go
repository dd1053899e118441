package sim

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// records holds the RunRecords.
type records map[subject.ID]*v1alpha1.RunRecord

func (r records) sorted() []*v1alpha1.RunRecord {
	return slices.SortedFunc(maps.Values(r), func(a, b *v1alpha1.RunRecord) int { return cmp.Compare(a.UID, b.UID) })
}

// memory is what a process has of the records. Like the scheduler, it starts without the finished ones, and lets each go
// that comes to rest.
type memory struct {
	records records
	// held holds the subjects whose record is in memory, and absent those that were found to have none.
	held, absent sets.Set[subject.ID]
	// unswept lists the records that the sweep has yet to read. Until it is empty, any subject may have one.
	unswept []subject.ID
}

func newMemory(stored records) *memory {
	m := &memory{records: stored, held: sets.New[subject.ID](), absent: sets.New[subject.ID]()}
	for _, record := range stored.sorted() {
		if admission.UnderWay(record) {
			m.held.Insert(subject.Of(record))
		} else {
			m.unswept = append(m.unswept, subject.Of(record))
		}
	}
	return m
}

func (m *memory) Get(id subject.ID) (*v1alpha1.RunRecord, bool) {
	if m.held.Has(id) {
		return m.records[id], true
	}
	return nil, m.records[id] == nil && (len(m.unswept) == 0 || m.absent.Has(id))
}

func (m *memory) Namesakes(id subject.ID) []*v1alpha1.RunRecord {
	return slices.DeleteFunc(m.all(), func(record *v1alpha1.RunRecord) bool {
		other := subject.Of(record)
		return other == id || other.Namespace != id.Namespace || other.Subject.Kind != id.Subject.Kind || other.Subject.Name != id.Subject.Name
	})
}

func (m *memory) all() []*v1alpha1.RunRecord {
	held := records{}
	for id := range m.held {
		held[id] = m.records[id]
	}
	return held.sorted()
}

func (m *memory) read(id subject.ID) *v1alpha1.RunRecord {
	if m.records[id] != nil {
		m.held.Insert(id)
	} else if len(m.unswept) > 0 {
		m.absent.Insert(id)
	}
	return m.records[id]
}

func (c *Cluster) loadRecords() {
	if len(c.memory.unswept) > 0 {
		c.admitter.Step(admission.RecordsExpected{})
		c.work = append(c.work, Work{Kind: Sweep})
	}
	for _, record := range c.memory.all() {
		c.admitter.Step(admission.RecordFound{Record: record})
		c.markUnwritten(subject.Of(record))
	}
}

func (c *Cluster) readUnread() {
	found := records{}
	for _, id := range c.admitter.Unread() {
		if record := c.memory.read(id); record != nil {
			found[id] = record
		}
	}
	for _, record := range found.sorted() {
		c.admitter.Step(admission.RecordFound{Record: record})
		c.markUnwritten(subject.Of(record))
	}
}

func (c *Cluster) sweep() {
	m := c.memory
	if id := m.unswept[0]; m.records[id] != nil && c.admitter.Needs(m.records[id]) {
		m.read(id)
		c.markUnwritten(id)
	}
	if m.unswept = m.unswept[1:]; len(m.unswept) > 0 {
		c.work = append(c.work, Work{Kind: Sweep})
	} else {
		c.admitter.Step(admission.RecordsRead{Records: m.all()})
	}
}

func (c *Cluster) markUnwritten(id subject.ID) {
	if !c.unwritten.Has(id) {
		c.unwritten.Insert(id)
		c.work = append(c.work, Work{Kind: Write, record: id})
	}
}

func (c *Cluster) write(id subject.ID, refused bool) {
	c.unwritten.Delete(id)
	if _, known := c.memory.Get(id); refused || !known && !c.admitter.Tracks(id) {
		return
	}
	status, wanted := c.admitter.Describe(id, c.memory.read(id))
	if c.records[id] == nil && wanted {
		c.records[id] = &v1alpha1.RunRecord{
			ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, UID: types.UID(c.nextVersion()), Generation: 1}, Spec: v1alpha1.RunRecordSpec{Subject: id.Subject},
		}
	}
	if record := c.memory.read(id); record != nil {
		c.records[id] = &v1alpha1.RunRecord{ObjectMeta: record.ObjectMeta, Spec: record.Spec, Status: *status}
		if next, differs := admission.SpecFor(record, status); differs {
			c.EditRecord(record, func(spec *v1alpha1.RunRecordSpec) { *spec = next })
		}
	}
	c.admitter.Stored(id, status)
	if record := c.records[id]; record != nil && admission.AtRest(record) {
		c.memory.held.Delete(id)
	}
}

// EditRecord changes the spec of a record's latest version.
func (c *Cluster) EditRecord(record *v1alpha1.RunRecord, edit func(*v1alpha1.RunRecordSpec)) {
	id := subject.Of(record)
	c.records[id] = c.records[id].DeepCopy()
	c.records[id].Generation++
	edit(&c.records[id].Spec)
	c.memory.read(id)
	c.markUnwritten(id)
}

func (c *Cluster) deleteRecord(id subject.ID) {
	delete(c.records, id)
	c.memory.held.Delete(id)
}
