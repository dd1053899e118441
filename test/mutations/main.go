// Command mutations breaks each promise with a change of one line, and fails unless a test notices. It leaves the source as it is.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// mutation replaces some text in a file under pkg/internal. test is one of the simulator's.
type mutation struct{ promise, what, file, old, broken, test string }

var mutations = []mutation{
	{"P1", "the first member to have a node is bound", "core/podgroup/permit.go",
		"if g.hasQuorum((*headcount).inPermit) {", "if true {", "TestAnyOrderOfEventsKeepsThePromisesAndLeaksNothing"},
	{"P2", "the newest gang goes first", "core/podgroup/timestamp.go",
		"Timestamp: g.timestamp.UnixMicro()", "Timestamp: -g.timestamp.UnixMicro()", "TestOpenClassesKeepTheirPlacesAheadOfNewerWork"},
	{"P3", "any change has each waiting gang planned", "core/waitlist/waitlist.go",
		"if o.causes.Has(change.Cause) {", "if l.replan(o.class); o.causes.Has(change.Cause) {", "TestUnrelatedObjectCostsWaitingGangsNothing"},
	{"P4", "the end of a reservation wakes nobody", "core/admission/settle.go",
		"s.waitlist.ReservationEnded(change.ID)", "", "TestEndOfAReservationGivesAGangItsMinResources"},
	{"P5", "no room is held for a gang", "core/admission/decide.go",
		"if r.Overdue {", "if false {", "TestEveryFeasibleGangStartsUnderAStreamOfSmallOnes"},
	{"P6", "a victim gang loses single members of its quorum", "core/podgroup/preempt.go",
		"Size: size, Surplus: ", "Size: size, Surplus: 1 + ", "TestGangMeetsTheFateThatExhaustiveSearchGivesIt"},
	{"P7", "a limit has one slot more than its max", "core/limit/ledger.go",
		"return b.Limit.max - b.used - b.kept", "return 1 + b.Limit.max - b.used - b.kept", "TestAnyOrderOfEventsKeepsThePromisesAndLeaksNothing"},
	{"P8", "a new leader forgets the count of requeues", "core/podgroup/record.go",
		"g.requeue.count, g.requeue.at = state.Count,", "g.requeue.count, g.requeue.at = 0,", "TestEachAttemptIsCountedOnceWheneverTheSchedulerCrashes"},
	{"P9", "a message says that no member fits", "placement/shortfall.go",
		"t.fitting(best), t.Min())", "0, t.Min())", "TestMessagesOfManyClassesAreRefreshedSlowlyAndInTheEnd"},
	{"P10", "a team within its min reclaims nothing", "core/admission/quota.go",
		"if q.Reclaims = q.WithinMin &&", "if q.Reclaims = false &&", "TestTeamsStayUnderMaxGetTheirMinAndStopEvicting"},
}

func main() {
	failed := false
	for _, m := range mutations {
		if err := m.try(); err != nil {
			failed = true
			fmt.Printf("%s: %v\n", m.promise, err)
		} else {
			fmt.Printf("%s: %s fails when %s\n", m.promise, m.test, m.what)
		}
	}
	if failed {
		os.Exit(1)
	}
}

func (m mutation) try() error {
	path := filepath.Join("pkg", "internal", m.file)
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		return fmt.Errorf("%s has %q %d times, and must have it once", path, m.old, n)
	}
	dir, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	if err := errors.Join(err, os.WriteFile(overlay, replace, 0o600), os.WriteFile(changed, []byte(strings.Replace(string(source), m.old, m.broken, 1)), 0o600)); err != nil {
		return err
	}
	out, _ := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "./pkg/internal/sim", "-run", "^"+m.test+"$",
		"-rapid.checks=2000", "-rapid.nofailfile", "-rapid.shrinktime=0s").CombinedOutput() // the output tells a failed test from a failed build
	if !strings.Contains(string(out), "--- FAIL: "+m.test) {
		return fmt.Errorf("%s does not fail when %s:\n%s", m.test, m.what, out)
	}
	return nil
}
