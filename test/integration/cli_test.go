package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// plugin makes commands that run kubectl-muster as a user who has the given roles.
func plugin(s *scenario.Scenario, account string, roles ...string) func(args ...string) *exec.Cmd {
	s.Run("create", "serviceaccount", account)
	for _, role := range roles {
		s.Run("create", "clusterrolebinding", s.Namespace+account+role, "--clusterrole", role, "--serviceaccount", s.Namespace+":"+account)
	}
	kubeconfig, err := s.KubeconfigOf(s.Ctx, s.Namespace, account, nil)
	s.Must(err)
	return pluginWith(s, kubeconfig)
}

func admin(s *scenario.Scenario) func(args ...string) *exec.Cmd { return pluginWith(s, s.Kubeconfig) }

func pluginWith(s *scenario.Scenario, kubeconfig string) func(args ...string) *exec.Cmd {
	return func(args ...string) *exec.Cmd {
		return exec.CommandContext(s.Ctx, filepath.Join(h.Root(), "bin", "kubectl-muster"), slices.Insert(args, 1, "--kubeconfig="+kubeconfig, "--namespace="+s.Namespace)...)
	}
}

// prints waits until a command's output matches, with runs of spaces as one, and its success is as expected.
func prints(s *scenario.Scenario, cmd func(...string) *exec.Cmd, args string, succeeds bool, pattern string) {
	s.T.Helper()
	var out []byte
	if s.Poll(scenario.Promptly, func() bool {
		var err error
		out, err = cmd(strings.Fields(args)...).CombinedOutput()
		return (err == nil) == succeeds && regexp.MustCompile("(?s)"+pattern).Match(regexp.MustCompile(` +`).ReplaceAll(out, []byte(" ")))
	}) != nil || bytes.Contains(out, []byte("\x1b")) {
		s.T.Fatalf("kubectl muster %s does not print %q:\n%s", args, pattern, out)
	}
}

func TestPluginExplainsWithTheViewerRole(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Configure("{usage: {enabled: true}}")
	_, db := s.Limit("db", 1)
	s.Start()
	viewer, editor := plugin(s, "viewer", "muster-viewer"), plugin(s, "editor", "muster-viewer", "muster-editor")
	prints(s, viewer, "queue", true, "Nothing waits")
	watch := viewer("queue", "--watch")
	watched, err := os.Create(filepath.Join(t.TempDir(), "watch"))
	s.Must(err)
	watch.Stdout = watched
	watchEnded, err := s.Watchdog.Start(watch)
	s.Must(err)

	s.Bind(s.Gang("hog", 1)...)
	s.Gang("train", 2)
	s.NextSecond()
	s.Members("orphan", 1)
	s.NextSecond()
	tasks := s.Pods("task", 2, h.InRun("build", "first"), h.MaxTasks(1), h.MaxRuns(1), h.CPU("1"))
	s.Pod("later", h.InRun("build", "second"), h.MaxRuns(1), h.CPU("1"))
	s.Pods("query", 2, db, h.CPU("1"))
	for args, pattern := range map[string]string{
		"queue":                  `train Unschedulable \d+s 0 - 1 - gang train waits for room: 1 of 2 fit.*orphan PodGroupNotFound.*first ConcurrencyLimited.*second ConcurrencyLimited \d+s 0 - 4 1 .*Pod query-1 ConcurrencyLimited`,
		"queue -A -o json":       `"name": "train",\n "priority": 0`,
		"explain podgroup/train": `Waiting.*2 waiting.*1 of 2 fit.*Held by: PodGroup hog \(1 nvidia.com/gpu\).*Add nodes`,
		"explain pod query-1":    `1 of 1 pods.*Held by: Pod query-0\n.*Raise spec.max of ConcurrencyLimit db`,
		"explain first":          `max-parallel-tasks.*Held by: Pod task-0\n`,
		"explain second -o yaml": `heldBy:\n- Run first`,
		"explain hog":            `PodGroup hog in test-\d+: Running`,
		"limits":                 `ConcurrencyLimit db - Pods 1 1 1\nmax-parallel-tasks Run first Pods 1 1 1\nmax-concurrent-runs pipeline build Runs 1 1 1`,
		"timeline first":         `task-1 +\d+s +0s.*critical path`,
		"__complete explain tr":  `^train\n`,
		"version":                `^\S+\n$`,
	} {
		prints(s, viewer, args, true, pattern)
	}
	for args, pattern := range map[string]string{
		"explain nothing": "nothing has no pod and no RunRecord", "explain node/x": "unknown kind", "queue -o csv": "unknown output format",
		"usage --since soon": "--since", "usage --by cost": "--by", "pause train": "forbidden",
	} {
		prints(s, viewer, args, false, "error: .*"+pattern)
	}
	s.Eventually("the watch shows the queue", func() bool {
		text, err := os.ReadFile(watched.Name())
		return err == nil && strings.Contains(string(text), "1 of 2 fit")
	})
	s.Must(watch.Process.Signal(os.Interrupt))
	s.Must(watchEnded())

	prints(s, editor, "pause first", true, "Run first paused")
	s.Say("Deactivated", "parked", tasks[1])
	s.Succeed(tasks[0])
	prints(s, viewer, "explain first", true, `kubectl muster resume -n test-\d+ run/first`)
	prints(s, viewer, "usage --by pipeline -o csv", true, `cpu core-hours.*,build,1,.*"requested, not measured"`)
	prints(s, editor, "resume run/first", true, "resumed")
	s.Bind(tasks[1])
}

func TestDoctorFindsEachProblem(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Slots(1)
	viewer := plugin(s, "viewer", "muster-viewer")
	prints(s, viewer, "doctor", false, "FAIL A scheduler is leading\n there is no lease")
	s.Start("--leader-elect")
	prints(s, viewer, "doctor", true, `^(ok [^\n]*\n){10}$`)

	s.Pod("astray", h.MaxTasks(1), h.Scheduler("default-scheduler"))
	s.Pod("typo", h.Annotation("muster.dev/exemt", "true"))
	s.Gang("g", 2, h.InRun("p", "r"), h.MaxTasks(1))
	prints(s, viewer, "doctor", false, "Pod astray: has muster.dev/max-parallel-tasks, and schedulerName default-scheduler.*did you mean muster.dev/exempt.*gang g is larger than its limit.*3 of 10")

	s.Scheduler.Kill()
	s.Run("patch", "clusterrole", "muster", "--type=json", "-p", `[{"op": "remove", "path": "/rules/2"}]`)
	s.Run("delete", "crd", "clusterconcurrencylimits.muster.dev")
	prints(s, viewer, "doctor", false, "clusterconcurrencylimits.muster.dev is missing.*lacks create on pods/binding")
}
