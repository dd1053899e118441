package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// contest is a cluster with work of three priorities on it, and then a gang, g, of the middle one.
type contest struct {
	*world
	running, members []*v1.Pod
	need             int
	evicted          sets.Set[types.UID]
	// rivalled is true when a second scheduler recreates victims, and so may take what they free.
	rivalled bool
}

// longestGrace is in seconds. longestPause is how long P4 lets a gang wait for a plan that a change may help.
const longestGrace, longestPause = 20, 3 * time.Second

var roles = []string{"leader", "worker", "other"}

func drawContest(t *rapid.T) *contest {
	c := &contest{evicted: sets.New[types.UID]()}
	ctx, log := logged(t.Context(), 3, &c.world)
	c.world = newWorldIn(ctx, t, "{reserveAfterSeconds: 100, reserveForSeconds: 10000, "+levels+"}")
	c.log = log
	drawNodes(t, c.world)
	drawClaims(t, c.world)
	templates := map[types.UID][]option{}
	for range rapid.IntRange(0, 8).Draw(t, "running") {
		options := append(drawTraits(t, rapid.SampledFrom([]string{"other", "other", "other", "worker"}).Draw(t, "role"), roles, false), grace(rapid.IntRange(0, longestGrace).Draw(t, "grace")))
		options = append(options, rapid.SampledFrom([]option{priority(0), priority(0), priority(0), foreign, priority(1), priority(2), func(pod *v1.Pod) {
			priority(1)(pod)
			ownedBy("StatefulSet", "s")(pod)
		}}).Draw(t, "kind"))
		if pod := template(options...); c.fits([]*v1.Pod{pod}, 1, c.where("", occupies)) {
			templates[c.plain("running", 1, options...)[0]] = options
			c.run()
		}
	}
	if size := rapid.IntRange(0, 3).Draw(t, "low gang"); size > 1 && c.fits(slices.Repeat([]*v1.Pod{template()}, size), size, c.where("", occupies)) {
		c.group("low", size-rapid.IntRange(0, 1).Draw(t, "surplus"))
		c.world.members("low", size-1)
		c.world.members("low", 1, as("head"), minPerRole(fmt.Sprint("head=", rapid.IntRange(0, 1).Draw(t, "heads"))))
	}
	c.wait(time.Minute)
	c.running = c.where("", occupies)
	recreate := rapid.Bool().Draw(t, "victims are recreated")
	c.Watch(func(old, pod *v1.Pod) {
		if pod != nil && podstate.Condition(pod, v1.DisruptionTarget) != nil && !c.evicted.Has(pod.UID) {
			c.evicted.Insert(pod.UID)
			if options := templates[pod.UID]; recreate && options != nil {
				c.rivalled = c.rivalled || pod.Spec.SchedulerName != SchedulerName
				c.After(0, func() { templates[c.plain("again", 1, options...)[0]] = options })
			}
		}
	})
	c.drawGang(t)
	return c
}

func (c *contest) drawGang(t *rapid.T) {
	var uids []types.UID
	sharing, together, minimums := drawSharing(t, c.world, "g"), drawTopology(t), map[string]int{}
	if together != nil {
		together = append(together, inRanks())
	}
	for _, shape := range []struct {
		role string
		most int
	}{{"leader", 1}, {"worker", 4}, {"worker", 1}} {
		options := slices.Concat(drawTraits(t, shape.role, roles, true), sharing, []option{priority(1), gated, as(shape.role)})
		if shape.most > 1 || !sometimes(t, "anywhere", 3) {
			options = append(options, together...)
		}
		n := rapid.IntRange(shape.most/4, shape.most).Draw(t, shape.role+"s")
		uids, minimums[shape.role] = append(uids, c.world.members("g", n, options...)...), minimums[shape.role]+n
	}
	c.need = max(1, len(uids)-rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "surplus"))
	c.group("g", c.need)
	if sometimes(t, "roles", 3) {
		leaders, workers := minimums["leader"], rapid.IntRange(0, minimums["worker"]).Draw(t, "fewest workers")
		c.need = max(c.need, leaders+workers)
		for _, uid := range uids {
			c.Edit(uid, minPerRole(fmt.Sprintf("leader=%d,worker=%d", leaders, workers)))
		}
	}
	c.bound(0, uids...)
	for _, uid := range uids {
		c.Edit(uid, func(pod *v1.Pod) { pod.Spec.SchedulingGates = nil })
	}
	c.members = c.where("g", podstate.Waiting)
}

func (c *contest) fitsWithout(gone func(*v1.Pod) bool) bool {
	return c.fits(c.members, c.need, slices.DeleteFunc(slices.Clone(c.running), gone))
}

