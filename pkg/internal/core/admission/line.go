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

// turnLasts is how long a line waits for the cycle of the pod that it has let go.
const turnLasts = time.Second

// lines keep out of the queue the single pods that max holds, and any pod whose Share got worse while it was in the
// queue. Each namespace lets its pods go one at a time: the first that takes a node changes the Share of all the rest.
type lines struct {
	byNamespace map[string]*line
	// held has the pods that are kept out. unfit has the single pods that found no node, and wait in kube-scheduler's queue.
	held, unfit map[types.UID]*linedPod
	// entered holds the Share with which each pod is in the queue, if that is not the zero one.
	entered map[types.UID]plan.Share
	// due holds the namespaces that may let a pod go, and turnEnds rings for those that have.
	due      sets.Set[string]
	turnEnds alarm.Set[string]
}

type line struct {
	held, unfit shapes
	// turn is the pod that was let go, until its cycle ends.
	turn *linedPod
}

// shapes sorts pods by what they ask of their quota, so that one assessment speaks for many.
type shapes map[string]*btree.BTree[*linedPod]

type linedPod struct {
	pod *v1.Pod
	// order has no Share.
	order plan.Order
	// shape, demand and assessment are empty for a pod that waits only for its turn.
	shape      string
	demand     quota.Demand
	assessment quota.Assessment
	// began is true once it has the cycle that it was let go for. It can be let go during the one that held it.
	began bool
}

func (a *linedPod) compare(b *linedPod) int {
	return cmp.Or(a.order.Compare(b.order), podstate.Compare(a.pod, b.pod))
}

func (a *linedPod) before(b *linedPod) bool { return a.compare(b) < 0 }

func (a *linedPod) outranks(b *linedPod) bool {
	return cmp.Or(cmp.Compare(a.order.Priority, b.order.Priority), cmp.Compare(a.order.Promotion, b.order.Promotion)) > 0
}

func (s shapes) add(p *linedPod) {
	if s[p.shape] == nil {
		const degree = 16
		s[p.shape] = btree.New(degree, (*linedPod).before)
	}
	s[p.shape].ReplaceOrInsert(p)
}

func (s shapes) remove(p *linedPod) {
	if s[p.shape].Delete(p); s[p.shape].Len() == 0 {
		delete(s, p.shape)
	}
}

// firsts lists the first pod of each shape, in order.
func (s shapes) firsts() (firsts []*linedPod) {
	for _, pods := range s {
		first, _ := pods.Min()
		firsts = append(firsts, first)
	}
	slices.SortFunc(firsts, (*linedPod).compare)
	return firsts
}

// like lists the pods of a shape, in order.
func (s shapes) like(p *linedPod) (pods []*linedPod) {
	s[p.shape].Ascend(func(other *linedPod) bool {
		pods = append(pods, other)
		return true
	})
	return pods
}

func newLines() lines {
	return lines{
		byNamespace: map[string]*line{}, held: map[types.UID]*linedPod{}, unfit: map[types.UID]*linedPod{},
		entered: map[types.UID]plan.Share{}, due: sets.New[string](),
	}
}

func (l *lines) size() int { return len(l.byNamespace) + len(l.held) + len(l.unfit) + len(l.entered) }

func (l *lines) of(namespace string) *line {
	if l.byNamespace[namespace] == nil {
		l.byNamespace[namespace] = &line{held: shapes{}, unfit: shapes{}}
	}
	return l.byNamespace[namespace]
}

func (l *line) empty() bool { return len(l.held)+len(l.unfit) == 0 && l.turn == nil }

func (l *lines) addHeld(p *linedPod) {
	l.leave(p.pod)
	l.of(p.pod.Namespace).held.add(p)
	l.held[p.pod.UID] = p
}

func (l *lines) addUnfit(p *linedPod) {
	l.leave(p.pod)
	l.of(p.pod.Namespace).unfit.add(p)
	l.unfit[p.pod.UID] = p
}

// leave takes a pod out of its line, and ends its turn.
func (l *lines) leave(pod *v1.Pod) {
	own := l.byNamespace[pod.Namespace]
	if own == nil {
		return
	}
	if p := l.held[pod.UID]; p != nil {
		own.held.remove(p)
		delete(l.held, pod.UID)
	}
	l.dropUnfit(pod)
	if l.turnOf(pod) != nil {
		l.nextTurn(pod.Namespace)
	}
	l.due.Insert(pod.Namespace)
}

func (l *lines) dropUnfit(pod *v1.Pod) {
	if p := l.unfit[pod.UID]; p != nil {
		l.byNamespace[pod.Namespace].unfit.remove(p)
		delete(l.unfit, pod.UID)
	}
}

// turnOf is nil unless the pod has its line's turn.
func (l *lines) turnOf(pod *v1.Pod) *linedPod {
	if own := l.byNamespace[pod.Namespace]; own != nil && own.turn != nil && own.turn.pod.UID == pod.UID {
		return own.turn
	}
	return nil
}

func (l *lines) cycleBegan(pod *v1.Pod) {
	l.dropUnfit(pod)
	if turn := l.turnOf(pod); turn != nil {
		turn.began = true
	}
}

func (l *lines) cycleEnded(pod *v1.Pod) {
	if turn := l.turnOf(pod); turn != nil && turn.began {
		l.nextTurn(pod.Namespace)
	}
}

func (l *lines) nextTurn(namespace string) {
	l.byNamespace[namespace].turn = nil
	l.turnEnds.Set(namespace, time.Time{})
	l.due.Insert(namespace)
}
