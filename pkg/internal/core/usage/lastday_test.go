package usage

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

func TestLastDayHasWhatItsRecordsHaveAtEachQuarterOfAnHour(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		upTo := func(most time.Duration, name string) time.Duration {
			return time.Duration(rapid.Int64Range(0, int64(most/time.Second)).Draw(t, name)) * time.Second
		}
		var lastDay LastDay
		var kept []*v1alpha1.RunRecord
		now := start.Add(3 * day)
		for range rapid.IntRange(1, 4).Draw(t, "records") {
			b := newBooks()
			for n := range rapid.IntRange(1, 3).Draw(t, "pods") {
				b.SetPod(podAt(n, day+upTo(day, "bound"), upTo(day, "runs for"), nil), Charge{Payer: payer}, now)
			}
			b.store()
			reason.Finish(&b.record.Status, v1alpha1.ReasonSucceeded, "", now)
			if rapid.Bool().Draw(t, "released") {
				b.record.Status.Breakdown, b.record.CreationTimestamp = nil, second(start)
			}
			if lastDay.Add(b.record, now); rapid.Bool().Draw(t, "removed") {
				lastDay.Remove(b.record, now.Add(upTo(time.Hour, "removed after")))
			} else {
				kept = append(kept, b.record)
			}
		}
		now = now.Add(time.Hour + upTo(day, "later")).Truncate(quarter)
		got, want := lastDay.Totals(now), LastDayAt(now).Totals(kept, now)
		if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
			t.Fatal(diff)
		}
	})
}
