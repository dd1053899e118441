package trace

import (
	"maps"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/sim"
)

// Report is the answer for each config and number of nodes. Its times are in the trace's seconds.
type Report struct {
	Assumptions []string `json:"assumptions"`
	Results     []Result `json:"results"`

	hasRacks, hasQuotas bool
}

// Result is one simulation's.
type Result struct {
	Config string `json:"config"`
	Nodes  int    `json:"nodes"`
	GPUs   int    `json:"gpus"`
	// Total is from the first submission to the last end, and Utilization the share of the GPUs in use over that time.
	Total          float64 `json:"totalSeconds"`
	Utilization    float64 `json:"utilization"`
	Evictions      int     `json:"evictions"`
	LostGPUSeconds float64 `json:"lostGPUSeconds"`
	TimedOut       int     `json:"timedOut"`
	// BySize starts with all jobs, and its groups overlap.
	BySize  []Waits  `json:"waitsBySize"`
	ByTeam  []Waits  `json:"waitsByTeam"`
	ByRacks []Spread `json:"jobsByRacks,omitempty"`
	// Teams is set if any has a quota.
	Teams []TeamUse `json:"useByTeam,omitempty"`
	Jobs  []Outcome `json:"jobs"`
}

// Waits sums up those of a group of jobs. Percentiles are by nearest rank.
type Waits struct {
	Group   string  `json:"group"`
	Jobs    int     `json:"jobs"`
	Mean    float64 `json:"mean"`
	Median  float64 `json:"median"`
	P95     float64 `json:"p95"`
	Longest float64 `json:"longest"`
}

// Status is how a job ended.
type Status string

// The statuses.
const (
	Succeeded        Status = "Succeeded"
	DeadlineExceeded Status = "DeadlineExceeded"
	NeverFits        Status = "NeverFits"
)

// Outcome is what became of a job. Started is its first start. It and Ended are nil for a job that never fits.
type Outcome struct {
	ID             string   `json:"jobID"`
	Team           string   `json:"team"`
	GPUs           int      `json:"gpus"`
	Submitted      float64  `json:"submitted"`
	Started        *float64 `json:"started"`
	Ended          *float64 `json:"ended"`
	Waited         float64  `json:"waited"`
	Evictions      int      `json:"evictions"`
	LostGPUSeconds float64  `json:"lostGPUSeconds"`
	Status         Status   `json:"status"`
	// Racks is how many it spanned when it last ran, if the nodes have any.
	Racks int `json:"racks,omitempty"`
	// Reclaims and ReclaimedGPUSeconds are as in TeamUse.
	Reclaims            int     `json:"reclaims,omitempty"`
	ReclaimedGPUSeconds float64 `json:"reclaimedGPUSeconds,omitempty"`

	spans []sim.Span
	// held is its GPUs, rounded up to whole nodes.
	held int
}

func (o *Outcome) record(played sim.Outcome, held int) {
	last := played.Spans[len(played.Spans)-1]
	o.spans, o.held, o.Evictions = played.Spans, held, len(played.Spans)-1
	o.Started, o.Ended, o.Status = new(played.Spans[0].From.Seconds()), new(last.To.Seconds()), Succeeded
	if played.TimedOut {
		o.Status = DeadlineExceeded
	}
	waited := last.From - duration(o.Submitted)
	for _, span := range played.Spans[:o.Evictions] {
		waited -= span.To - span.From
		lost := float64(held) * (span.To - span.From).Seconds()
		if o.LostGPUSeconds += lost; span.Reclaimed {
			o.Reclaims, o.ReclaimedGPUSeconds = o.Reclaims+1, o.ReclaimedGPUSeconds+lost
		}
	}
	o.Waited = waited.Seconds()
}

func (o *Outcome) gpuSeconds() (total float64) {
	for _, span := range o.spans {
		total += float64(o.held) * (span.To - span.From).Seconds()
	}
	return total
}

var sizes = []struct {
	name        string
	least, most int
}{
	{"all", 0, math.MaxInt}, {"0", 0, 0}, {"1", 1, 1}, {"2 to 7", 2, 7}, {"8", 8, 8}, {"over 8", 9, math.MaxInt}, {"8 or more", 8, math.MaxInt},
}

// sum fills in what follows from a result's jobs.
func sum(r Result) Result {
	bySize, byTeam := make([][]float64, len(sizes)), map[string][]float64{}
	first, used := math.Inf(1), 0.0
	for _, job := range r.Jobs {
		if job.Status == NeverFits {
			continue
		}
		first = min(first, job.Submitted)
		r.Total, r.Evictions, r.LostGPUSeconds = max(r.Total, *job.Ended-first), r.Evictions+job.Evictions, r.LostGPUSeconds+job.LostGPUSeconds
		if job.Status == DeadlineExceeded {
			r.TimedOut++
		}
		used += job.gpuSeconds()
		byTeam[job.Team] = append(byTeam[job.Team], job.Waited)
		for i, size := range sizes {
			if job.GPUs >= size.least && job.GPUs <= size.most {
				bySize[i] = append(bySize[i], job.Waited)
			}
		}
	}
	if r.Total > 0 {
		r.Utilization = used / r.Total / float64(r.GPUs)
	}
	for i, waits := range bySize {
		if len(waits) > 0 {
			r.BySize = append(r.BySize, summarize(sizes[i].name, waits))
		}
	}
	for _, team := range slices.Sorted(maps.Keys(byTeam)) {
		r.ByTeam = append(r.ByTeam, summarize(team, byTeam[team]))
	}
	return r
}

func summarize(group string, waits []float64) Waits {
	slices.Sort(waits)
	total := 0.0
	for _, wait := range waits {
		total += wait
	}
	percentile := func(p int) float64 { return waits[(p*len(waits)+99)/100-1] }
	return Waits{Group: group, Jobs: len(waits), Mean: total / float64(len(waits)), Median: percentile(50), P95: percentile(95), Longest: percentile(100)}
}
