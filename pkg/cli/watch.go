package cli

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// listing makes a command that prints what it reads, and with --watch does so again whenever that has changed.
func listing[T result](e *env, cmd *cobra.Command, read func() (T, error), print func(T) error) *cobra.Command {
	var watch bool
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Print it again whenever it changes")
	show := func(value T) error {
		defer e.printWarnings()
		if done, err := structured(&e.printer, value); done {
			return err
		}
		return print(value)
	}
	return e.command(cmd, func([]string) error {
		value, err := read()
		if err != nil {
			return err
		}
		last := fingerprint(e, value)
		for err = show(value); err == nil && watch && e.pause(); {
			value, err = read()
			if next := fingerprint(e, value); err == nil && next != last {
				fmt.Fprintln(e.out, map[string]string{"yaml": "---"}[e.format])
				last, err = next, show(value)
			}
			e.warnings = nil
		}
		if e.ctx.Err() != nil {
			return nil
		}
		return err
	})
}

func fingerprint[T result](e *env, value T) string {
	encoded, _ := json.Marshal(value) // a result has nothing that JSON lacks
	return fmt.Sprint(len(e.warnings), string(encoded))
}

// pause waits between two readings, for longer in a cluster where they are slow. It reports false when interrupted.
func (e *env) pause() bool {
	select {
	case <-e.ctx.Done():
		return false
	case <-time.After(max(time.Second, 4*time.Since(e.now))):
	}
	e.now = time.Now()
	e.warnOfNoScheduler()
	return true
}
