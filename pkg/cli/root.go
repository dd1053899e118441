// Package cli is the kubectl plugin. It reads only what the API server holds, and never talks to the scheduler.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/version"
)

// env is what every command works with.
type env struct {
	flags *genericclioptions.ConfigFlags
	all   bool
	// profiles are the scheduler names that Muster answers to, and lease is the name of its lease.
	profiles []string
	lease    string
	printer

	*client.Client
	ctx context.Context
	// namespace is empty with -A.
	namespace string
	now       time.Time
	// partial is true once something was listed in one namespace only, for lack of rights.
	partial bool
}

// NewCommand returns the kubectl-muster command.
func NewCommand() *cobra.Command {
	e := &env{flags: genericclioptions.NewConfigFlags(true)}
	root := &cobra.Command{
		Use: "kubectl-muster", Short: "See what the Muster scheduler is waiting for, and what it has been used for", SilenceUsage: true, SilenceErrors: true,
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl muster"},
	}
	e.flags.AddFlags(root.PersistentFlags())
	utilruntime.Must(root.RegisterFlagCompletionFunc("namespace", e.completeNamespaces))
	root.AddCommand(queueCommand(e), explainCommand(e), topCommand(e), quotaCommand(e), limitsCommand(e), pauseCommand(e), resumeCommand(e), promoteCommand(e),
		usageCommand(e), timelineCommand(e), doctorCommand(e), simulateCommand(e), &cobra.Command{
			Use: "version", Short: "Print the plugin's version", Args: cobra.NoArgs,
			Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), version.String()) },
		})
	return root
}

// Main runs the plugin, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := NewCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "error:", plain(err.Error()))
		return 1
	}
	return 0
}

// command completes a command that needs the cluster. formats are its values of -o beyond json, yaml and wide.
func (e *env) command(cmd *cobra.Command, run func(args []string) error, formats ...string) *cobra.Command {
	formats = append([]string{"json", "yaml", "wide"}, formats...)
	cmd.Flags().StringVarP(&e.format, "output", "o", "", "Output format: "+strings.Join(formats, ", "))
	cmd.Flags().BoolVarP(&e.all, "all-namespaces", "A", false, "Look in every namespace")
	cmd.Flags().StringSliceVar(&e.profiles, "profiles", []string{"muster", "scheduler-plugins-scheduler"}, "The scheduler names that Muster answers to")
	cmd.Flags().StringVar(&e.lease, "lease", "muster", "The name of Muster's lease")
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
	if cmd.Args == nil {
		cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	} else {
		cmd.ValidArgsFunction = e.completeSubjects
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if e.format != "" && !slices.Contains(formats, e.format) {
			return fmt.Errorf("unknown output format %q; use one of %s", e.format, strings.Join(formats, ", "))
		}
		if err := e.connect(cmd); err != nil {
			return err
		}
		if cmd.Name() != "doctor" {
			e.warnOfNoScheduler()
		}
		defer e.printWarnings()
		return run(args)
	}
	return cmd
}

func (e *env) connect(cmd *cobra.Command) error {
	e.ctx, e.now = cmd.Context(), time.Now()
	e.attach(cmd.OutOrStdout(), cmd.ErrOrStderr())
	connection, err := e.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	connection.QPS = -1
	if e.Client, err = client.New(connection); err != nil || e.all {
		return err
	}
	e.namespace, _, err = e.flags.ToRawKubeConfigLoader().Namespace()
	return err
}

func (e *env) completeSubjects(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	names := sets.New[string]()
	if len(args) == 0 && e.connect(cmd) == nil {
		records, _ := e.records(e.namespace) // completion has nowhere to show an error
		for _, record := range records {
			subject := record.Spec.Subject
			if name := strings.ToLower(subject.Kind) + "/" + subject.Name; strings.HasPrefix(subject.Name, prefix) {
				names.Insert(subject.Name)
			} else if strings.HasPrefix(name, prefix) {
				names.Insert(name)
			}
		}
	}
	return sets.List(names), cobra.ShellCompDirectiveNoFileComp
}

func (e *env) completeNamespaces(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	names := sets.New[string]()
	if e.connect(cmd) == nil {
		records, _ := e.records(metav1.NamespaceAll)
		for _, record := range records {
			names.Insert(record.Namespace)
		}
	}
	return sets.List(names), cobra.ShellCompDirectiveNoFileComp
}
