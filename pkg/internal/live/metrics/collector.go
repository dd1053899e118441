package metrics

import (
	"time"

	"k8s.io/component-base/metrics"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
)

// collector reads the desk when it is scraped, so that no gauge can drift from the state.
type collector struct {
	metrics.BaseStableCollector
	desk  *admitter.Admitter
	descs map[string]*metrics.Desc
}

func newCollector(d *admitter.Admitter) *collector {
	c := &collector{desk: d, descs: map[string]*metrics.Desc{}}
	for _, m := range []Definition{leader, entries, waitingGangs, waitingPods, attempts, slotsInUse, slotsWaiting, evictions, preemptions} {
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
	emit := func(m Definition, value int, labelValues ...string) {
		kind := metrics.GaugeValue
		if m.Type == "counter" {
			kind = metrics.CounterValue
		}
		out <- metrics.NewLazyConstMetric(c.descs[m.Name], kind, float64(value), labelValues...)
	}
	var open bool
	var sizes map[string]int
	var gangs podgroup.Stats
	var limits []pipeline.LimitUse
	var limited map[string]int
	c.desk.Read(func(s *admitter.State, _ time.Time) {
		open = s.Open
		if open {
			sizes, gangs, limits, limited = s.Sizes(), s.Gangs.Stats(), s.Runs.LimitUses(), s.Runs.Slots.Waiting()
		}
	})
	if !open {
		emit(leader, 0)
		return
	}
	emit(leader, 1)
	for part, size := range sizes {
		emit(entries, size, part)
	}
	for _, reason := range v1alpha1.WaitingReasons() {
		emit(waitingGangs, gangs.Gangs[reason], reason)
		emit(waitingPods, gangs.Pods[reason]+limited[reason], reason)
	}
	emit(attempts, gangs.Admitted, "admitted")
	emit(attempts, gangs.Failed, "failed")
	emit(evictions, gangs.TimedOut, v1alpha1.ReasonPodsReadyTimeout)
	emit(evictions, gangs.PreemptedGangs, v1alpha1.ReasonPreempted)
	emit(preemptions, gangs.PreemptedPods)
	for _, use := range limits {
		emit(slotsInUse, use.InUse, use.Kind, use.Namespace, use.Name)
		emit(slotsWaiting, use.Waiting, use.Kind, use.Namespace, use.Name)
	}
}
