package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func withPrefix(prefix string, names []string) int {
	return len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) }))
}

func TestGangTakesNoMoreFromABudgetThanItAllows(t *testing.T) {
	w := newWorld(t, "{}", slices.Repeat([]int{2}, 60)...)
	victims := w.victims()
	w.budget("role", "covered", 15)
	for i := range 60 {
		w.plain("covered", 1, on(fmt.Sprint("n", i)), role("covered"))
		w.plain("higher", 1, on(fmt.Sprint("n", i)), priority(1))
	}
	w.gang("g", 50, priority(2))
	if w.evicted(victims, 50); withPrefix("covered", *victims) != 15 {
		t.Fatalf("the victims are %v", *victims)
	}
}

func TestGangTakesTheNodesOfARackThatItsVictimHasOpened(t *testing.T) {
	w := newWorld(t, "{}")
	victims := w.victims()
	w.plain("repels", 1, on(w.domain(rack, "a", 1, 1, 1)[0]), awayFrom("g", rack))
	for _, node := range w.domain(rack, "b", slices.Repeat([]int{1}, 1000)...) {
		w.plain("higher", 1, on(node), priority(1))
	}
	g := w.gang("g", 4, role("g"), priority(2))
	w.evicted(victims, 2)
	w.wait(time.Minute)
	w.bound(4, g...)
}
