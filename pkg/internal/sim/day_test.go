package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// day is teams that keep a cluster of racks full with mixed gangs, of which as many again wait, and with small pods.
type day struct {
	*world
	random *rand.Rand
	teams  int
	gangs  int
	// inVain counts the cycles of members, less the members that were bound.
	inVain int
	// lasts says for how long each pod runs, and ends when those that are bound end.
	lasts map[types.UID]time.Duration
	ends  map[types.UID]time.Time
}

// newDay has a team, a rack of ten nodes and twenty gangs for each unit of its size.
func newDay(t *testing.T, size int) *day {
	d := &day{
		world: newWorld(t, "{"+levels+", reserveAfterSeconds: 20}"), random: rand.New(rand.NewPCG(1, 1)), teams: size,
		lasts: map[types.UID]time.Duration{}, ends: map[types.UID]time.Time{},
	}
	d.watchers = nil
	for i := range 10 * size {
		node := nodeOf(fmt.Sprint("n", i), 8)
		node.Labels[zone], node.Labels[rack] = "z", fmt.Sprint("r", i/10)
		d.SetNode(node)
	}
	for i := range size {
		d.quota(fmt.Sprint("t", i), "{min: {gpu: 80}, max: {gpu: 160}}")
	}
	for range 20 * size {
		d.submitGang()
	}
	return d
}

func (d *day) named(kind string, n int) string {
	return fmt.Sprint("t", d.random.IntN(d.teams), "-", kind, n)
}

func (d *day) runFor(seconds int, pods []types.UID) {
	for _, uid := range pods {
		d.lasts[uid] = time.Duration(seconds) * time.Second
	}
}

func (d *day) submitGang() {
	d.gangs++
	name, workers, seconds := d.named("g", d.gangs), 2<<d.random.IntN(4), 20+d.random.IntN(220)
	each := min(1<<d.random.IntN(4), 64/workers)
	var options []option
	for _, trait := range []struct {
		oneIn int
		option
	}{{2, annotated("expected-seconds", strconv.Itoa(seconds+5))}, {10, priority(100)}, {2, requires(rack)}} {
		if d.random.IntN(trait.oneIn) == 0 {
			options = append(options, trait.option)
		}
	}
	launchers := d.random.IntN(3) / 2
	d.group(name, workers+launchers)
	d.runFor(seconds, d.members(name, launchers, append(slices.Clone(options), gpus(0), cpus(1))...))
	d.runFor(seconds, d.members(name, workers, append(options, gpus(each), milliCPUs(each*100*(10+d.random.IntN(50))))...))
}

// waitUnchecked is wait without the checks of each step, which cost more than the scheduler at this size.
func (d *day) waitUnchecked(span time.Duration) {
	for end := d.Now().Add(span); d.Now().Before(end); d.Skip(alarm.Earliest(d.Next(), end).Sub(d.Now())) {
		for d.Skip(0); len(d.Pending()) > 0; d.Skip(0) {
			work := d.Pending()[0]
			if next, _ := d.active.Min(); work.Kind == Cycle && gangOf(d.Pod(next.uid)) != "" {
				d.inVain++
			}
			d.Do(work)
		}
	}
}

// play goes on in steps of a fifth of a second.
func (d *day) play(span time.Duration) {
	const step = time.Second / 5
	for n := range int(span / step) {
		for _, pod := range d.Pods() {
			if end, runs := d.ends[pod.UID]; runs && !d.Now().Before(end) {
				d.Exit(pod.UID, v1.PodSucceeded)
				d.Remove(pod.UID)
				delete(d.ends, pod.UID)
			}
		}
		if d.runFor(5, d.plain(d.named("small", n), 1, gpus(0), milliCPUs(100))); n%10 == 0 {
			d.submitGang()
		}
		if n%20 == 0 {
			d.runFor(10+d.random.IntN(50), d.plain(d.named("plain", n), 1))
		}
		d.waitUnchecked(step)
		for _, pod := range d.Pods() {
			if _, runs := d.ends[pod.UID]; !runs && pod.Spec.NodeName != "" {
				d.ends[pod.UID] = d.Now().Add(d.lasts[pod.UID])
				if gangOf(pod) != "" {
					d.inVain--
				}
			}
		}
	}
}

func TestBusyClusterHasAtMostTenCyclesASecondInVain(t *testing.T) {
	d := newDay(t, 8)
	d.play(25 * time.Second)
	d.inVain = 0
	if d.play(20 * time.Second); d.inVain > 200 {
		t.Errorf("%d cycles of members in 20 seconds bound none", d.inVain)
	}
}
