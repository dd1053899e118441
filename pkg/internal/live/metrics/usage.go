package metrics

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

// usageCollector works usage out from the records when it is scraped, as the kubectl plugin does. It reports nothing
// before StartUsage.
type usageCollector struct {
	metrics.BaseStableCollector
	descs map[string]*metrics.Desc

	// mu is all that the writers of records take. It guards what they have stored since the last scrape.
	mu     sync.Mutex
	stored usage.Readings

	// scraping guards the rest, and is taken before mu.
	scraping sync.Mutex
	meter    *usage.Meter
	records  Records
	prices   usage.Prices
}

// Records returns those in memory, and what the others have of the last day, which is nil while that is not known.
type Records func(now time.Time) (held []*v1alpha1.RunRecord, others usage.Readings)

var usageMetrics = newUsageCollector()

func newUsageCollector() *usageCollector {
	c := &usageCollector{descs: map[string]*metrics.Desc{}, stored: usage.Readings{}}
	for _, m := range []Definition{usageHours, usageCost, lastDayHours, lastDayCost} {
		c.descs[m.Name] = metrics.NewDesc(m.Name, m.Help, m.Labels, nil, metrics.ALPHA, "")
	}
	return c
}

// StartUsage has the usage metrics reported. It must come after the records are loaded, and before any is written.
func StartUsage(records Records, prices usage.Prices) {
	c := usageMetrics
	c.scraping.Lock()
	defer c.scraping.Unlock()
	held, _ := records(time.Now())
	c.meter, c.records, c.prices = usage.NewMeter(held, time.Now()), records, prices
}

// AddUsage counts usage that has been stored.
func AddUsage(namespace string, growth map[v1.ResourceName]v1alpha1.ResourceUsage) {
	if len(growth) == 0 {
		return
	}
	c := usageMetrics
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored.AddGrowth(namespace, growth)
}

func (c *usageCollector) takeStored() usage.Readings {
	c.mu.Lock()
	defer c.mu.Unlock()
	stored := c.stored
	c.stored = usage.Readings{}
	return stored
}

func (c *usageCollector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c *usageCollector) CollectWithStability(out chan<- metrics.Metric) {
	c.scraping.Lock()
	defer c.scraping.Unlock()
	if c.meter == nil {
		return
	}
	// This comes before the records, or a pod that ends in between would count both as running and as ended.
	c.meter.Add(c.takeStored())
	now := time.Now().Truncate(time.Second)
	records, lastDay := c.records(now)
	emit := func(hours, cost Definition, kind metrics.ValueType, readings usage.Readings) {
		for series, reading := range readings {
			unit, _ := usage.Unit(series.Resource)
			out <- metrics.NewLazyConstMetric(c.descs[hours.Name], kind, usage.Tidy(reading.Amount), series.Namespace, string(series.Resource), unit)
			if reading.Cost > 0 || c.prices[series.Resource] > 0 {
				out <- metrics.NewLazyConstMetric(c.descs[cost.Name], kind, usage.Tidy(reading.Cost), series.Namespace, string(series.Resource))
			}
		}
	}
	emit(usageHours, usageCost, metrics.CounterValue, c.meter.Read(records, now))
	if lastDay != nil {
		lastDay.Add(usage.LastDayAt(now).Totals(records, now))
		emit(lastDayHours, lastDayCost, metrics.GaugeValue, lastDay)
	}
}