// butNeighbours keeps the pods that a member must be near, if the gang does not fit with all gone.
func (c *contest) butNeighbours(gone func(*v1.Pod) bool) func(*v1.Pod) bool {
	if c.fitsWithout(gone) {
		return gone
	}
	return func(pod *v1.Pod) bool {
		return gone(pod) && !slices.ContainsFunc(c.members, func(member *v1.Pod) bool {
			terms := fwk.GetPodAffinityTerms(member.Spec.Affinity)
			return len(terms) > 0 && selects(terms[0].LabelSelector, pod)
		})
	}
}

// lag is how long devices stay allocated after their pod.
func (c *contest) lag() time.Duration {
	if c.controllers == nil {
		return 0
	}
	return c.controllers.lag
}

func (c *contest) started() bool { return len(c.where("g", occupies)) >= c.need }

// runUntilStarted stops at the start, since surplus members may then preempt on their own.
func (c *contest) runUntilStarted(d time.Duration) bool {
	for end := c.Now().Add(d); !c.started() && c.Now().Before(end); {
		if pending := c.Pending(); len(pending) > 0 {
			c.do(pending[0])
		} else {
			c.Skip(alarm.Earliest(c.Next(), end).Sub(c.Now()))
		}
	}
	return c.started()
}

// checkVictims fails if a pod, or the low gang if it went whole, could be given back.
func (c *contest) checkVictims() {
	low := slices.DeleteFunc(slices.Clone(c.running), func(pod *v1.Pod) bool { return gangOf(pod) != "low" })
	whole := len(low) > 0 && !slices.ContainsFunc(low, func(pod *v1.Pod) bool { return !c.evicted.Has(pod.UID) })
	for _, victim := range c.running {
		if c.evicted.Has(victim.UID) && c.fitsWithout(func(pod *v1.Pod) bool {
			return c.evicted.Has(pod.UID) && pod != victim && (!whole || gangOf(victim) != "low" || gangOf(pod) != "low")
		}) {
			c.t.Fatalf("P6: of the victims %v, %s could be given back:\n%s", sets.List(c.evicted), victim.Name, c.describe())
		}
	}
	if left := len(c.where("low", isAlive)); left > 0 && left < c.gangs[c.key("low")].MinMember {
		c.t.Fatalf("P6: the low gang is left with %d members", left)
	}
	for _, pod := range low {
		if !whole && minimumsOf(pod)["head"] > 0 && c.evicted.Has(pod.UID) {
			c.t.Fatalf("P6: the low gang is left without its head:\n%s", c.describe())
		}
	}
}

// outlastStream ends the running work pod by pod, while newer pods of any traits keep coming.
func (c *contest) outlastStream(t *rapid.T, ends func(*v1.Pod) bool) {
	c.runUntilStarted(2 * time.Minute)
	for _, pod := range c.running {
		if ends(pod) && !c.started() {
			c.plain("newer", 2, append(drawTraits(t, rapid.SampledFrom(roles).Draw(t, "role"), roles, false), priority(1), func(pod *v1.Pod) { pod.Spec.PreemptionPolicy = new(v1.PreemptNever) })...)
			c.Remove(pod.UID)
			c.runUntilStarted(time.Minute)
		}
	}
}

func TestGangMeetsTheFateThatExhaustiveSearchGivesIt(t *testing.T) {
	fates := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		c := drawContest(t)
		lower := c.butNeighbours(func(pod *v1.Pod) bool { return corehelpers.PodPriority(pod) < 1 })
		ends := c.butNeighbours(func(pod *v1.Pod) bool { return corehelpers.PodPriority(pod) <= 1 && len(pod.OwnerReferences) == 0 })
		switch {
		case c.fitsWithout(func(*v1.Pod) bool { return false }):
			fates["fits"]++
			if !c.runUntilStarted(time.Millisecond) || len(c.evicted) > 0 {
				t.Fatalf("P4: a gang that fits did not start at once, or evicted %v:\n%s", sets.List(c.evicted), c.describe())
			}
		case c.fitsWithout(lower):
			fates["preempts"]++
			if started := c.runUntilStarted(longestGrace*time.Second + c.lag() + longestPause + time.Millisecond); !started && !c.rivalled {
				t.Fatalf("P6: a gang that fits without lower pods did not start:\n%s", c.describe())
			} else if !c.rivalled {
				c.checkVictims()
			}
		case c.fitsWithout(ends):
			fates["waits"]++
			if c.outlastStream(t, ends); !c.started() && !c.rivalled {
				t.Fatalf("P5: a gang that fits once running work has ended did not start:\n%s", c.describe())
			}
		default:
			fates["never fits"]++
			c.wait(10 * time.Minute)
			if status := c.status("g"); len(c.evicted) > 0 || len(c.where("g", occupies)) > 0 || status.Gang.ReservedUntil != nil || status.Gang.FailedAttempts > 0 {
				t.Fatalf("P3: a gang that cannot fit evicted %v, and has %+v:\n%s", sets.List(c.evicted), status.Gang, c.describe())
			}
		}
		c.checkEmpty()
	})
	t.Log(fates)
}
