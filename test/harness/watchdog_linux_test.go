package harness

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"
)

// doomedVariable is set in the test process that is to end without cleaning up.
const doomedVariable = "MUSTER_DOOMED"

// doomed starts a cluster and a scheduler, says so, and panics once its input ends.
func doomed(t *testing.T) {
	cluster, err := Start(t.Context(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	scheduler, err := cluster.StartScheduler(t.Context(), SchedulerOptions{})
	if err == nil {
		err = scheduler.AwaitLog(t.Context(), Scheduling)
	}
	if err != nil {
		t.Fatal(err)
	}
	fmt.Println(doomedVariable)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		panic("doomed")
	}()
	select {}
}

// childrenOf lists a process's children.
func childrenOf(t *testing.T, parent int) (children []procfs.ProcStat) {
	all, err := procfs.AllProcs()
	if err != nil {
		t.Fatal(err)
	}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == parent {
			children = append(children, stat)
		}
	}
	return children
}

// stillRuns is false for a process that has ended, even if nobody has waited for it or another has its ID.
func stillRuns(was procfs.ProcStat) bool {
	process, err := procfs.NewProc(was.PID)
	if err != nil {
		return false
	}
	is, err := process.Stat()
	return err == nil && is.Starttime == was.Starttime && is.State != "Z"
}

func TestProcessThatEndsWithoutCleaningUpLeavesNothing(t *testing.T) {
	if os.Getenv(doomedVariable) != "" {
		doomed(t)
	}
	const name = "TestProcessThatEndsWithoutCleaningUpLeavesNothing"
	for how, end := range map[string]func(child *exec.Cmd, input io.Closer) error{
		"a panic":              func(_ *exec.Cmd, input io.Closer) error { return input.Close() },
		"SIGKILL":              func(child *exec.Cmd, _ io.Closer) error { return child.Process.Kill() },
		"SIGKILL to its group": func(child *exec.Cmd, _ io.Closer) error { return syscall.Kill(-child.Process.Pid, syscall.SIGKILL) },
	} {
		t.Run(how, func(t *testing.T) {
			temporary, child := t.TempDir(), exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+name+"$")
			child.Env, child.SysProcAttr = append(os.Environ(), doomedVariable+"=true", "TMPDIR="+temporary), &syscall.SysProcAttr{Setpgid: true}
			input, inputErr := child.StdinPipe()
			output, outputErr := child.StdoutPipe()
			if err := errors.Join(inputErr, outputErr, child.Start()); err != nil {
				t.Fatal(err)
			}
			if line, _ := bufio.NewReader(output).ReadString('\n'); strings.TrimSpace(line) != doomedVariable {
				rest, _ := io.ReadAll(output)
				t.Fatalf("the child printed %s%s", line, rest)
			}
			started := childrenOf(t, child.Process.Pid)
			for _, server := range []string{"etcd", "kube-apiserver", "muster-schedule"} {
				if !slices.ContainsFunc(started, func(p procfs.ProcStat) bool { return p.Comm == server }) {
					t.Errorf("the child has not started %s", server)
				}
			}

			if err := end(child, input); err != nil || child.Wait() == nil {
				t.Fatalf("the child did not fail: %v", err)
			}

			var files []os.DirEntry
			_ = wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 20*time.Second, true, func(context.Context) (bool, error) {
				files, _ = os.ReadDir(temporary)
				return len(files) == 0 && !slices.ContainsFunc(started, stillRuns), nil
			})
			for _, process := range started {
				if stillRuns(process) {
					t.Errorf("%s is left as process %d; killing it: %v", process.Comm, process.PID, syscall.Kill(process.PID, syscall.SIGKILL))
				}
			}
			if len(files) > 0 {
				t.Errorf("%v is left", files)
			}
		})
	}
}
