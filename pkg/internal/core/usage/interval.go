package usage

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// interval has whole seconds, and maps that are never changed.
type interval = v1alpha1.UsageInterval

func second(t time.Time) metav1.Time { return metav1.NewTime(time.Unix(t.Unix(), 0).UTC()) }

func intervalOf(start, end time.Time, figures v1alpha1.Accounts) interval {
	if end.Before(start) {
		end = start
	}
	return interval{Start: second(start), End: second(end), UsageFigures: figuresOf(figures)}
}

func figuresOf(accounts v1alpha1.Accounts) v1alpha1.UsageFigures {
	f := v1alpha1.UsageFigures{Pods: accounts.Usage.Pods, ResourcesDuration: accounts.ResourcesDuration, Amounts: map[v1.ResourceName]float64{}, Costs: map[v1.ResourceName]float64{}}
	for name, used := range accounts.Usage.Resources {
		if f.Amounts[name] = Tidy(used.Amount); used.Cost > 0 {
			f.Costs[name] = Tidy(used.Cost)
		}
	}
	return f
}

func accountsOf(f v1alpha1.UsageFigures) v1alpha1.Accounts {
	usage := &v1alpha1.Usage{Basis: v1alpha1.UsageBasis, Pods: f.Pods, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{}}
	for _, name := range slices.Sorted(maps.Keys(f.Amounts)) {
		unit, _ := Unit(name)
		usage.Resources[name] = v1alpha1.ResourceUsage{Amount: f.Amounts[name], Unit: unit, Cost: f.Costs[name]}
		usage.Cost += f.Costs[name]
	}
	return v1alpha1.Accounts{ResourcesDuration: f.ResourcesDuration, Usage: usage}
}

func scaled(amounts map[v1.ResourceName]float64, factor float64) map[v1.ResourceName]float64 {
	out := maps.Clone(amounts)
	for name := range out {
		out[name] *= factor
	}
	return out
}

func addTo(total, more map[v1.ResourceName]float64) {
	for name, amount := range more {
		total[name] += amount
	}
}

// tidied changes amounts in place.
func tidied(amounts map[v1.ResourceName]float64) map[v1.ResourceName]float64 {
	for name, amount := range amounts {
		amounts[name] = Tidy(amount)
	}
	return amounts
}

// part is what lies between two times, which must be in order and within the interval. Adjacent parts add up to the whole.
func part(i interval, from, to time.Time) interval {
	if from.Equal(i.Start.Time) && to.Equal(i.End.Time) {
		return i
	}
	share := func(t time.Time) float64 {
		return hoursBetween(i.Start.Time, t) / hoursBetween(i.Start.Time, i.End.Time)
	}
	upTo := func(whole int64, t time.Time) int64 {
		if x := math.Round(float64(whole) * share(t)); x < float64(whole) {
			return int64(x)
		}
		return whole
	}
	out := i
	out.Start, out.End = second(from), second(to)
	factor := hoursBetween(from, to) / hoursBetween(i.Start.Time, i.End.Time)
	out.Amounts, out.Costs, out.ResourcesDuration = scaled(i.Amounts, factor), scaled(i.Costs, factor), maps.Clone(i.ResourcesDuration)
	for name, whole := range i.ResourcesDuration {
		out.ResourcesDuration[name] = upTo(whole, to) - upTo(whole, from)
	}
	if from.After(i.Start.Time) {
		out.Pods, out.Continued = 0, i.Pods+i.Continued
	}
	return out
}

