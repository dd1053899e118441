package usage

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// counterLag keeps a counter, which cannot fall, from counting a pod in the time that its end takes to be stored.
const counterLag = 5 * time.Second

// Series is one resource in one namespace.
type Series struct {
	Namespace string
	Resource  v1.ResourceName
}

// Reading is the value of a Series.
type Reading struct{ Amount, Cost float64 }

// Readings have a value for each Series.
type Readings map[Series]Reading

func (r Readings) add(series Series, amount, cost float64) {
	r[series] = Reading{r[series].Amount + amount, r[series].Cost + cost}
}

// Add adds other readings.
func (r Readings) Add(more Readings) {
	for series, reading := range more {
		r.add(series, reading.Amount, reading.Cost)
	}
}

// AddGrowth adds what Book.Stored returns.
func (r Readings) AddGrowth(namespace string, growth map[v1.ResourceName]v1alpha1.ResourceUsage) {
	for name, more := range growth {
		r.add(Series{namespace, name}, more.Amount, more.Cost)
	}
}

// addAccrued adds what the running pods have used until a time, or with a sign of -1 takes it away.
func (r Readings) addAccrued(records []*v1alpha1.RunRecord, until time.Time, sign float64) {
	for _, record := range records {
		stored := record.Status.Breakdown
		for n := 0; stored != nil && n < len(stored.PodSets); n++ {
			if running := stored.PodSets[n].Running; running != nil {
				r.addIntervals(record.Namespace, accrued(running, accruesUntil(stored, until)), Period{}, sign)
			}
		}
	}
}

func (r Readings) addIntervals(namespace string, intervals []interval, p Period, sign float64) {
	for _, i := range intervals {
		if within, _, overlaps := p.cut(i); overlaps {
			for name, amount := range within.Amounts {
				r.add(Series{namespace, name}, sign*amount, sign*within.Costs[name])
			}
		}
	}
}

// Totals sums up the Shares of some records.
func (p Period) Totals(records []*v1alpha1.RunRecord, now time.Time) Readings {
	totals := Readings{}
	for _, record := range records {
		totals.addIntervals(record.Namespace, intervalsIn(record, now), p, 1)
	}
	return totals
}

// intervalsIn lists all of a record's usage, that of its running pods until now.
func intervalsIn(record *v1alpha1.RunRecord, now time.Time) (all []interval) {
	if stored := record.Status.Breakdown; stored != nil {
		for _, set := range stored.PodSets {
			all = append(all, intervalsOf(set, stored, now)...)
		}
	} else if start, end := Lifetime(record, now); pods(record.Status.Usage) > 0 {
		all = append(all, intervalOf(start, end, record.Status.Accounts))
	}
	return all
}

// Meter has the counters of one leader, which start at 0 and go on from where the last leader's stopped. It is not safe
// for concurrent use.
type Meter struct {
	// ended is the usage that has been stored since the start, less what the running pods had accrued by then.
	ended Readings
	shown Readings
}

// NewMeter takes the records as the last leader left them. That one stopped within a HeartbeatPeriod of its last write.
func NewMeter(records []*v1alpha1.RunRecord, now time.Time) *Meter {
	var lastSeen time.Time
	for _, record := range records {
		if stored := record.Status.Breakdown; stored != nil && stored.ObservedAt.After(lastSeen) {
			lastSeen = stored.ObservedAt.Time
		}
	}
	m := &Meter{ended: Readings{}, shown: Readings{}}
	m.ended.addAccrued(records, alarm.Earliest(now, lastSeen.Add(HeartbeatPeriod)).Add(-counterLag), -1)
	return m
}

// Add takes usage that has been stored, once the records that Read gets have it.
func (m *Meter) Add(stored Readings) { m.ended.Add(stored) }

// Read returns the counters, which are good until the next call. They never fall, and each is 0 when it is first read,
// since Prometheus sees no increase in the first value of a series.
func (m *Meter) Read(records []*v1alpha1.RunRecord, now time.Time) Readings {
	totals := Readings{}
	totals.addAccrued(records, now.Add(-counterLag), 1)
	totals.Add(m.ended)
	for series, total := range totals {
		shown, known := m.shown[series]
		if known {
			shown = Reading{max(shown.Amount, Tidy(total.Amount)), max(shown.Cost, Tidy(total.Cost))}
		}
		m.shown[series] = shown
	}
	return m.shown
}
