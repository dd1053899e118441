package integration

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	h "github.com/muster-scheduler/muster/test/harness"
)

// step is a command of a page, and the output that the page shows for it.
type step struct{ command, output string }

func stepsOf(t *testing.T, page string) (steps []step) {
	text, err := os.ReadFile(filepath.Join(h.Root(), page))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```console(\n.*?)\n```").FindAllStringSubmatch(string(text), -1) {
		for _, shown := range strings.Split(block[1], "\n$ ")[1:] {
			command, output, _ := strings.Cut(shown, "\n")
			steps = append(steps, step{command, output})
		}
	}
	if len(steps) == 0 {
		t.Fatalf("%s has no commands", page)
	}
	return steps
}

// varying matches what differs from one run to the next: times, ages, nodes, racks, generated names, and a position behind a Job
// that may have recreated its pods.
var varying = regexp.MustCompile(`Position: +\d|\d{4}-\S+Z|\b(\d+[ms])+\b|node-\d|rack r\d|-[0-9a-f]{10}\b|-\d-[a-z0-9]{5}\b`)

func gist(output string) (lines []string) {
	for line := range strings.Lines(strings.TrimSpace(output)) {
		lines = append(lines, strings.Join(strings.Fields(varying.ReplaceAllString(line, "*")), " "))
	}
	slices.Sort(lines)
	return lines
}

// startTutorialCluster does what make cluster does, and returns the line that it tells users to paste.
func startTutorialCluster(t *testing.T) string {
	demo := exec.CommandContext(t.Context(), filepath.Join(h.Root(), "bin", "demo"), "-keep")
	demo.Dir, demo.Stderr, demo.Cancel = h.Root(), os.Stderr, func() error { return demo.Process.Signal(os.Interrupt) }
	out, pipeErr := demo.StdoutPipe()
	watchdog, watchdogErr := h.NewWatchdog()
	if err := errors.Join(pipeErr, watchdogErr); err != nil {
		t.Fatal(err)
	}
	wait, err := watchdog.Start(demo)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = wait() // its error is that it was interrupted
		if err := watchdog.Stop(); err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), "export KUBECONFIG") {
			return lines.Text()
		}
	}
	t.Fatal("the cluster did not come up")
	return ""
}

func TestTutorialShowsWhatItsCommandsPrint(t *testing.T) {
	t.Parallel()
	steps, export := stepsOf(t, "doc/tutorial.md"), startTutorialCluster(t)
	for _, shown := range stepsOf(t, "README.md") {
		if !slices.Contains(steps, shown) {
			t.Errorf("the README's output of %s is not the tutorial's", shown.command)
		}
	}
	reads := regexp.MustCompile(`^kubectl (get|muster (top|queue|explain|limits))`)
	for _, step := range steps {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(300 * time.Millisecond) {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", export+"\n"+step.command)
			cmd.Dir, cmd.Env = h.Root(), append(os.Environ(), "KUBECACHEDIR="+t.TempDir())
			out, err := cmd.CombinedOutput()
			if err == nil && slices.Equal(gist(string(out)), gist(step.output)) {
				break
			}
			if !reads.MatchString(step.command) || time.Now().After(deadline) {
				t.Fatalf("%s ended with %v, and printed:\n%s\nThe page shows:\n%s", step.command, err, out, step.output)
			}
		}
	}
}