// merge sums up intervals that are sorted by their start.
func merge(intervals []interval) interval {
	out := intervals[0]
	if len(intervals) == 1 {
		return out
	}
	out.UsageFigures = v1alpha1.UsageFigures{Amounts: map[v1.ResourceName]float64{}, Costs: map[v1.ResourceName]float64{}, ResourcesDuration: map[v1.ResourceName]int64{}}
	for _, i := range intervals {
		out.Uneven = out.Uneven || i.Uneven || !i.Start.Equal(&out.Start) || !i.End.Equal(&out.End)
		if out.End.Before(&i.End) {
			out.End = i.End
		}
		if out.Pods += i.Pods; i.Start.Equal(&out.Start) {
			out.Continued += i.Continued
		}
		addTo(out.Amounts, i.Amounts)
		addTo(out.Costs, i.Costs)
		for name, seconds := range i.ResourcesDuration {
			out.ResourcesDuration[name] = sum(out.ResourcesDuration[name], seconds)
		}
	}
	out.Amounts, out.Costs = tidied(out.Amounts), tidied(out.Costs)
	return out
}

// grid returns the period that a time is in.
type grid func(time.Time) (start, end time.Time)

func every(period time.Duration) grid {
	return func(t time.Time) (start, end time.Time) { return t.Truncate(period), t.Truncate(period).Add(period) }
}

func months(t time.Time) (start, end time.Time) {
	year, month, _ := t.UTC().Date()
	start = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return start, start.AddDate(0, 1, 0)
}

// grids nest, so that usage is exact at the bounds of the coarsest one that was used. In every time zone, a day starts on
// a quarter of an hour.
var grids = []grid{every(time.Minute), every(15 * time.Minute), every(time.Hour), every(24 * time.Hour), months}

// coarsen merges intervals within each list, no further than it takes for all the lists to have at most so many.
func coarsen(lists []*[]interval, most int) {
	total := 0
	for _, list := range lists {
		*list = mergeBy(*list, func(i interval) span { return span{i.Start.Unix(), i.End.Unix()} })
		total += len(*list)
	}
	// The longest lists have the most to gain.
	lists = slices.SortedStableFunc(slices.Values(lists), func(a, b *[]interval) int { return cmp.Compare(len(*b), len(*a)) })
	shorten := func(shorter func([]interval) []interval) {
		for i := 0; i < len(lists) && total > most; i++ {
			if merged := shorter(*lists[i]); len(merged) < len(*lists[i]) {
				total, *lists[i] = total-len(*lists[i])+len(merged), merged
			}
		}
	}
	for _, g := range grids {
		shorten(g.merge)
	}
	shorten(func(list []interval) []interval { return mergeBy(list, func(interval) span { return span{} }) })
}

// span is from one Unix time to another.
type span struct{ start, end int64 }

// mergeBy merges the intervals that have the same span, and sorts the result.
func mergeBy(intervals []interval, spanOf func(interval) span) (merged []interval) {
	byTime := func(a, b interval) int { return cmp.Or(a.Start.Compare(b.Start.Time), a.End.Compare(b.End.Time)) }
	slices.SortStableFunc(intervals, byTime)
	var order []span
	alike := map[span][]interval{}
	for _, i := range intervals {
		s := spanOf(i)
		if alike[s] = append(alike[s], i); len(alike[s]) == 1 {
			order = append(order, s)
		}
	}
	for _, s := range order {
		merged = append(merged, merge(alike[s]))
	}
	slices.SortStableFunc(merged, byTime)
	return merged
}

// merge cuts each interval at the first and the last bound within it. It then merges the parts that lie in one period,
// and those that cover the same whole periods.
func (g grid) merge(intervals []interval) []interval {
	var parts []interval
	for _, i := range intervals {
		from := i.Start.Time
		_, first := g(from.Add(-time.Second))
		last, _ := g(i.End.Time)
		for _, cut := range []time.Time{first, last} {
			if !i.Uneven && cut.After(from) && cut.Before(i.End.Time) {
				parts, from = append(parts, part(i, from, cut)), cut
			}
		}
		parts = append(parts, part(i, from, i.End.Time))
	}
	return mergeBy(parts, func(i interval) span {
		if start, end := g(i.Start.Time); !i.End.After(end) {
			return span{start.Unix(), end.Unix()}
		}
		return span{i.Start.Unix(), i.End.Unix()}
	})
}
