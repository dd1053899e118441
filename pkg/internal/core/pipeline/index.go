package pipeline

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

// term is something that is true of a pod. With an empty key it is true of every pod in its scope.
type term struct {
	// scope is a namespace, or empty for the cluster.
	scope string
	// ofNamespace is true for a label of the pod's namespace, and anyValue for one that only has to exist.
	ofNamespace, anyValue bool
	key, value            string
}

// limitIndex finds the limit objects that may select a pod, at a cost that does not grow with the others. Each is
// under the terms of one of its requirements, so that every pod it selects has one of them.
type limitIndex map[term]sets.Set[*sharedLimit]

// add takes the requirement that the fewest limits are under so far, since one that all have would tell none apart.
func (x limitIndex) add(l *sharedLimit) {
	l.terms = []term{{scope: l.scope}}
	fewest := -1
	for _, terms := range append(termsOf(l.pods, term{scope: l.scope}), termsOf(l.namespaces, term{scope: l.scope, ofNamespace: true})...) {
		others := 0
		for _, t := range terms {
			others += len(x[t])
		}
		if fewest < 0 || others < fewest {
			l.terms, fewest = terms, others
		}
	}
	for _, t := range l.terms {
		if x[t] == nil {
			x[t] = sets.New[*sharedLimit]()
		}
		x[t].Insert(l)
	}
}

func (x limitIndex) remove(l *sharedLimit) {
	for _, t := range l.terms {
		if len(x[t].Delete(l)) == 0 {
			delete(x, t)
		}
	}
}

// termsOf lists, for each requirement that needs a label, the terms of which one must be true.
func termsOf(selector labels.Selector, base term) (choices [][]term) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		t := base
		switch t.key = r.Key(); r.Operator() {
		case selection.Equals, selection.In:
			var terms []term
			for _, t.value = range r.ValuesUnsorted() {
				terms = append(terms, t)
			}
			choices = append(choices, terms)
		case selection.Exists:
			t.anyValue = true
			choices = append(choices, []term{t})
		default:
		}
	}
	return choices
}

// candidates lists the limits that may select a pod with some labels in a namespace. It can list one twice.
func (x limitIndex) candidates(namespace string, ofNamespace, ofPod labels.Set) (found []*sharedLimit) {
	visit := func(t term) {
		for l := range x[t] {
			found = append(found, l)
		}
	}
	visitLabels := func(base term, set labels.Set) {
		for key, value := range set {
			visit(term{scope: base.scope, ofNamespace: base.ofNamespace, key: key, value: value})
			visit(term{scope: base.scope, ofNamespace: base.ofNamespace, key: key, anyValue: true})
		}
	}
	for _, scope := range []string{"", namespace} {
		visit(term{scope: scope})
		visitLabels(term{scope: scope}, ofPod)
	}
	visitLabels(term{ofNamespace: true}, ofNamespace)
	return found
}
