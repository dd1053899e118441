package placement

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// budget is how many disruptions a PodDisruptionBudget allows, and how many of its pods are taken.
type budget struct {
	allowed, taken int
	covers         []*victim
}

// applyBudgets follows kube-scheduler: a budget with an empty selector covers nothing, and none covers a pod that it
// has counted as disrupted.
func (l *candidates) applyBudgets(budgets []*policyv1.PodDisruptionBudget) {
	if len(budgets) == 0 {
		return
	}
	index := indexByLabel(l.victims)
	for _, pdb := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil || selector.Empty() {
			continue
		}
		b := &budget{allowed: int(pdb.Status.DisruptionsAllowed)}
		for _, v := range index.mayMatch(pdb) {
			if _, counted := pdb.Status.DisruptedPods[v.pod().Name]; !counted && selector.Matches(labels.Set(v.pod().Labels)) {
				v.budgets, b.covers = append(v.budgets, b), append(b.covers, v)
			}
		}
	}
}

// victimsByLabel also has all those of a namespace, under an empty key.
type victimsByLabel map[namespacedLabel][]*victim

type namespacedLabel struct{ namespace, key, value string }

func indexByLabel(victims []*victim) victimsByLabel {
	index := victimsByLabel{}
	for _, v := range victims {
		all := namespacedLabel{namespace: v.pod().Namespace}
		index[all] = append(index[all], v)
		for key, value := range v.pod().Labels {
			label := namespacedLabel{all.namespace, key, value}
			index[label] = append(index[label], v)
		}
	}
	return index
}

// mayMatch lists the victims that have the rarest of a budget's labels.
func (index victimsByLabel) mayMatch(pdb *policyv1.PodDisruptionBudget) []*victim {
	if pdb.Spec.Selector == nil {
		return nil
	}
	fewest := index[namespacedLabel{namespace: pdb.Namespace}]
	for key, value := range pdb.Spec.Selector.MatchLabels {
		if own := index[namespacedLabel{pdb.Namespace, key, value}]; len(own) < len(fewest) {
			fewest = own
		}
	}
	return fewest
}
