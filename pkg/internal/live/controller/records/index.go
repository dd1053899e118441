package records

import (
	"cmp"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

// index is what is kept of the records at rest: enough to tell that a subject has none without a request, to expire
// them, and to report the last day's usage. The zero value is empty and ready.
type index struct {
	// entries is keyed by namespace, and then by name.
	entries map[string]map[string]entry
	lastDay usage.LastDay
}

type entry struct {
	version string
	// idleSince is in Unix seconds.
	idleSince int64
}

// indexed is one version of a record in the index.
type indexed struct {
	types.NamespacedName
	version string
}

func nameOf(record *v1alpha1.RunRecord) types.NamespacedName {
	return types.NamespacedName{Namespace: record.Namespace, Name: record.Name}
}

func (x *index) empty() bool { return len(x.entries) == 0 }

func (x *index) version(key types.NamespacedName) (version string, found bool) {
	e, found := x.entries[key.Namespace][key.Name]
	return e.version, found
}

func (x *index) add(record *v1alpha1.RunRecord) {
	if x.entries == nil {
		x.entries = map[string]map[string]entry{}
	}
	if x.entries[record.Namespace] == nil {
		x.entries[record.Namespace] = map[string]entry{}
	}
	// A record that does not say when it finished has its whole retention time left.
	idle := cmp.Or(usage.IdleSince(&record.Status), time.Now())
	x.entries[record.Namespace][record.Name] = entry{record.ResourceVersion, idle.Unix()}
	x.lastDay.Add(record, time.Now())
}

// remove takes the version that was added or a later one, whose usage is the same, since only its spec is a user's to edit.
func (x *index) remove(record *v1alpha1.RunRecord) {
	if _, found := x.version(nameOf(record)); found {
		x.removeName(nameOf(record))
		x.lastDay.Remove(record, time.Now())
	}
}

func (x *index) removeName(key types.NamespacedName) {
	if delete(x.entries[key.Namespace], key.Name); len(x.entries[key.Namespace]) == 0 {
		delete(x.entries, key.Namespace)
	}
}

func (x *index) idleBefore(t time.Time, most int) (due []indexed, next time.Time) {
	before, earliest := t.Unix(), time.Now().Unix()
	for namespace, entries := range x.entries {
		for name, e := range entries {
			if e.idleSince >= before {
				earliest = min(earliest, e.idleSince)
			} else if due = append(due, indexed{types.NamespacedName{Namespace: namespace, Name: name}, e.version}); len(due) == most {
				return due, time.Time{}
			}
		}
	}
	return due, time.Unix(earliest, 0)
}

func (x *index) expired(record indexed) {
	if version, found := x.version(record.NamespacedName); found && version == record.version {
		x.entries[record.Namespace][record.Name] = entry{version, math.MaxInt64}
	}
}
