package sim

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
)

var update = flag.Bool("update", false, "rewrite the decision logs in testdata")

// generate makes a trace of plain pods and gangs of three priorities, some under the limit, that crowds 14 GPUs.
func generate(seed uint64, jobs int) (trace []Job) {
	random := rand.New(rand.NewPCG(seed, 0))
	var at time.Duration
	for i := range jobs {
		at += time.Duration(random.IntN(12)) * time.Second
		options := []option{gpus(1 << random.IntN(3)), priority(max(0, random.IntN(6)-3)), grace(10 * random.IntN(2))}
		if random.IntN(4) == 0 {
			options = append(options, limited)
		}
		job := Job{Name: fmt.Sprintf("j%02d", i), Submitted: at, Duration: time.Duration(10+random.IntN(60)) * time.Second, MinMember: random.IntN(4)}
		job.Pods = slices.Repeat([]*v1.Pod{template(options...)}, max(1, job.MinMember+random.IntN(4)/3))
		trace = append(trace, job)
	}
	return trace
}

// replay plays a generated trace, with a restart every 100 seconds, and returns its log.
func replay(t tester, seed uint64, verbosity int) string {
	var w *world
	ctx, log := logged(t.Context(), verbosity, &w)
	w = newWorldIn(ctx, t, "{reserveAfterSeconds: 30, reserveForSeconds: 120}", 4, 4, 4, 2)
	w.limit(3)
	for i := range 3 {
		w.After(time.Duration(i+1)*100*time.Second, w.Restart)
	}
	outcomes, err := w.Play(generate(seed, 20), time.Hour, nil)
	if err != nil {
		t.Fatalf("%v", err)
	}
	for i, outcome := range outcomes {
		if !outcome.Ended {
			t.Fatalf("job %d never ended:\n%s%s", i, log, w.describe())
		}
	}
	return log.String()
}

func TestOneSeedGivesTheSameDecisionsTwice(t *testing.T) {
	for seed := range uint64(10) {
		if diff := cmp.Diff(strings.Split(replay(t, seed, 4), "\n"), strings.Split(replay(t, seed, 4), "\n")); diff != "" {
			t.Fatalf("the second run of seed %d differs:\n%s", seed, diff)
		}
	}
}

// A change that is meant to alter decisions rewrites the logs with -update, and its diff then shows which.
func TestTracesAreDecidedAsRecorded(t *testing.T) {
	for seed := range uint64(3) {
		path, got := fmt.Sprintf("testdata/decisions-%d.txt", seed), replay(t, seed, 2)
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); err != nil || diff != "" {
			t.Errorf("%s: %v (-recorded +now):\n%s", path, err, diff)
		}
	}
}
