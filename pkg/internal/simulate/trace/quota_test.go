package trace

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEachJobsFateUnderQuotas(t *testing.T) {
	halves := Quotas{"a": {Min: new(8)}, "b": {Min: new(8)}}
	for name, c := range map[string]struct {
		quotas Quotas
		jobs   []Job
		want   []string
	}{
		"an owner reclaims, and the borrower starts again from nothing": {
			quotas: halves,
			jobs:   []Job{{Team: "a", GPUs: 16, Duration: 100}, {Team: "b", GPUs: 8, Submitted: 30, Duration: 20}},
			want:   []string{"waited 20, ended 150, lost 480, 480 of it in 1 reclaims", "waited 0, ended 50"},
		},
		"a team without a quota keeps what it has": {
			quotas: Quotas{"b": {Min: new(8)}},
			jobs:   []Job{{Team: "a", GPUs: 16, Duration: 100}, {Team: "b", GPUs: 8, Submitted: 30, Duration: 20}},
			want:   []string{"waited 0, ended 100", "waited 70, ended 120"},
		},
		"preemption within a team is no reclaim": {
			quotas: Quotas{"a": {Min: new(8)}},
			jobs:   []Job{{Team: "a", GPUs: 16, Duration: 100}, {Team: "a", GPUs: 8, Submitted: 30, Duration: 20, Priority: 1}},
			want:   []string{"waited 20, ended 150, lost 480, 0 of it in 0 reclaims", "waited 0, ended 50"},
		},
		"max holds a job beside idle GPUs": {
			quotas: Quotas{"a": {Max: new(8)}},
			jobs:   []Job{{Team: "a", GPUs: 8, Duration: 100}, {Team: "a", GPUs: 1, Submitted: 30, Duration: 20}},
			want:   []string{"waited 0, ended 100", "waited 70, ended 120"},
		},
		"a job whose whole nodes are more than max never fits": {
			quotas: Quotas{"a": {Max: new(12)}},
			jobs:   []Job{{Team: "a", GPUs: 9, Duration: 100}, {Team: "a", GPUs: 8, Submitted: 30, Duration: 20}},
			want:   []string{"NeverFits", "waited 0, ended 50"},
		},
	} {
		var got []string
		for _, job := range simulate(t, c.jobs, Options{Nodes: []int{2}, Quotas: c.quotas}).Jobs {
			fate := string(job.Status)
			if job.Ended != nil {
				fate = fmt.Sprintf("waited %g, ended %g", job.Waited, *job.Ended)
			}
			if job.Evictions > 0 {
				fate += fmt.Sprintf(", lost %g, %g of it in %d reclaims", job.LostGPUSeconds, job.ReclaimedGPUSeconds, job.Reclaims)
			}
			got = append(got, fate)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
