package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// limitObject is a ConcurrencyLimit or a ClusterConcurrencyLimit.
type limitObject struct {
	name
	Namespace string
	Spec      v1alpha1.LimitSpec
	Status    v1alpha1.LimitStatus
}

// limitObjects leaves the cluster's limits out for a user who may see only a namespace.
func (e *env) limitObjects(namespace string) ([]limitObject, error) {
	limits, err := listAll[*v1alpha1.ConcurrencyLimit](e, e.Limits(namespace).List, "")
	clusterLimits, clusterErr := listAll[*v1alpha1.ClusterConcurrencyLimit](e, e.ClusterLimits().List, "")
	if apierrors.IsForbidden(clusterErr) {
		e.warn("you may not see ClusterConcurrencyLimits, and one may apply too")
	} else {
		err = cmp.Or(err, clusterErr)
	}
	var objects []limitObject
	for _, l := range clusterLimits {
		objects = append(objects, limitObject{name{v1alpha1.KindClusterConcurrencyLimit, l.Name}, "", l.Spec.LimitSpec, l.Status})
	}
	for _, l := range limits {
		objects = append(objects, limitObject{name{v1alpha1.KindConcurrencyLimit, l.Name}, l.Namespace, l.Spec, l.Status})
	}
	return objects, err
}

func (l limitObject) selects(namespace string, podLabels labels.Set) bool {
	selector, err := l.Spec.Selector.AsSelector()
	return err == nil && (l.Namespace == "" || l.Namespace == namespace) && selector.Matches(podLabels)
}

func (l limitObject) owns(slot v1alpha1.Slot) bool {
	key, shared := pipeline.SharedKey(slot.Limit)
	return shared && key == types.NamespacedName{Namespace: l.Namespace, Name: l.Name}
}

func runLimitOf(record *v1alpha1.RunRecord) (id string, limit v1alpha1.LimitReference) {
	run := record.Status.Run
	return pipeline.RunLimit(record.Namespace, record.Spec.Subject.Kind, run.Pipeline, run.ConcurrencyKey, run.MaxConcurrentRuns != nil)
}

// standIns makes up the records that the scheduler does not keep: of pods and gangs that have limit annotations and are in no run.
func (e *env) standIns(pods []*v1.Pod) (records []*v1alpha1.RunRecord) {
	byOwner := map[namespaced][]*v1.Pod{}
	for _, pod := range oldestFirst(slices.Clone(pods)) {
		if run, task := runOf(pod); run.Name == "" && task.Role == engine.Worker && !task.Done && !podstate.Finished(pod) && slices.Contains(e.profiles, pod.Spec.SchedulerName) {
			names := namesOf(pod)
			owner := namespaced{pod.Namespace, cmp.Or(gangOf(pod), names[max(0, slices.IndexFunc(names, func(n name) bool { return n.Kind != workload.KindJob }))])}
			byOwner[owner] = append(byOwner[owner], pod)
		}
	}
	for _, owner := range slices.SortedFunc(maps.Keys(byOwner), func(a, b namespaced) int { return cmp.Compare(a.namespace+a.String(), b.namespace+b.String()) }) {
		record := &v1alpha1.RunRecord{ObjectMeta: metav1.ObjectMeta{Namespace: owner.namespace}, Spec: v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Kind: owner.Kind, Name: owner.Name}}}
		if record.Status.Run = pipeline.TransientStatus(byOwner[owner]); record.Status.Run != nil {
			if id, _ := runLimitOf(record); id != "" && record.Status.Run.Began {
				record.Status.Run.Slots = []v1alpha1.Slot{{Limit: id}}
			}
			records = append(records, record)
		}
	}
	return records
}

type limitRow struct {
	Namespace string        `json:"namespace,omitempty"`
	Limit     string        `json:"limit"`
	Key       string        `json:"key,omitempty"`
	Unit      v1alpha1.Unit `json:"unit"`
	InUse     int32         `json:"inUse"`
	Max       int32         `json:"max"`
	Waiting   int32         `json:"waiting"`
}

func limitsCommand(e *env) *cobra.Command {
	return e.command(&cobra.Command{Use: "limits", Short: "Show each limit's slots in use, maximum and waiters, by key"}, func([]string) error {
		objects, objectsErr := e.limitObjects(e.namespace)
		records, recordsErr := e.records(e.namespace)
		pods, podsErr := e.pods(e.namespace)
		if err := cmp.Or(objectsErr, recordsErr, podsErr); err != nil {
			return err
		}
		limits := append(objectRows(objects), annotationRows(append(records, e.standIns(pods)...))...)
		if done, err := structured(&e.printer, limits); done {
			return err
		}
		var rows [][]string
		for _, l := range limits {
			rows = append(rows, []string{l.Namespace, l.Limit, l.Key, string(l.Unit), fmt.Sprint(l.InUse), fmt.Sprint(l.Max), fmt.Sprint(l.Waiting)})
		}
		return e.table([]string{"NAMESPACE", "LIMIT", "KEY", "UNIT", "IN USE", "MAX", "WAITING"}, rows,
			map[string]bool{"NAMESPACE": !e.all && e.format != "wide"}, "No limit applies "+e.scope()+".")
	})
}

func objectRows(objects []limitObject) []limitRow {
	rows := []limitRow{}
	for _, l := range objects {
		uses, rest := l.Status.Busiest, v1alpha1.KeyUse{Key: "(other keys)", InUse: l.Status.InUse, Waiting: l.Status.Waiting}
		for _, use := range uses {
			rest.InUse, rest.Waiting = rest.InUse-use.InUse, rest.Waiting-use.Waiting
		}
		if len(uses) == 0 {
			uses = []v1alpha1.KeyUse{{}}
		} else if rest.InUse+rest.Waiting > 0 {
			uses = append(uses, rest)
		}
		for _, use := range uses {
			rows = append(rows, limitRow{l.Namespace, l.String(), use.Key, l.Spec.Unit, use.InUse, l.Spec.Max, use.Waiting})
		}
	}
	return rows
}

func annotationRows(records []*v1alpha1.RunRecord) []limitRow {
	var rows []limitRow
	byKey := map[string]limitRow{}
	for _, record := range records {
		run := record.Status.Run
		finished := record.Status.Phase == v1alpha1.PhaseFinished
		if run == nil || finished && len(run.Slots) == 0 {
			continue
		}
		if run.MaxParallelTasks != nil && !finished {
			rows = append(rows, limitRow{record.Namespace, v1alpha1.KindMaxParallelTasks, nameOf(record).String(), v1alpha1.UnitPods, run.TasksInUse, *run.MaxParallelTasks, run.TasksWaiting})
		}
		id, limit := runLimitOf(record)
		row := cmp.Or(byKey[id], limitRow{Namespace: record.Namespace, Unit: v1alpha1.UnitRuns, Max: math.MaxInt32})
		row.Limit, row.Key = limit.Kind, limit.Name
		if run.MaxConcurrentRuns != nil {
			row.Max = min(row.Max, *run.MaxConcurrentRuns)
		}
		if slices.ContainsFunc(run.Slots, func(slot v1alpha1.Slot) bool { return slot.Limit == id }) {
			row.InUse++
		} else if !finished && run.Cancellation == nil {
			row.Waiting++
		}
		byKey[id] = row
	}
	for _, id := range slices.Sorted(maps.Keys(byKey)) {
		if id != "" && byKey[id].Max < math.MaxInt32 {
			rows = append(rows, byKey[id])
		}
	}
	return rows
}
