// Package scheduler assembles muster-scheduler: kube-scheduler with Muster's plugins, hooks and writers.
package scheduler

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/features"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/argo"
	"github.com/muster-scheduler/muster/pkg/engine/labelled"
	"github.com/muster-scheduler/muster/pkg/engine/tekton"
	"github.com/muster-scheduler/muster/pkg/internal/version"
)

// NewCommand returns the muster-scheduler command. It takes every kube-scheduler flag. Adapters for further
// pipeline engines are asked before the built-in ones.
func NewCommand(engines ...engine.Adapter) *cobra.Command {
	engines = append(slices.Clone(engines), tekton.Adapter{}, argo.Adapter{}, labelled.Adapter{})
	// Nominating each member that waits in Permit costs a write, and leaves stale nominations.
	utilruntime.Must(utilfeature.DefaultMutableFeatureGate.OverrideDefault(features.NominatedNodeNameForExpectation, false))
	opts := options.NewOptions()
	cmd := &cobra.Command{
		Use: "muster-scheduler",
		Long: `Muster is a second Kubernetes scheduler for clusters that run training jobs and CI pipelines side by side.
It serves the pods whose schedulerName is one of its profiles. Without --config, it uses the shipped configuration.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asked := cmd.Flags().Lookup("version").Value.String(); asked == string(verflag.VersionTrue) {
				fmt.Fprintf(cmd.OutOrStdout(), "Muster %s, on kube-scheduler %s\n", version.String(), built)
				return nil
			}
			verflag.PrintAndExitIfRequested()
			if err := emulateServer(cmd, opts); err != nil {
				return err
			}
			if err := opts.ComponentGlobalsRegistry.Set(); err != nil {
				return err
			}
			if err := logsapi.ValidateAndApply(opts.Logs, utilfeature.DefaultFeatureGate); err != nil {
				return err
			}
			cliflag.PrintFlags(cmd.Flags())
			return run(server.SetupSignalContext(), opts, engines)
		},
	}
	global := opts.Flags.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, cmd.Name(), logs.SkipLoggingConfigurationFlags())
	for _, set := range opts.Flags.FlagSets {
		cmd.Flags().AddFlagSet(set)
	}
	columns, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, *opts.Flags, columns)
	return cmd
}

func run(ctx context.Context, opts *options.Options, engines []engine.Adapter) error {
	config, sched, err := setup(ctx, opts, engines)
	if err != nil {
		return err
	}
	utilfeature.DefaultMutableFeatureGate.AddMetrics()
	opts.ComponentGlobalsRegistry.AddMetrics()
	if err := app.Run(ctx, config, sched); ctx.Err() == nil {
		return err
	}
	return nil
}
