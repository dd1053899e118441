package sim

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkLauncherWith500Workers measures the scheduling cycle that decides such a gang on 500 nodes of 8 GPUs, in 25
// racks. The launcher asks for no GPU, and each worker for 6.
func BenchmarkLauncherWith500Workers(b *testing.B) {
	for _, tc := range []struct {
		name             string
		running, victims int
		occupant, member option
	}{
		{"refused", 1, 0, priority(1), role("g")},
		{"one victim", 1, 1, priority(0), role("g")},
		{"500 victims", 500, 500, priority(0), role("g")},
		{"500 victims, with a port", 500, 500, priority(0), hostPort},
		{"refused, with spread", 1, 0, priority(1), spread("g", rack)},
		{"500 victims, with spread", 500, 500, priority(0), spread("g", rack)},
		{"500 victims, with affinity", 500, 500, priority(0), near("g", zone)},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var spent time.Duration
			for range b.N {
				b.StopTimer()
				w := newWorld(b, "{}")
				for i := range 500 {
					node := nodeOf(fmt.Sprint("n", i), 8)
					node.Labels[zone], node.Labels[rack] = "a", fmt.Sprint(i/20)
					if w.SetNode(node); i < tc.running {
						w.plain("running", 1, gpus(8), on(node.Name), tc.occupant)
					}
				}
				w.group("g", 501)
				w.members("g", 1, gpus(0), cpus(2), priority(1), role("g"))
				w.members("g", 500, gpus(6), cpus(1), priority(1), role("g"), tc.member)
				runtime.GC()
				b.StartTimer()
				before := cpuTime(b)
				for w.Plans == 0 {
					w.Do(Work{Kind: Cycle})
				}
				spent += cpuTime(b) - before
				if victims := len(w.pending(Evict)); victims != tc.victims || len(w.InPermit()) > 0 {
					b.Fatalf("%d victims, want %d, and %d pods are placed", victims, tc.victims, len(w.InPermit()))
				}
			}
			b.ReportMetric(spent.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// BenchmarkRefusing500MembersWithClaims measures the scheduling cycle that finds such a gang one GPU short.
func BenchmarkRefusing500MembersWithClaims(b *testing.B) {
	whole := slices.Repeat([]int{8}, 499)
	for _, tc := range []struct {
		name   string
		nodes  []int
		member []option
	}{
		{"8 members a node", append(slices.Repeat([]int{8}, 62), 3), []option{claimsGPUs(1)}},
		{"whole nodes", whole, []option{claimsGPUs(8)}},
		{"whole nodes, by name", whole, []option{gpus(8)}},
		{"whole nodes, with a selector", whole, []option{fromTemplate("chosen")}},
		{"whole nodes, with a volume each", whole, []option{claimsGPUs(8), ownVolume("provisioned")}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var spent time.Duration
			for range b.N {
				b.StopTimer()
				c := newDRAWorld(b, "{}", tc.nodes...)
				c.templates["chosen"] = wanting(driver, 8, `device.attributes["gpu.example.com"].index >= 0`)
				g := c.gang("g", 500, tc.member...)
				c.Skip(0)
				runtime.GC()
				b.StartTimer()
				before := cpuTime(b)
				for c.Plans == 0 {
					c.Do(Work{Kind: Cycle})
				}
				spent += cpuTime(b) - before
				b.StopTimer()
				c.says(g[0], "499 of 500 fit")
			}
			b.ReportMetric(spent.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// BenchmarkTopologyOn5000Nodes measures the scheduling cycle that decides a gang of 512 on 5,000 nodes of 8 GPUs, in racks
// of 10 and zones of 1,000. Every third node is in use.
func BenchmarkTopologyOn5000Nodes(b *testing.B) {
	for _, tc := range []struct {
		name   string
		fits   bool
		member []option
	}{
		{"a GPU each, one zone", true, []option{requires(zone)}},
		{"whole nodes, one zone", true, []option{gpus(8), requires(zone)}},
		{"whole nodes, preferring a rack", true, []option{gpus(8), prefers(rack)}},
		{"whole nodes, slices in one zone", true, []option{gpus(8), requires(zone), sliced("rack=6")}},
		{"a GPU each, slices on nodes", true, []option{prefers(rack), sliced(host + "=8")}},
		{"refused by every rack", false, []option{requires(rack)}},
		{"preempting in one zone", false, []option{gpus(8), requires(zone), sliced("rack=8"), priority(1)}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			var spent time.Duration
			for range b.N {
				b.StopTimer()
				w := newWorld(b, "{"+levels+"}")
				for i := range 5000 {
					node := nodeOf(fmt.Sprint("n", i), 8)
					node.Labels[zone], node.Labels[rack] = fmt.Sprint(i/1000), fmt.Sprint(i/10)
					if w.SetNode(node); i%3 == 0 {
						w.plain("running", 1, gpus(4), on(node.Name))
					}
				}
				w.plain("first", 1, gpus(0)) // takes the first snapshot, which copies every node
				w.Do(Work{Kind: Cycle})
				w.gang("g", 512, append(tc.member, inRanks())...)
				runtime.GC()
				b.StartTimer()
				before := cpuTime(b)
				for w.Plans == 0 {
					w.Do(Work{Kind: Cycle})
				}
				spent += cpuTime(b) - before
				if b.StopTimer(); (w.Admitter().Why(w.where("g", podstate.Waiting)[0].UID).Reason == "") != tc.fits {
					b.Fatalf("fits is not %t", tc.fits)
				}
			}
			b.ReportMetric(spent.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}
