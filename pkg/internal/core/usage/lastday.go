package usage

import (
	"maps"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// quarter is the resolution of a LastDay.
const quarter = 15 * time.Minute

// LastDayAt is the 24 hours before a time, and all after it.
func LastDayAt(now time.Time) Period { return Period{Since: now.Add(-24 * time.Hour)} }

// LastDay sums up the recent usage of idle records by quarter of an hour, so that its size does not depend on their
// number. The zero value is empty and ready.
type LastDay struct {
	// quarters is keyed by their start, in Unix seconds.
	quarters map[int64]map[Series]sumOfParts
}

type sumOfParts struct {
	Reading
	parts int
}

// Add takes a record. One without an IdleSince adds nothing.
func (d *LastDay) Add(record *v1alpha1.RunRecord, now time.Time) { d.add(record, now, 1) }

// Remove undoes Add.
func (d *LastDay) Remove(record *v1alpha1.RunRecord, now time.Time) { d.add(record, now, -1) }

func (d *LastDay) add(record *v1alpha1.RunRecord, now time.Time, sign int) {
	first, idle := LastDayAt(now).Since.Truncate(quarter), IdleSince(&record.Status)
	// What a node's clock puts later goes in the last quarter.
	last := idle.Add(time.Hour).Truncate(quarter)
	if last.Before(first) {
		return
	}
	for _, i := range intervalsIn(record, idle) {
		at := i.Start.Truncate(quarter)
		if at.Before(first) {
			at = first
		} else if at.After(last) {
			at = last
		}
		for ; !at.After(last) && (Period{Since: at}).Overlaps(i.Start.Time, i.End.Time); at = at.Add(quarter) {
			p := Period{Since: at}
			if at.Before(last) {
				p.Until = at.Add(quarter)
			}
			within, _, _ := p.cut(i)
			d.addTo(at, record.Namespace, within, sign)
		}
	}
	maps.DeleteFunc(d.quarters, func(start int64, _ map[Series]sumOfParts) bool { return start < first.Unix() })
}

func (d *LastDay) addTo(start time.Time, namespace string, figures v1alpha1.UsageFigures, sign int) {
	if d.quarters == nil {
		d.quarters = map[int64]map[Series]sumOfParts{}
	}
	sums := d.quarters[start.Unix()]
	if sums == nil {
		sums = map[Series]sumOfParts{}
		d.quarters[start.Unix()] = sums
	}
	for name, amount := range figures.Amounts {
		series := Series{namespace, name}
		old := sums[series]
		sums[series] = sumOfParts{Reading{old.Amount + float64(sign)*amount, old.Cost + float64(sign)*figures.Costs[name]}, old.parts + sign}
		if sums[series].parts <= 0 {
			delete(sums, series)
		}
	}
}

// Totals is the usage in LastDayAt(now). That of the quarter in which it starts is taken to be even.
func (d *LastDay) Totals(now time.Time) Readings {
	totals, since := Readings{}, LastDayAt(now).Since.Unix()
	for start, sums := range d.quarters {
		share := min(1, 1-float64(since-start)/quarter.Seconds())
		if share <= 0 {
			continue
		}
		for series, total := range sums {
			totals.add(series, share*max(0, total.Amount), share*max(0, total.Cost))
		}
	}
	return totals
}
