package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

const (
	// defaultRetention is taken for recordRetentionSeconds if no record has that.
	defaultRetention = 30 * 24 * time.Hour
	// storedWithin is how long the scheduler may take to store a binding, when it is busy.
	storedWithin = 15 * time.Second
)

// usageGaps gathers what the records cannot tell of a period.
type usageGaps struct {
	by     string
	period usage.Period
	now    time.Time

	// newest is the breakdown that was written last.
	newest *v1alpha1.UsageBreakdown
	// unaccounted and pruned count records, and the others pods.
	unaccounted, pruned                                  int64
	suspended, deleted, estimated, old, unnamed, oldEdge int64
}

func (g *usageGaps) addRecord(record *v1alpha1.RunRecord) {
	status, stored := &record.Status, record.Status.Breakdown
	if stored == nil {
		began := status.AdmittedAt != nil || status.Run != nil && status.Run.Began
		switch start, end := usage.Lifetime(record, g.now); {
		case !g.period.Overlaps(start, end):
		case ofPlainPods(record) && status.Phase != "":
			g.pruned++
		case began && status.Usage == nil && g.now.Sub(start) > storedWithin:
			g.unaccounted++
		}
		return
	}
	if g.newest == nil || g.newest.ObservedAt.Before(&stored.ObservedAt) {
		g.newest = stored
	}
	for _, set := range stored.PodSets {
		if set.Running != nil && stored.SuspendedAt != nil && g.period.Overlaps(stored.SuspendedAt.Time, g.now) {
			g.suspended += usage.CountOf(set.Running)
		}
	}
}

func (g *usageGaps) addShare(share usage.Share, key usageKey) {
	pods, old, unnamed := share.Usage.Pods, share.Origin == v1alpha1.OriginTotals, key.Label == unknown || key.Run == unknown
	count := func(total *int64, applies bool) {
		if applies {
			*total += pods
		}
	}
	count(&g.deleted, share.Origin == v1alpha1.OriginVanished)
	count(&g.oldEdge, old && share.Estimated)
	count(&g.estimated, !old && share.Estimated)
	count(&g.old, old && unnamed)
	count(&g.unnamed, !old && unnamed)
}

// note is nothing for a count of 0.
func note(count int64, noun, format string, args ...any) []string {
	if count == 0 {
		return nil
	}
	if count > 1 {
		noun += "s"
	}
	return []string{fmt.Sprintf("%d %s: ", count, noun) + fmt.Sprintf(format, args...)}
}

func (g *usageGaps) notes() []string {
	what := "owner"
	if key, byLabel := strings.CutPrefix(g.by, labelPrefix); byLabel {
		what = "label " + key
	}
	return slices.Concat(
		g.expiry(),
		g.future(),
		note(g.unaccounted, "record", "the gang or run started and has no usage; usage.enabled was false, or a gang's pods are charged to their runs"),
		note(g.pruned, "record", "plain pods are stored without times, labels or those that run; is the RunRecord CRD of an older release?"),
		note(g.suspended, "pod", "counted only until accounting stopped; is usage.enabled false?"),
		note(g.deleted, "pod", "deleted while no scheduler ran, and counted only until one last did"),
		note(g.oldEdge, "pod", "stored by an older release without times, so the part within the period is an estimate"),
		note(g.estimated, "pod", "stored together with others, so the part within the period is an estimate"),
		note(g.old, "pod", "shown as %s, since an older release stored no %s", unknown, what),
		note(g.unnamed, "pod", "shown as %s, since the record had no room for the %s", unknown, what),
	)
}

func (g *usageGaps) expiry() []string {
	retention, whose := defaultRetention, "by default"
	if g.newest != nil && g.newest.RetentionSeconds > 0 {
		retention, whose = time.Duration(g.newest.RetentionSeconds)*time.Second, "here"
	}
	oldest := g.now.Truncate(time.Second).Add(-retention)
	if !g.period.Since.Before(oldest) {
		return nil
	}
	return []string{fmt.Sprintf("work that ended before %s may be missing: records expire after %s %s (recordRetentionSeconds)", formatTime(oldest), model.Duration(retention), whose)}
}

func (g *usageGaps) future() []string {
	if !g.period.Until.After(g.now) {
		return nil
	}
	return []string{"the period has not ended, so the figures are only until " + formatTime(g.now)}
}

// notesOnPods compares what the records hold as running with the pods that have a node and have not ended.
func notesOnPods(records []*v1alpha1.RunRecord, pods []*v1.Pod, profiles []string, period usage.Period, now time.Time) []string {
	// unlisted counts the running pods of each namespace for whose digests a record had no room.
	recorded, accruing, unlisted := sets.New[string](), sets.New[string](), map[string]int64{}
	for _, record := range records {
		stored := record.Status.Breakdown
		for i := 0; stored != nil && i < len(stored.PodSets); i++ {
			running := stored.PodSets[i].Running
			if running == nil {
				continue
			}
			digests := tally.Split(running.Digests).UnsortedList()
			unlisted[record.Namespace] += usage.CountOf(running) - int64(len(digests))
			if recorded.Insert(digests...); stored.SuspendedAt == nil && period.Overlaps(stored.ObservedAt.Time, now) {
				accruing.Insert(digests...)
			}
		}
	}
	var missing int64
	for _, pod := range pods {
		digest, bound := tally.Digest(pod.UID), podstate.BoundAt(pod)
		switch accruing.Delete(digest); {
		case recorded.Has(digest) || !slices.Contains(profiles, pod.Spec.SchedulerName) || !period.Overlaps(bound, now):
		case unlisted[pod.Namespace] > 0:
			unlisted[pod.Namespace]--
		case now.Sub(bound) > storedWithin:
			missing++
		}
	}
	return slices.Concat(
		note(missing, "pod", "running and not counted; usage.enabled is false, or the scheduler or the RunRecord CRD is of an older release"),
		note(int64(len(accruing)), "pod", "ended or deleted, and counted as running until a scheduler stores that"),
	)
}
