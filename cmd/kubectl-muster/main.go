// Command kubectl-muster is Muster's kubectl plugin.
package main

import (
	"os"

	"github.com/muster-scheduler/muster/pkg/cli"
)

func main() {
	command := cli.NewCommand()
	command.SetOut(os.Stdout)
	if command.Execute() != nil {
		os.Exit(1)
	}
}
