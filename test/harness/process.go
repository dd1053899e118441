package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const startTimeout = 2 * time.Minute

// Process is a program that runs against a cluster.
type Process struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Run starts a program, with its output in a file of the cluster's.
func (c *Cluster) Run(path string, env []string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(c.Dir, filepath.Base(path)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{cmd: exec.Command(path, args...), log: log.Name(), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = log, log, append(os.Environ(), env...)
	p.cmd.Dir = c.Dir
	ended, err := c.Watchdog.Start(p.cmd)
	if err != nil {
		return nil, err
	}
	go func() {
		_ = ended() // State has the outcome
		close(p.done)
	}()
	return p, nil
}

// Log is what the process has printed so far.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// ID is the process ID.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// AwaitLog returns when the process has printed the text, and fails if it ends without.
func (p *Process) AwaitLog(ctx context.Context, text string) error {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, startTimeout, true, func(context.Context) (bool, error) {
		exited := p.Exited()
		if log := p.Log(); !strings.Contains(log, text) && exited {
			return false, fmt.Errorf("%s ended before it printed %q:\n%s", p.cmd.Path, text, log)
		} else if !strings.Contains(log, text) {
			return false, nil
		}
		return true, nil
	})
}

// State waits for the process to end, and returns how it did.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// Kill ends the process as a crash would.
func (p *Process) Kill() *os.ProcessState { return p.signal(syscall.SIGKILL) }

// Stop ends the process as a kubelet would.
func (p *Process) Stop() *os.ProcessState { return p.signal(syscall.SIGTERM) }

// Freeze stalls the process until Thaw, as a paused machine would.
func (p *Process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

func (p *Process) signal(signal os.Signal) *os.ProcessState {
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	return p.State()
}

// FreePort finds a loopback port that is not in use.
func FreePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// StartControllers runs kube-controller-manager with the named controllers.
func (c *Cluster) StartControllers(names ...string) (*Process, error) {
	return c.Run(Binary("kube-controller-manager"), nil, "--kubeconfig", c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=500", "--controllers", strings.Join(names, ","))
}

// StartDefaultScheduler runs stock kube-scheduler, for the pods that name default-scheduler.
func (c *Cluster) StartDefaultScheduler() (*Process, error) {
	return c.Run(Binary("kube-scheduler"), nil, "--kubeconfig", c.Kubeconfig, "--secure-port=0", "--leader-elect=false")
}
