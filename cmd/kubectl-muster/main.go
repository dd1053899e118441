// Command kubectl-muster is Muster's kubectl plugin.
package main

import (
	"os"

	"github.com/muster-scheduler/muster/pkg/cli"
)

func main() { os.Exit(cli.Main()) }
