package main

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/test/harness"
)

// The part of a trace that is replayed, and how.
const (
	firstRow, lastRow     = 2501, 3200
	longestJob, widestJob = 8 * 3600, 32
	replayNodes           = 37
	traceHour             = 2 * time.Second
)

// simulated plays the part on the simulator, with an hour taking the given time.
func (t *trial) simulated(hour time.Duration) ([]harness.TraceJob, error) {
	trace, err := excerpt(*tracePath, hour.Hours())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", *tracePath, err)
	}
	return t.Simulate(t.ctx, trace, t.config(), replayNodes)
}

// replay plays a part of a trace on the API server, and on the simulator at the same pace. At the trace's own pace
// gangs wait long enough to have room held, which they never do here.
func replay(t *trial) (figures, error) {
	jobs, err := t.simulated(traceHour)
	unscaled, unscaledErr := t.simulated(time.Hour)
	if err := cmp.Or(err, unscaledErr); err != nil {
		return nil, err
	}
	waited, err := t.play(jobs)
	if err != nil {
		return nil, err
	}
	var results figures
	worst := 0.0
	for _, least := range []int{1, 8} {
		var n, measured, simulated, atOwnPace float64
		for i, job := range jobs {
			if job.GPUs >= least {
				n, measured = n+1, measured+waited[i].Seconds()/traceHour.Seconds()
				simulated, atOwnPace = simulated+(job.Started-job.Submitted)/traceHour.Seconds(), atOwnPace+(unscaled[i].Started-unscaled[i].Submitted)/3600
			}
		}
		results = append(results, figure{fmt.Sprint(least, "+ GPUs: wait h"), measured / n}, figure{fmt.Sprint(least, "+: simulated"), simulated / n},
			figure{fmt.Sprint(least, "+: at its own pace"), atOwnPace / n})
		worst = max(worst, math.Abs(measured-simulated)/max(0.25*measured, 0.05*n))
	}
	return append(results, figure{disagreement, worst}), nil
}

// play returns how long each job waited, from the creation of its first pod to the binding of its last.
func (t *trial) play(jobs []harness.TraceJob) ([]time.Duration, error) {
	new(harness.Kubelet).Start(t.ctx, t.Kube, t.history)
	// The clock starts once the scheduler has shown that it works.
	err := t.startWith(append(nodes("gpu", replayNodes, 8), t.pod("first", harness.RunFor(time.Millisecond))), nil)
	if err == nil {
		err = t.await(func() bool { return t.count(ended) == 1 })
	}
	name := func(i int) string { return fmt.Sprintf("job-%04d", i) }
	pods := 1
	for i, start := 0, time.Now(); i < len(jobs) && err == nil; i++ {
		t.sleep(time.Until(start.Add(time.Duration((jobs[i].Submitted - jobs[0].Submitted) * float64(time.Second)))))
		objects := jobs[i].Objects(namespace, name(i), time.Second)
		pods, err = pods+len(objects)-1, cmp.Or(t.create(objects[0]), t.create(objects[1:]...))
	}
	if err := cmp.Or(err, t.await(func() bool { return t.history.Bindings() == pods })); err != nil || t.history.Bindings() < pods {
		return nil, cmp.Or(err, fmt.Errorf("only %d of %d pods were bound", t.history.Bindings(), pods))
	}
	created, bound := map[string][]time.Time{}, map[string][]time.Time{}
	for _, life := range t.history.All() {
		job := life.Pod.Labels[pgv1alpha1.PodGroupLabel]
		created[job], bound[job] = append(created[job], life.Created), append(bound[job], life.Bound)
	}
	waited := make([]time.Duration, len(jobs))
	for i := range jobs {
		waited[i] = slices.MaxFunc(bound[name(i)], time.Time.Compare).Sub(slices.MinFunc(created[name(i)], time.Time.Compare))
	}
	return waited, nil
}

// excerpt is the text of the trace to replay, with its times multiplied by a factor.
func excerpt(path string, factor float64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		return "", err
	}
	const header = "job_id,submission_time,duration,num_gpu"
	if len(rows) <= lastRow || strings.Join(rows[0], ",") != header {
		return "", fmt.Errorf("want the columns %s, and at least %d rows", header, lastRow)
	}
	lines := []string{header}
	for i := firstRow; i <= lastRow; i++ {
		submitted, submittedErr := strconv.ParseFloat(rows[i][1], 64)
		duration, durationErr := strconv.ParseFloat(rows[i][2], 64)
		gpus, gpusErr := strconv.Atoi(rows[i][3])
		if err := cmp.Or(submittedErr, durationErr, gpusErr); err != nil {
			return "", fmt.Errorf("row %d: %w", i, err)
		}
		if gpus <= widestJob {
			lines = append(lines, fmt.Sprintf("%d,%f,%f,%d", i, submitted*factor, min(duration, longestJob)*factor, gpus))
		}
	}
	return strings.Join(lines, "\n"), nil
}
