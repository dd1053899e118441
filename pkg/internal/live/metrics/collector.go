package metrics

import (
	"k8s.io/component-base/metrics"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
)

// collector reads the Admitter when it is scraped, so that no gauge can drift from the state.
type collector struct {
	metrics.BaseStableCollector
	admitter    *admitter.Admitter
	heldRecords func() int
	descs       map[string]*metrics.Desc
}

func newCollector(a *admitter.Admitter, heldRecords func() int) *collector {
	c := &collector{admitter: a, heldRecords: heldRecords, descs: map[string]*metrics.Desc{}}
	for _, m := range []Definition{leader, entries, waitingGangs, waitingPods, attempts, slotsInUse, slotsWaiting, evictions, preemptions, namespaceUse, namespaceGangs, quotaMin, quotaMax} {
		c.descs[m.Name] = metrics.NewDesc(m.Name, m.Help, m.Labels, nil, metrics.ALPHA, "")
	}
	return c
}

func (c *collector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *collector) CollectWithStability(out chan<- metrics.Metric) {
	emitFloat := func(m Definition, value float64, labelValues ...string) {
		kind := metrics.GaugeValue
		if m.Type == "counter" {
			kind = metrics.CounterValue
		}
		out <- metrics.NewLazyConstMetric(c.descs[m.Name], kind, value, labelValues...)
	}
	emit := func(m Definition, value int, labelValues ...string) { emitFloat(m, float64(value), labelValues...) }
	stats, open := c.admitter.Stats()
	if !open {
		emit(leader, 0)
		return
	}
	emit(leader, 1)
	for part, size := range stats.Entries {
		emit(entries, size, part)
	}
	emit(entries, c.heldRecords(), "records")
	for _, reason := range v1alpha1.WaitingReasons() {
		emit(waitingGangs, stats.Gangs[reason], reason)
		emit(waitingPods, stats.Pods[reason]+stats.Limited[reason], reason)
	}
	emit(attempts, stats.Admitted, "admitted")
	emit(attempts, stats.Failed, "failed")
	emit(evictions, stats.TimedOut, v1alpha1.ReasonPodsReadyTimeout)
	emit(evictions, stats.PreemptedGangs, v1alpha1.ReasonPreempted)
	emit(evictions, stats.Parked, v1alpha1.ReasonDeactivated)
	emit(preemptions, stats.PreemptedPods)
	collectNamespaces(stats, emitFloat)
	for _, use := range stats.Limits {
		emit(slotsInUse, use.InUse, use.Kind, use.Namespace, use.Name)
		emit(slotsWaiting, use.Waiting, use.Kind, use.Namespace, use.Name)
	}
}
