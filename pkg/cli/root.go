// Package cli is the kubectl plugin.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/pkg/internal/version"
)

// NewCommand returns the kubectl-muster command.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "kubectl-muster", Short: "Look into the Muster scheduler", SilenceUsage: true,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl muster"},
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { cmd.Println(version.String()) },
	})
	return root
}
