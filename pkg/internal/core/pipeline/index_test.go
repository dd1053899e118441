package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// counting is a selector that counts how often it is asked.
type counting struct {
	labels.Selector
	matches *int
}

func (c counting) Matches(set labels.Labels) bool {
	*c.matches++
	return c.Selector.Matches(set)
}

// teams has a limit and five pods for each team, all in one namespace.
type teams struct {
	*Registry
	now     time.Time
	matches int
}

func parse(selector string) labels.Selector {
	parsed, err := labels.Parse(selector)
	if err != nil {
		panic(err)
	}
	return parsed
}

func (c *teams) limit(namespace, name, pods, namespaces string) {
	c.SetLimit(types.NamespacedName{Namespace: namespace, Name: name},
		LimitObject{max: 1, unit: v1alpha1.UnitPods, pods: counting{parse(pods), &c.matches}, namespaces: counting{parse(namespaces), &c.matches}}, c.now)
}

func (c *teams) pod(namespace, name string, podLabels labels.Set) {
	c.SetPod(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + name), Labels: podLabels}}, Profile{Limits: true}, c.now)
}

func (c *teams) start(size int) {
	c.Registry = NewRegistry(Config{})
	c.SetNamespace("ci", labels.Set{}, c.now)
	for i := range size {
		c.limit("ci", fmt.Sprint("team-", i), fmt.Sprint("app=build,team=", i), "")
		c.limit("", fmt.Sprint("tenant-", i), "", fmt.Sprint("tenant=", i))
		c.limit("", fmt.Sprint("paid-", i), fmt.Sprint("paid-", i), "paid")
	}
	for i := range 5 * size {
		c.pod("ci", fmt.Sprint("pod-", i), labels.Set{"app": "build", "team": fmt.Sprint(i / 5)})
	}
}

func TestSelectorMatchesGrowNoFasterThanThePods(t *testing.T) {
	for _, event := range []struct {
		name string
		do   func(c *teams, size int)
		// growth is by how much the matches may grow at ten times the size.
		growth int
	}{
		{"a start", (*teams).start, 10},
		{"a limit that selects nothing", func(c *teams, _ int) { c.limit("ci", "new", "team=none", "") }, 10},
		{"a cluster's limit", func(c *teams, _ int) { c.limit("", "new", "team=1", "") }, 10},
		{"an edit", func(c *teams, _ int) { c.limit("ci", "team-1", "team=2", "") }, 10},
		{"a deletion", func(c *teams, _ int) { c.DeleteLimit(types.NamespacedName{Namespace: "ci", Name: "team-1"}, c.now) }, 10},
		{"a namespace's labels", func(c *teams, _ int) { c.SetNamespace("ci", labels.Set{"tenant": "1", "paid": "true"}, c.now) }, 10},
		{"a limit in another namespace", func(c *teams, _ int) { c.limit("other", "new", "", "") }, 1},
		{"a new pod", func(c *teams, _ int) { c.pod("ci", "new", labels.Set{"app": "build", "team": "1"}) }, 1},
	} {
		t.Run(event.name, func(t *testing.T) {
			matchesAt := func(size int) int {
				c := &teams{}
				c.start(size)
				c.matches = 0
				event.do(c, size)
				return c.matches
			}
			if small, large := matchesAt(10), matchesAt(100); large > event.growth*small*11/10 {
				t.Errorf("it takes %d matches with 10 teams and %d with 100, want at most %d times as many", small, large, event.growth)
			}
		})
	}
}

func TestEachLimitHasThePodsThatItSelectsWhateverChanges(t *testing.T) {
	selector := rapid.SampledFrom([]string{"", "a=1", "a=2", "a in (1,2)", "a notin (1)", "a", "!a", "a=1,b=1", "b,a!=2", "b="})
	set := rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), rapid.SampledFrom([]string{"", "1", "2"}))
	namespace, name := rapid.SampledFrom([]string{"x", "y"}), rapid.SampledFrom([]string{"p", "q", "r"})
	key := func(t *rapid.T) types.NamespacedName {
		return types.NamespacedName{Namespace: rapid.OneOf(namespace, rapid.Just("")).Draw(t, "scope"), Name: name.Draw(t, "limit")}
	}
	rapid.Check(t, func(t *rapid.T) {
		c := &teams{Registry: NewRegistry(Config{})}
		c.SetNamespace("x", labels.Set{}, c.now)
		t.Repeat(map[string]func(*rapid.T){
			"limit": func(t *rapid.T) {
				key, namespaces := key(t), ""
				if key.Namespace == "" {
					namespaces = selector.Draw(t, "namespaces")
				}
				c.limit(key.Namespace, key.Name, selector.Draw(t, "pods"), namespaces)
			},
			"delete":    func(t *rapid.T) { c.DeleteLimit(key(t), c.now) },
			"pod":       func(t *rapid.T) { c.pod(namespace.Draw(t, "in"), name.Draw(t, "pod"), set.Draw(t, "labels")) },
			"namespace": func(t *rapid.T) { c.SetNamespace(namespace.Draw(t, "name"), set.Draw(t, "labels"), c.now) },
			"":          c.checkSelected,
		})
		for key := range c.shared {
			c.DeleteLimit(key, c.now)
		}
		if len(c.index)+len(c.byNamespace) > 0 {
			t.Fatalf("with no limit, the index has %v", c.index)
		}
	})
}

// checkSelected sets each limit's status against what its selectors say of every pod.
func (c *teams) checkSelected(t *rapid.T) {
	c.Drain(c.now)
	byNamespace := slices.ContainsFunc(slices.Collect(maps.Values(c.shared)), func(l *sharedLimit) bool { return !l.namespaces.Empty() })
	selected := map[types.NamespacedName]int32{}
	for uid, task := range c.pods {
		ofNamespace, known := c.namespaces[task.pod.Namespace]
		blocked := c.Slots.Why(uid).Message == "waiting to read the labels of namespace "+task.pod.Namespace
		if blocked != (byNamespace && !known) {
			t.Fatalf("pod %s says %q", uid, c.Slots.Why(uid).Message)
		}
		for key, l := range c.shared {
			if !blocked && (key.Namespace == "" || key.Namespace == task.pod.Namespace) && l.pods.Matches(labels.Set(task.pod.Labels)) && l.namespaces.Matches(ofNamespace) {
				selected[key]++
			}
		}
	}
	for key := range c.shared {
		if status, _ := c.LimitStatus(key); status.InUse+status.Waiting != selected[key] {
			t.Fatalf("limit %s has %+v, and selects %d pods", key, status, selected[key])
		}
	}
}
