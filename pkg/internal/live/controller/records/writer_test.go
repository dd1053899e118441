package records

import (
	"strings"
	"testing"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func TestPrunedBreakdownIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	ctx, w := klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log)))), &Writer{}
	sent := v1alpha1.RunRecordStatus{Breakdown: &v1alpha1.UsageBreakdown{}}
	w.checkBreakdown(ctx, &sent, &v1alpha1.RunRecord{Status: sent})
	w.checkBreakdown(ctx, &v1alpha1.RunRecordStatus{}, &v1alpha1.RunRecord{})
	if log.Len() > 0 {
		t.Fatalf("nothing was pruned, and the log has %s", &log)
	}
	for range 2 {
		w.checkBreakdown(ctx, &sent, &v1alpha1.RunRecord{})
	}
	if strings.Count(log.String(), "CRD is of an older release") != 1 {
		t.Errorf("the log has %q", &log)
	}
}
