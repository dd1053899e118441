package trace

import (
	"flag"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

func simulate(t testing.TB, jobs []Job, o Options) Result {
	t.Helper()
	shipped, err := settings.Load(klog.Logger{}, "")
	if err != nil {
		t.Fatal(err)
	}
	o.Configs, o.GPUsPerNode = []Config{{Settings: shipped}}, 8
	report, err := Simulate(klog.NewContext(t.Context(), klog.Logger{}), jobs, o)
	if err != nil {
		t.Fatal(err)
	}
	return report.Results[0]
}

func TestEachJobsFate(t *testing.T) {
	for name, c := range map[string]struct {
		jobs   []Job
		factor float64
		want   []string
	}{
		"an end comes before an arrival of the same instant": {
			jobs: []Job{{GPUs: 16, Duration: 10}, {GPUs: 16, Submitted: 10, Duration: 0}, {GPUs: 1, Submitted: 10.5, Duration: 1}},
			want: []string{"0 to 10, waited 0, Succeeded", "10 to 10, waited 0, Succeeded", "10.5 to 11.5, waited 0, Succeeded"},
		},
		"rows need no order, and a large job takes whole nodes": {
			jobs: []Job{{GPUs: 1, Submitted: 5, Duration: 1}, {GPUs: 9, Duration: 10}},
			want: []string{"0 to 10, waited 0, Succeeded", "10 to 11, waited 5, Succeeded"},
		},
		"a job that never fits blocks nobody": {
			jobs: []Job{{GPUs: 17, Duration: 10}, {GPUs: 16, Submitted: 1000, Duration: 1}},
			want: []string{"NeverFits", "1000 to 1001, waited 0, Succeeded"},
		},
		"an evicted job starts again from nothing": {
			jobs: []Job{{GPUs: 16, Duration: 100}, {GPUs: 1, Submitted: 30, Duration: 20, Priority: 1}},
			want: []string{"0 to 150, waited 20, Succeeded, lost 480 in 1", "30 to 50, waited 0, Succeeded"},
		},
		"a job is killed at its limit": {
			jobs: []Job{{GPUs: 1, Duration: 100, TimeLimit: 40}},
			want: []string{"0 to 40, waited 0, DeadlineExceeded"},
		},
		"the scheduler does not see durations": {
			jobs: []Job{{GPUs: 8, Duration: 1000}, {GPUs: 16, Submitted: 1, Duration: 10}, {GPUs: 8, Submitted: 500, Duration: 10}},
			want: []string{"0 to 1000, waited 0, Succeeded", "1000 to 1010, waited 999, Succeeded", "1010 to 1020, waited 510, Succeeded"},
		},
		"with limits it backfills": {
			jobs: []Job{{GPUs: 8, Duration: 1000}, {GPUs: 16, Submitted: 1, Duration: 10}, {GPUs: 8, Submitted: 500, Duration: 10}}, factor: 2,
			want: []string{"0 to 1000, waited 0, Succeeded", "1000 to 1010, waited 999, Succeeded", "500 to 510, waited 0, Succeeded"},
		},
	} {
		var got []string
		for _, job := range simulate(t, c.jobs, Options{Nodes: []int{2}, TimeLimitFactor: c.factor}).Jobs {
			fate := string(job.Status)
			if job.Started != nil {
				fate = fmt.Sprintf("%g to %g, waited %g, %s", *job.Started, *job.Ended, job.Waited, fate)
			}
			if job.Evictions > 0 {
				fate += fmt.Sprintf(", lost %g in %d", job.LostGPUSeconds, job.Evictions)
			}
			got = append(got, fate)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTotalsLeaveOutWhatNeverFits(t *testing.T) {
	got := simulate(t, []Job{{Team: "a", GPUs: 8, Submitted: 100, Duration: 10}, {Team: "b", GPUs: 4, Submitted: 104, Duration: 10}, {Team: "b", GPUs: 9}}, Options{Nodes: []int{1}})
	got.Jobs = nil
	waited := func(group string, seconds float64) Waits { return Waits{group, 1, seconds, seconds, seconds, seconds} }
	want := Result{
		Nodes: 1, GPUs: 8, Total: 20, Utilization: 0.75,
		BySize: []Waits{{"all", 2, 3, 0, 6, 6}, waited("2 to 7", 6), waited("8", 0), waited("8 or more", 0)}, ByTeam: []Waits{waited("a", 0), waited("b", 6)},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

var tracePath = flag.String("trace", "", "a trace for BenchmarkTrace to play in place of a generated one")

// BenchmarkTrace plays a trace once, and ten times in a row.
func BenchmarkTrace(b *testing.B) {
	const nodes = 96
	jobs := generate(1, 2000, nodes)
	if *tracePath != "" {
		var err error
		if jobs, err = Read([]string{*tracePath}); err != nil {
			b.Fatal(err)
		}
	}
	for _, times := range []int{1, 10} {
		var all []Job
		for i := range times {
			for _, job := range jobs {
				job.Submitted += float64(i) * jobs[len(jobs)-1].Submitted
				all = append(all, job)
			}
		}
		b.Run(fmt.Sprint("x", times), func(b *testing.B) {
			for b.Loop() {
				simulate(b, all, Options{Nodes: []int{nodes}})
			}
		})
	}
}
