package main

import (
	"errors"
	"time"
)

// workload is a cluster and what is asked of it.
type workload struct {
	name, description string
	contenders        []contender
	run               func(*trial) (figures, error)
}

var workloads = []workload{
	{
		name: "burst", description: "500 nodes of 8 GPUs; 400 gangs of 8 one-GPU pods",
		contenders: []contender{muster, stock},
		run:        func(t *trial) (figures, error) { return throughput(t, 400, 8) },
	},
}

// throughput measures from the first binding to the last, so that start-up does not count.
func throughput(t *trial, gangs, size int) (figures, error) {
	pods := gangs * size
	if err := errors.Join(t.addNodes("gpu", 500, 8), t.addGangs(gangs, size)); err != nil {
		return nil, err
	}
	if err := t.start(); err != nil {
		return nil, err
	}
	t.await(func() bool { return t.history.Bindings() == pods })
	first, last := t.bindingSpan()
	if t.history.Bindings() < pods {
		first, last = t.started, time.Now()
	}
	cost, err := t.stop(pods)
	return append(figures{{"pods/s", float64(pods) / last.Sub(first).Seconds()}}, cost...), err
}
