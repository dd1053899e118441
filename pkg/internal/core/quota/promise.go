package quota

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// promise is the charge for pods that have no node yet: those of an attempt, or those that wait for victims to exit.
type promise struct {
	holder types.NamespacedName
	pods   map[*entry]capacity.Resources
	// total is for the pods that still wait, and asked for all that ever did.
	total, asked sums
}

// Promise adds pods to the charge of a gang, or of a single pod under a name of its own. Each leaves it when it gets a node.
func (l *Ledger) Promise(holder types.NamespacedName, pods []*v1.Pod) {
	if !l.Has(holder.Namespace) {
		return
	}
	t, all := l.teams[holder.Namespace], Request{}
	for _, pod := range pods {
		e := l.pods[pod.UID]
		if e == nil || e.assumed || e.pod.Spec.NodeName != "" {
			continue
		}
		l.withdraw(e)
		if l.promises[holder] == nil {
			l.promises[holder] = &promise{holder: holder, pods: map[*entry]capacity.Resources{}, total: sums{}, asked: sums{}}
		}
		own := Request{}
		for _, name := range e.load().claims {
			if !all.claims.Has(name) {
				own.addClaim(name)
				all.addClaim(name)
			}
		}
		own.requests = e.requests
		amounts := t.need(own)
		e.promise, l.promises[holder].pods[e] = l.promises[holder], amounts
		e.promise.total.add(amounts, +1)
		e.promise.asked.add(amounts, +1)
		t.promised.add(amounts, +1)
	}
	l.touch(t)
}

// Release ends a holder's promise, if it has one.
func (l *Ledger) Release(holder types.NamespacedName) {
	if p := l.promises[holder]; p != nil {
		for e := range p.pods {
			l.withdraw(e)
		}
	}
}

func (l *Ledger) withdraw(e *entry) {
	p := e.promise
	if p == nil {
		return
	}
	p.total.add(p.pods[e], -1)
	e.team.promised.add(p.pods[e], -1)
	if delete(p.pods, e); len(p.pods) == 0 {
		delete(l.promises, p.holder)
	}
	e.promise = nil
	l.touch(e.team)
}
