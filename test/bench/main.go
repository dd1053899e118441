// Command bench measures Muster beside other schedulers: each as its own process, on the same kind of control
// plane, judged from the watch stream.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	runs       = flag.Int("runs", 3, "runs of each workload and scheduler; the median is reported")
	only       = flag.String("workloads", "", "workloads to run, separated by commas; all if empty")
	onlyWho    = flag.String("schedulers", "", "schedulers to run, separated by commas; all if empty")
	timeLimit  = flag.Duration("limit", 90*time.Second, "a scheduler that takes longer gets this as its figure")
	profiles   = flag.String("profiles", "", "a folder for a CPU profile of Muster's first seconds in each workload, and for its last heap in scale")
	profiled   = flag.Duration("profiled", 5*time.Second, "how long such a profile is")
	profileAt  = flag.Duration("profile-after", 0, "how long after Muster's start that profile begins")
	baseline   = flag.String("baseline", "", "another build of muster-scheduler, to measure in turn with Muster as the scheduler named baseline")
	lineLength = flag.Int("line", 1000, "how many runs the long line of the line workload has; below 320, the short one has fewer positions to write")
	shrink     = flag.Int("shrink", 1, "divides the nodes, gangs and teams of the quotas and teams workloads, to try them out")
	tracePath  = flag.String("trace", "", "a trace of at least 3,200 jobs, such as cluster04.csv of microsoft/elasticflow-traces, for the replay workload")
	floorOn    = flag.String("floor", "", "act as the floor, on the cluster of this kubeconfig")
)

func chosen(list, name string) bool {
	return list == "" || slices.Contains(strings.Split(list, ","), name)
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if *floorOn != "" {
		return bindAll(ctx, *floorOn)
	}
	other, err := findBaseline()
	if err != nil {
		return err
	}
	for _, w := range workloads {
		if !chosen(*only, w.name) {
			continue
		}
		if w.needsTrace && *tracePath == "" {
			fmt.Printf("\n%s: left out, since -trace gives no file\n", w.name)
			continue
		}
		w.contenders = withBaselines(w.contenders, other)
		results := table{}
		// Taking turns spreads any drift of the machine over all.
		for n := range *runs {
			for _, c := range w.contenders {
				if !chosen(*onlyWho, c.name) {
					continue
				}
				figures, err := measure(ctx, w, c)
				if err != nil {
					return fmt.Errorf("%s on %s: %w", c.name, w.name, err)
				}
				fmt.Fprintf(os.Stderr, "%s, %s, run %d: %v\n", w.name, c.name, n+1, figures)
				results[c.name] = append(results[c.name], figures)
			}
		}
		results.print(os.Stdout, w)
		results.judge(os.Stdout, w.targets)
	}
	return nil
}
