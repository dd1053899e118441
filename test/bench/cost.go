package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/test/harness"
)

// settle is how long a scheduler must have written nothing before it counts as done.
const settle = 2 * time.Second

// cost is what a scheduler has used so far.
type cost struct {
	cpuSeconds, peakMiB, writes float64
}

// spent waits until the scheduler has stopped writing, since its last status writes count against it.
func (t *trial) spent() (cost, error) {
	writes := t.writesBefore
	for before, deadline := -1.0, time.Now().Add(*timeLimit); writes != before && time.Now().Before(deadline); {
		t.sleep(settle)
		after, err := t.writes()
		if err != nil {
			return cost{}, err
		}
		before, writes = writes, after
	}
	spent, err := t.spentSoFar()
	spent.writes = writes - t.writesBefore
	return spent, err
}

// spentSoFar counts no writes. It reads the peak from /proc: what wait(2) reports starts at the parent's.
func (t *trial) spentSoFar() (cost, error) {
	process, err := procfs.NewProc(t.process.ID())
	if err != nil {
		return cost{}, err
	}
	stat, statErr := process.Stat()
	status, statusErr := process.NewStatus()
	return cost{cpuSeconds: stat.CPUTime(), peakMiB: float64(status.VmHWM) / (1 << 20)}, errors.Join(statErr, statusErr)
}

// untilIdle returns once the scheduler has spent next to nothing for a while.
func (t *trial) untilIdle() error {
	const window, idle = 200 * time.Millisecond, 2 * time.Millisecond
	last, err := t.cpuTime()
	for deadline := time.Now().Add(*timeLimit); err == nil && time.Now().Before(deadline); {
		before := last
		t.sleep(window)
		if last, err = t.cpuTime(); last-before < idle {
			return cmp.Or(err, t.ctx.Err())
		}
	}
	return cmp.Or(err, errors.New("the scheduler does not come to rest"))
}

// cpuTime reads the scheduler's CPU clock, since /proc counts in ticks that are as long as a small decision.
func (t *trial) cpuTime() (time.Duration, error) {
	// This is what clock_getcpuclockid(3) returns on Linux.
	const scheduled = 2
	var spent unix.Timespec
	err := unix.ClockGettime(int32(^t.process.ID()<<3|scheduled), &spent)
	return time.Duration(spent.Nano()), err
}

// writes is the API server's own count of writes to what a scheduler touches, less the benchmark's.
func (t *trial) writes() (float64, error) {
	metrics, err := t.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.ctx)
	total, _ := harness.Sum(string(metrics),
		`apiserver_request_total\{.*resource="(pods|nodes|events|podgroups|runrecords|elasticquotas)".*verb="(POST|PUT|PATCH|APPLY|DELETE)".*\}`)
	return total - float64(t.own.Load()), err
}

// heapMiB is what is live in Muster's heap and stacks after a collection.
func (t *trial) heapMiB() (float64, error) {
	// The second collection empties the pools.
	for range 2 {
		profile, err := t.endpoint.Get(t.ctx, "/debug/pprof/heap?gc=1")
		if err == nil && *profiles != "" {
			err = os.WriteFile(t.profilePath("heap"), []byte(profile), 0o600)
		}
		if err != nil {
			return 0, err
		}
	}
	metrics, err := t.endpoint.Get(t.ctx, "/metrics")
	live, _ := harness.Sum(metrics, "go_gc_heap_live_bytes|go_memstats_stack_inuse_bytes")
	return live / (1 << 20), err
}

// profilePath keeps a baseline's profiles from replacing Muster's.
func (t *trial) profilePath(name string) string {
	if t.contender.baselineOf != "" {
		name += "-" + baselineName
	}
	return filepath.Join(*profiles, name+".pprof")
}

// profile writes a CPU profile that starts as soon as Muster serves one, or as much later as was asked.
func (t *trial) profile(path string) error {
	if err := wait.PollUntilContextTimeout(t.ctx, 50*time.Millisecond, 5**timeLimit, true, func(ctx context.Context) (bool, error) {
		_, err := t.endpoint.Get(ctx, "/livez")
		return err == nil, nil
	}); err != nil {
		return err
	}
	t.sleep(*profileAt)
	data, err := t.endpoint.Get(t.ctx, fmt.Sprint("/debug/pprof/profile?seconds=", int(profiled.Seconds())))
	if err != nil {
		return err
	}
	return os.WriteFile(path, []byte(data), 0o600)
}
