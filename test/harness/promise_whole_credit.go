package harness

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// credit says how far the members that have succeeded lower a gang's quorum.
type credit struct {
	// succeeded counts members by controlling owner. The empty owner is that of the pods without one.
	succeeded map[types.UID]int
	// cohorts holds, for each owner, those that share its credit. jobSets holds one owner of each restart attempt.
	cohorts map[types.UID]sets.Set[types.UID]
	jobSets map[string]types.UID
	// admitted holds the owners that have had a pod bound.
	admitted sets.Set[types.UID]
}

func newCredit() *credit {
	return &credit{succeeded: map[types.UID]int{}, cohorts: map[types.UID]sets.Set[types.UID]{}, jobSets: map[string]types.UID{}, admitted: sets.New[types.UID]()}
}

func ownerOf(pod *v1.Pod) types.UID {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return ref.UID
	}
	return ""
}

// earns reports whether the event is a success that the pod's controller will not make up for with another pod.
func (w *world) earns(e Event) bool {
	if !succeeds(e) || e.New.Spec.RestartPolicy == v1.RestartPolicyAlways {
		return false
	}
	if cmp.Or(e.Old, e.New).DeletionTimestamp == nil {
		return true
	}
	job := w.jobs[ownerOf(e.New)]
	return job != nil && ptr.Deref(job.Spec.PodReplacementPolicy, "") == batchv1.Failed
}

// meet takes every member, to join the Jobs of a JobSet.
func (c *credit) meet(pod *v1.Pod) {
	const prefix = "jobset.sigs.k8s.io/"
	if name := pod.Labels[prefix+"jobset-name"]; name != "" {
		attempt := strings.Join([]string{name, pod.Labels[prefix+"jobset-uid"], pod.Labels[prefix+"restart-attempt"]}, "/")
		c.jobSets[attempt] = cmp.Or(c.jobSets[attempt], ownerOf(pod))
		c.join(c.jobSets[attempt], ownerOf(pod))
	}
}

// admit joins the owner of a pod that is bound with those of the members that it will run beside.
func (c *credit) admit(pod *v1.Pod, alive map[types.UID]*v1.Pod) {
	c.admitted.Insert(ownerOf(pod))
	for _, other := range alive {
		c.join(ownerOf(pod), ownerOf(other))
	}
}

func (c *credit) join(a, b types.UID) {
	if a == b || c.cohorts[a].Has(b) {
		return
	}
	cohort := c.cohorts[a].Union(c.cohorts[b]).Insert(a, b)
	for owner := range cohort {
		c.cohorts[owner] = cohort
	}
}

// cohortOf holds the owners of the pods, and all that share their credit.
func (c *credit) cohortOf(pods []*v1.Pod) sets.Set[types.UID] {
	cohort := sets.New[types.UID]()
	for _, pod := range pods {
		cohort.Insert(ownerOf(pod))
		maps.Copy(cohort, c.cohorts[ownerOf(pod)])
	}
	return cohort
}

// of is by how many members the quorum of an attempt with these pods is below minMember. Pods without an owner start
// again once minMember have succeeded.
func (c *credit) of(pods []*v1.Pod, minMember int, jobs map[types.UID]*batchv1.Job) int {
	cohort, total := c.cohortOf(pods), 0
	if most, known := c.atOnce(cohort, jobs); known {
		return max(0, minMember-most)
	}
	if c.succeeded[""] >= minMember && cohort.Has("") {
		delete(c.succeeded, "")
	}
	for owner := range cohort {
		total += c.succeeded[owner]
	}
	return total
}

// atOnce is how many pods the owners may still run together. It is known if all are Jobs, and one has started.
func (c *credit) atOnce(owners sets.Set[types.UID], jobs map[types.UID]*batchv1.Job) (most int, known bool) {
	for owner := range owners {
		job := jobs[owner]
		if job == nil {
			return 0, false
		}
		most += mayRun(job, max(c.succeeded[owner], int(job.Status.Succeeded)))
		known = known || c.admitted.Has(owner)
	}
	return most, known
}

func mayRun(job *batchv1.Job, succeeded int) int {
	for _, condition := range job.Status.Conditions {
		if condition.Status == v1.ConditionTrue && condition.Type != batchv1.JobSuspended {
			return 0
		}
	}
	parallelism := int(ptr.Deref(job.Spec.Parallelism, 1))
	completions := int(ptr.Deref(job.Spec.Completions, int32(parallelism)))
	return max(0, min(parallelism, completions-succeeded-countIndexes(ptr.Deref(job.Status.FailedIndexes, ""))))
}

// countIndexes reads a list such as "1,3-5".
func countIndexes(list string) (n int) {
	for interval := range strings.SplitSeq(list, ",") {
		var first, last int
		switch read, _ := fmt.Sscanf(interval, "%d-%d", &first, &last); read {
		case 1:
			n++
		case 2:
			n += last - first + 1
		}
	}
	return n
}
