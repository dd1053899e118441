package metrics

import (
	"testing"
	"time"

	"k8s.io/component-base/metrics"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

func TestScrapeReadsTheRecordsWithoutTheWritersLock(t *testing.T) {
	c, free := newUsageCollector(), false
	c.meter = &usage.Meter{}
	c.records = func(time.Time) ([]*v1alpha1.RunRecord, usage.Readings) {
		if free = c.mu.TryLock(); free {
			c.mu.Unlock()
		}
		return nil, nil
	}
	if c.CollectWithStability(make(chan metrics.Metric)); !free {
		t.Error("a writer would wait for the scrape")
	}
}
