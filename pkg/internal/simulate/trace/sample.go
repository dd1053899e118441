package trace

import (
	"fmt"
	"math"
	"math/rand/v2"
)

// SampleNodes is how many nodes of 8 GPUs the sample keeps busy.
const SampleNodes = 8

// Sample generates about three days of jobs. As in real traces most are small, and the few large ones take much of
// the GPU time.
func Sample(seed uint64) []Job { return generate(seed, 400, SampleNodes) }

func generate(seed uint64, count, nodes int) []Job {
	const meanDuration = 7200
	meanGap := 5280 / float64(nodes)
	sizes := []int{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8, 16}
	random, jobs, at := rand.New(rand.NewPCG(seed, 0)), make([]Job, count), 0.0
	for i := range jobs {
		jobs[i] = Job{
			ID: fmt.Sprintf("job-%03d", i+1), Team: "sample", Submitted: at,
			Duration: math.Ceil(meanDuration * random.ExpFloat64()), GPUs: sizes[random.IntN(len(sizes))],
		}
		at += math.Ceil(meanGap * random.ExpFloat64())
	}
	return jobs
}
