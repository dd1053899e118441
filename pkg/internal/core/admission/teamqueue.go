package admission

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// grantLasts is how long a queue waits for the cycle of the pod that it has let go.
const grantLasts = time.Second

// teamQueues keep out of the active queue the single pods that max holds, and any pod whose Share got worse while it was in the
// queue. Each namespace lets its pods go one at a time: the first that takes a node changes the Share of all the rest.
type teamQueues struct {
	byNamespace map[string]*teamQueue
	// gated has the pods that are kept out. unfit has the single pods that found no node, and wait in kube-scheduler's queue.
	gated, unfit map[types.UID]*queuedPod
	// entered holds the Share with which each pod is in the queue, if that is not the zero one.
	entered map[types.UID]plan.Share
	// due holds the namespaces that may let a pod go, and grantEnds rings for those that have.
	due       sets.Set[string]
	grantEnds alarm.Set[string]
}

type teamQueue struct {
	gated, unfit shapes
	// grant is the pod that was let go, until its cycle ends.
	grant *queuedPod
}

// shapes sorts pods by what they ask of their quota, so that one assessment speaks for many.
type shapes map[string]*btree.BTree[*queuedPod]

type queuedPod struct {
	pod *v1.Pod
	// order has no Share.
	order plan.Order
	// shape, request and assessment are empty for a pod that waits only for its grant.
	shape      string
	request    quota.Request
	assessment quota.Assessment
	// began is true once it has the cycle that it was let go for. It can be let go during the one that gated it.
	began bool
}

func (a *queuedPod) compare(b *queuedPod) int {
	return cmp.Or(a.order.Compare(b.order), podstate.Compare(a.pod, b.pod))
}

func (a *queuedPod) before(b *queuedPod) bool { return a.compare(b) < 0 }

func (a *queuedPod) outranks(b *queuedPod) bool {
	return cmp.Or(cmp.Compare(a.order.Priority, b.order.Priority), cmp.Compare(a.order.Promotion, b.order.Promotion)) > 0
}

func (s shapes) add(p *queuedPod) {
	if s[p.shape] == nil {
		const degree = 16
		s[p.shape] = btree.New(degree, (*queuedPod).before)
	}
	s[p.shape].ReplaceOrInsert(p)
}

func (s shapes) remove(p *queuedPod) {
	if s[p.shape].Delete(p); s[p.shape].Len() == 0 {
		delete(s, p.shape)
	}
}

// firsts lists the first pod of each shape, in order.
func (s shapes) firsts() (firsts []*queuedPod) {
	for _, pods := range s {
		first, _ := pods.Min()
		firsts = append(firsts, first)
	}
	slices.SortFunc(firsts, (*queuedPod).compare)
	return firsts
}

// like lists the pods of a shape, in order.
func (s shapes) like(p *queuedPod) (pods []*queuedPod) {
	s[p.shape].Ascend(func(other *queuedPod) bool {
		pods = append(pods, other)
		return true
	})
	return pods
}

func newTeamQueues() teamQueues {
	return teamQueues{
		byNamespace: map[string]*teamQueue{}, gated: map[types.UID]*queuedPod{}, unfit: map[types.UID]*queuedPod{},
		entered: map[types.UID]plan.Share{}, due: sets.New[string](),
	}
}

func (l *teamQueues) size() int {
	return len(l.byNamespace) + len(l.gated) + len(l.unfit) + len(l.entered)
}

func (l *teamQueues) of(namespace string) *teamQueue {
	if l.byNamespace[namespace] == nil {
		l.byNamespace[namespace] = &teamQueue{gated: shapes{}, unfit: shapes{}}
	}
	return l.byNamespace[namespace]
}

func (l *teamQueue) empty() bool { return len(l.gated)+len(l.unfit) == 0 && l.grant == nil }

func (l *teamQueues) addGated(p *queuedPod) {
	l.leave(p.pod)
	l.of(p.pod.Namespace).gated.add(p)
	l.gated[p.pod.UID] = p
}

func (l *teamQueues) addUnfit(p *queuedPod) {
	l.leave(p.pod)
	l.of(p.pod.Namespace).unfit.add(p)
	l.unfit[p.pod.UID] = p
}

// leave takes a pod out of its queue, and ends its grant.
func (l *teamQueues) leave(pod *v1.Pod) {
	own := l.byNamespace[pod.Namespace]
	if own == nil {
		return
	}
	if p := l.gated[pod.UID]; p != nil {
		own.gated.remove(p)
		delete(l.gated, pod.UID)
	}
	l.dropUnfit(pod)
	if l.grantOf(pod) != nil {
		l.endGrant(pod.Namespace)
	}
	l.due.Insert(pod.Namespace)
}

func (l *teamQueues) dropUnfit(pod *v1.Pod) {
	if p := l.unfit[pod.UID]; p != nil {
		l.byNamespace[pod.Namespace].unfit.remove(p)
		delete(l.unfit, pod.UID)
	}
}

// grantOf is nil unless the pod has its queue's grant.
func (l *teamQueues) grantOf(pod *v1.Pod) *queuedPod {
	if own := l.byNamespace[pod.Namespace]; own != nil && own.grant != nil && own.grant.pod.UID == pod.UID {
		return own.grant
	}
	return nil
}

func (l *teamQueues) cycleBegan(pod *v1.Pod) {
	l.dropUnfit(pod)
	if grant := l.grantOf(pod); grant != nil {
		grant.began = true
	}
}

func (l *teamQueues) cycleEnded(pod *v1.Pod) {
	if grant := l.grantOf(pod); grant != nil && grant.began {
		l.endGrant(pod.Namespace)
	}
}

func (l *teamQueues) endGrant(namespace string) {
	l.byNamespace[namespace].grant = nil
	l.grantEnds.Set(namespace, time.Time{})
	l.due.Insert(namespace)
}
