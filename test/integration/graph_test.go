package integration

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// nestedWorkflow has templates that each call the next.
func nestedWorkflow(s *scenario.Scenario, depth int) *unstructured.Unstructured {
	var templates strings.Builder
	for i := range depth {
		fmt.Fprintf(&templates, `{name: level-%d, steps: [[{name: %s, template: level-%d}]]}, `, i, strings.Repeat("s", 45), i+1)
	}
	return s.Parse(fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: nested}, status: {phase: Running},
  spec: {schedulerName: muster, entrypoint: level-0, templates: [%s{name: level-%d, container: {}}]}}`, &templates, depth))
}

func deepGraphFallsBackAndCostsMemoryInProportion(s *scenario.Scenario, scrape func() string) {
	// Decoding JSON into maps takes tens of times its size. Expanding these templates in full takes thousands.
	const mostPerByte = 200
	// All that is ever allocated bounds the peak, whenever the collector runs.
	allocated := func() float64 {
		bytes, found := h.Sum(scrape(), "go_gc_heap_allocs_bytes_total|go_gc_heap_allocs_bytes")
		if !found {
			s.T.Fatal("the scheduler reports no allocations")
		}
		return bytes
	}
	object := nestedWorkflow(s, 2500)
	text, err := object.MarshalJSON()
	s.Must(err)

	before := allocated()
	s.Bind(argo.submit(s, object, annotations{v1alpha1.AnnotationMaxParallelTasks: "1"}).begin().first)
	record := s.Record("nested", scenario.InPhase(v1alpha1.PhaseRunning))
	perByte := (allocated() - before) / float64(len(text))
	s.T.Logf("a Workflow of %d KiB cost %.0f times its size", len(text)>>10, perByte)
	if perByte > mostPerByte {
		s.T.Errorf("it may cost %d times", mostPerByte)
	}
	order := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionCriticalPath)
	if order == nil || order.Status != metav1.ConditionFalse || order.Reason != v1alpha1.ReasonArrivalOrder || !strings.Contains(order.Message, "100 ") {
		s.T.Errorf("the record does not name the greatest depth: %v", order)
	}
}
