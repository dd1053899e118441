package harness

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// watch waits for its input to end, which it does at the latest with the process that started it. It then kills the
// processes whose IDs are in the folder, and removes that.
const watch = `read -r _
for file in "$1"/*.pid; do
	[ -f "$file" ] && read -r pid <"$file" && kill -KILL "$pid" 2>/dev/null
done
rm -rf "$1" || { sleep 1 && rm -rf "$1"; }`

// Watchdog ends some processes and removes a folder when this process ends, even by a panic or SIGKILL. A parent-death
// signal would not do: envtest lets none be set, only Linux has it, and it removes no files.
type Watchdog struct {
	dir   string
	shell *exec.Cmd
	input io.Closer
}

// NewWatchdog makes its folder.
func NewWatchdog() (w *Watchdog, err error) {
	w = &Watchdog{}
	if w.dir, err = os.MkdirTemp("", "muster-"); err != nil {
		return nil, err
	}
	w.shell = exec.Command("sh", "-c", watch, "watchdog", w.dir)
	// In a process group of its own, it outlasts a signal to that of this process.
	w.shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if w.input, err = w.shell.StdinPipe(); err == nil {
		err = w.shell.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(w.dir))
	}
	return w, nil
}

// Start starts a command, and returns what to call in place of its Wait.
func (w *Watchdog) Start(cmd *exec.Cmd) (wait func() error, err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	id := strconv.Itoa(cmd.Process.Pid)
	file := filepath.Join(w.dir, id+".pid")
	if err := os.WriteFile(file, []byte(id+"\n"), 0o600); err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return func() error {
		// Once it has ended, its ID may become another's.
		defer os.Remove(file)
		return cmd.Wait()
	}, nil
}

// launcher writes a program that becomes the given one, for a library to run in its place, once at a time. forget is
// for when that has ended.
func (w *Watchdog) launcher(program string) (path string, forget func(), err error) {
	path = filepath.Join(w.dir, "launch-"+filepath.Base(program))
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	// A file cannot be run while a child that was forked meanwhile has it open for writing.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	err = os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\necho $$ >%s && exec %s \"$@\"\n", quote(path+".pid"), quote(program)), 0o700)
	return path, func() { _ = os.Remove(path + ".pid") }, err // it may never have run
}

// Stop does now what the end of this process would.
func (w *Watchdog) Stop() error {
	if w.shell.ProcessState != nil {
		return nil
	}
	return errors.Join(w.input.Close(), w.shell.Wait())
}
