package placement

import (
	"errors"
	"math"
	"reflect"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// spreadState is PodTopologySpread's cycle state. The plugin keeps its global minimum right only while pods change on one
// node. After a plan's changes it is too high, so that any skew would pass. The state's type is not exported.
type spreadState struct {
	// counts and paths have an entry for each constraint. stale is true when the counts have changed.
	counts []map[string]int
	paths  reflect.Value
	stale  bool
}

func readSpreadState(state fwk.CycleState) (spreadState, error) {
	data, err := state.Read("PreFilter" + names.PodTopologySpread)
	if err != nil {
		return spreadState{}, err
	}
	fields := reflect.Indirect(reflect.ValueOf(data))
	if counts, paths := fields.FieldByName("TpValueToMatchNum"), fields.FieldByName("CriticalPaths"); counts.IsValid() && paths.IsValid() {
		if counts, ok := reflect.TypeAssert[[]map[string]int](counts); ok {
			return spreadState{counts: counts, paths: paths}, nil
		}
	}
	return spreadState{}, errors.New("the state of PodTopologySpread has an unknown form")
}

// correct sets each constraint's global minimum from its counts.
func (s *spreadState) correct() {
	for i := range s.counts {
		least := math.MaxInt32
		for _, n := range s.counts[i] {
			least = min(least, n)
		}
		s.paths.Index(i).Elem().Index(0).FieldByName("MatchNum").SetInt(int64(least))
	}
	s.stale = false
}
