package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// TraceJob is a job of a trace, with the times in seconds that the simulator gave it.
type TraceJob struct {
	ID        string  `json:"jobID"`
	GPUs      int     `json:"gpus"`
	Submitted float64 `json:"submitted"`
	Started   float64 `json:"started"`
	Ended     float64 `json:"ended"`
}

// Simulate runs the built plugin on the text of a trace and of a config, with nodes like those of Node(name, 8). The jobs
// are in order of submission.
func (c *Cluster) Simulate(ctx context.Context, trace, config string, nodes int) ([]TraceJob, error) {
	tracePath, traceErr := c.WriteFile("trace-*.csv", []byte(trace))
	configPath, configErr := c.WriteFile("config-*.yaml", []byte(config))
	if err := errors.Join(traceErr, configErr); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(Root(), "bin", "kubectl-muster"), "simulate", "--trace", tracePath, "--config", configPath, "--nodes", fmt.Sprint(nodes), "-o", "json")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	var report struct{ Results [1]struct{ Jobs []TraceJob } }
	if err == nil {
		err = json.Unmarshal(out, &report)
	}
	return report.Results[0].Jobs, err
}

// Objects is the PodGroup and the pods that the simulator makes of the job, where a second of the trace takes the given time.
func (j TraceJob) Objects(namespace, name string, second time.Duration) []client.Object {
	size, gpus := (j.GPUs+7)/8, int64(min(j.GPUs, 8))
	requests := Requests(v1.ResourceList{
		GPU: *resource.NewQuantity(gpus, resource.DecimalSI), v1.ResourceCPU: *resource.NewQuantity(4*gpus, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(32*gpus<<30, resource.BinarySI),
	})
	objects := []client.Object{PodGroup(namespace, name, size)}
	for i := range size {
		objects = append(objects, Pod(namespace, fmt.Sprint(name, "-", i), In(name), requests, RunFor(time.Duration((j.Ended-j.Started)*float64(second)))))
	}
	return objects
}
