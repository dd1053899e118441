package harness

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// quotas is the story of each namespace's ElasticQuotas.
type quotas struct {
	objects  map[string]map[types.UID]*pgv1alpha1.ElasticQuota
	versions map[string][]*quotaVersion
	// claims is nil unless the checker reads them.
	claims versions[*resourceapi.ResourceClaim]
}

// quotaVersion is what applied to a namespace from a moment on. It is empty while there is no quota.
type quotaVersion struct {
	pgv1alpha1.ElasticQuotaSpec
	began moment
	// observed is when its status was first written, which the scheduler cannot do from an older version.
	observed moment
}

// moment is when the checker heard of a write, and the revision that orders it among those of other streams.
type moment struct {
	at       time.Time
	revision int64
}

func newQuotas() *quotas {
	return &quotas{objects: map[string]map[types.UID]*pgv1alpha1.ElasticQuota{}, versions: map[string][]*quotaVersion{}}
}

func (q *quotas) quota(quota *pgv1alpha1.ElasticQuota, deleted bool, at time.Time) {
	namespace, now := quota.Namespace, moment{at, revisionOf(quota)}
	if !q.isTeam(namespace) {
		q.objects[namespace], q.versions[namespace] = map[types.UID]*pgv1alpha1.ElasticQuota{}, []*quotaVersion{{}}
	}
	before := q.applying(namespace)
	if q.objects[namespace][quota.UID] = quota; deleted {
		delete(q.objects[namespace], quota.UID)
	}
	switch after, current := q.applying(namespace), q.current(namespace); {
	case after.UID != before.UID || !equality.Semantic.DeepEqual(after.Spec, before.Spec):
		q.versions[namespace] = append(q.versions[namespace], &quotaVersion{ElasticQuotaSpec: after.Spec, began: now})
	case current.observed.at.IsZero() && !equality.Semantic.DeepEqual(after.Status, before.Status):
		current.observed = now
	}
}

// applying is a namespace's oldest quota, or an empty one.
func (q *quotas) applying(namespace string) *pgv1alpha1.ElasticQuota {
	if len(q.objects[namespace]) == 0 {
		return &pgv1alpha1.ElasticQuota{}
	}
	return slices.MinFunc(slices.Collect(maps.Values(q.objects[namespace])), func(a, b *pgv1alpha1.ElasticQuota) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}

// isTeam reports whether a namespace has ever had a quota.
func (q *quotas) isTeam(namespace string) bool { return len(q.versions[namespace]) > 0 }

// mayReclaim reports whether quotas could ever let one pod take the room of another.
func (q *quotas) mayReclaim(claimant, victim *v1.Pod) bool {
	return claimant.Namespace != victim.Namespace && q.isTeam(claimant.Namespace) && q.isTeam(victim.Namespace) && isMusters(victim)
}

func (q *quotas) current(namespace string) *quotaVersion {
	if all := q.versions[namespace]; len(all) > 0 {
		return all[len(all)-1]
	}
	return &quotaVersion{}
}

// decision bounds when the scheduler decided on a write.
type decision struct {
	// after has a time and a revision that both came before it, and heardOf is until when it knew of every event.
	after   moment
	heardOf time.Time
	// written is the write's revision.
	written int64
}

// possible lists the versions of a namespace's quota that a decision may have gone by.
func (q *quotas) possible(namespace string, d decision) []*quotaVersion {
	possible := []*quotaVersion{{}}
	for _, v := range q.versions[namespace] {
		observed := !v.observed.at.IsZero() && (v.observed.revision < d.after.revision || v.observed.at.Before(d.after.at))
		switch {
		case v.began.revision > d.written:
		case observed || v.began.at.Before(d.heardOf):
			possible = []*quotaVersion{v}
		default:
			possible = append(possible, v)
		}
	}
	return possible
}

// guarantee is the min of a resource, if that is named and makes sense.
func (v *quotaVersion) guarantee(name v1.ResourceName) (least resource.Quantity, named bool) {
	least, named = v.Min[name]
	most, capped := v.Max[name]
	return least, named && least.Sign() >= 0 && (!capped || least.Cmp(most) <= 0)
}

// use adds up what the containers of some pods request. The devices of a claim count once, under their class's name.
func (q *quotas) use(name v1.ResourceName, pods ...*v1.Pod) *resource.Quantity {
	total, claims := &resource.Quantity{}, sets.New[types.NamespacedName]()
	class, isClass := strings.CutPrefix(string(name), resourceapi.ResourceDeviceClassPrefix)
	for _, pod := range pods {
		for i := range pod.Spec.Containers {
			total.Add(pod.Spec.Containers[i].Resources.Requests[name])
		}
		for i := 0; isClass && i < len(pod.Spec.ResourceClaims); i++ {
			if claim, _, _ := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); claim != nil {
				claims.Insert(types.NamespacedName{Namespace: pod.Namespace, Name: *claim})
			}
		}
	}
	for key := range claims {
		total.Add(*resource.NewQuantity(q.devices(key, class), resource.DecimalSI))
	}
	return total
}

func (q *quotas) devices(claim types.NamespacedName, class string) (count int64) {
	for _, v := range slices.Backward(q.claims[claim]) {
		if v.object == nil {
			continue
		}
		for _, request := range v.object.Spec.Devices.Requests {
			if request.Exactly != nil && request.Exactly.DeviceClassName == class {
				count += request.Exactly.Count
			}
		}
		break
	}
	return count
}

// useWithQuorum is the use of some pods together with the smallest so many of the waiting ones, and at least one.
func (q *quotas) useWithQuorum(name v1.ResourceName, inUse, waiting []*v1.Pod, need int) *resource.Quantity {
	bySize := slices.SortedFunc(slices.Values(waiting), func(a, b *v1.Pod) int { return q.use(name, a).Cmp(*q.use(name, b)) })
	return q.use(name, slices.Concat(inUse, bySize[:min(max(1, need), len(waiting))])...)
}

// withinMin reports whether the smallest so many of the waiting pods ask for something that min names, and stay within
// it beside the pods in use.
func (q *quotas) withinMin(v *quotaVersion, inUse, waiting []*v1.Pod, need int) (within bool) {
	for name := range v.Min {
		least, named := v.guarantee(name)
		if !named || q.use(name, waiting...).IsZero() {
			continue
		}
		if q.useWithQuorum(name, inUse, waiting, need).Cmp(least) > 0 {
			return false
		}
		within = true
	}
	return within
}

// borrows is 0 for pods that are within their min now, and else 1, which is their order in the queue.
func (w *world) borrows(need int, pods ...*v1.Pod) int {
	quota := w.quotas.current(pods[0].Namespace)
	if len(quota.Min)+len(quota.Max) == 0 {
		return 1
	}
	if w.quotas.withinMin(quota, w.boundBeside(pods), pods, need) {
		return 0
	}
	return 1
}

// aboveMax reports whether so many of the pods would take their team above its max now.
func (w *world) aboveMax(need int, pods ...*v1.Pod) bool {
	for name, most := range w.quotas.current(pods[0].Namespace).Max {
		if !w.quotas.use(name, pods...).IsZero() && w.quotas.useWithQuorum(name, w.boundBeside(pods), pods, need).Cmp(most) > 0 {
			return true
		}
	}
	return false
}

// boundBeside lists the other pods of their namespace that have a node.
func (w *world) boundBeside(pods []*v1.Pod) (bound []*v1.Pod) {
	for _, pod := range w.pods {
		if pod.Namespace == pods[0].Namespace && pod.Spec.NodeName != "" && !slices.Contains(pods, pod) {
			bound = append(bound, pod)
		}
	}
	return bound
}
