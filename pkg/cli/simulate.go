package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"

	"github.com/muster-scheduler/muster/pkg/internal/settings"
	"github.com/muster-scheduler/muster/pkg/internal/simulate/tasks"
	"github.com/muster-scheduler/muster/pkg/internal/simulate/trace"
)

// shipped is the value of --config that names no file.
const shipped = "shipped"

// simulation holds the flags of simulate.
type simulation struct {
	*printer
	configs []string

	traces, quotas []string
	trace          trace.Options

	files           []string
	limits          []int
	durations       map[string]string
	defaultDuration string
}

func simulateCommand(e *env) *cobra.Command {
	s, formats := &simulation{printer: &e.printer}, []string{"csv", "json", "yaml", "html"}
	cmd := &cobra.Command{
		Use: "simulate", Short: "Play a trace of jobs or a pipeline through the scheduler's own code, with no cluster", Args: cobra.NoArgs,
		Example: `  # A small generated trace
  kubectl muster simulate

  # Your jobs on two sizes of cluster, under two configs
  kubectl muster simulate --trace jobs.csv --nodes 64,96 --config shipped,mine.yaml

  # Two teams that share 12 nodes; vision.csv has a min of 64 GPUs and a max of 80
  kubectl muster simulate --trace vision.csv --trace speech.csv --nodes 12 --quota vision=64:80,speech=32

  # A Tekton or Argo file under three limits, with charts
  kubectl muster simulate -f pipeline.yaml --limit 2,4,8 --duration build=5m -o html > pipeline.html`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.format != "" && !slices.Contains(formats, s.format) {
				return fmt.Errorf("unknown output format %q; use one of %s", s.format, strings.Join(formats, ", "))
			}
			s.attach(cmd.OutOrStdout(), cmd.ErrOrStderr())
			run, others, what := s.playTrace, []string{"limit", "duration", "default-duration"}, "a pipeline, which -f gives"
			if len(s.files) > 0 {
				run, others, what = s.playPipeline, []string{"trace", "quota", "nodes", "gpus-per-node", "time-limit-factor", "rack-size", "topology"}, "a trace, not to the pipeline of -f"
			}
			if i := slices.IndexFunc(others, cmd.Flags().Changed); i >= 0 {
				return fmt.Errorf("--%s applies to %s", others[i], what)
			}
			if cmd.Flags().Changed("topology") && !cmd.Flags().Changed("rack-size") {
				return errors.New("--topology needs --rack-size")
			}
			if err := inRange("rack-size", 100_000, s.trace.Racks.Size); err != nil && cmd.Flags().Changed("rack-size") {
				return err
			}
			configs, err := s.loadConfigs()
			if err != nil {
				return err
			}
			return run(klog.NewContext(cmd.Context(), klog.Logger{}), configs)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&s.format, "output", "o", "", "Output format: "+strings.Join(formats, ", "))
	flags.StringSliceVar(&s.configs, "config", []string{shipped}, "Scheduler configuration files to compare; shipped is the built-in one")
	flags.StringArrayVar(&s.traces, "trace", nil, "A CSV file with job_id, submission_time, duration and num_gpu; repeat it for each team")
	flags.StringSliceVar(&s.quotas, "quota", nil, "ElasticQuotas in GPUs, as TEAM=MIN, TEAM=MIN:MAX or TEAM=:MAX; a team is named after its trace, without .csv")
	flags.IntSliceVar(&s.trace.Nodes, "nodes", nil, "Numbers of nodes to compare")
	flags.IntVar(&s.trace.GPUsPerNode, "gpus-per-node", 8, "GPUs of each node")
	flags.IntVar(&s.trace.Racks.Size, "rack-size", 0, "Nodes of each rack; the report then says how many racks each job spans")
	flags.StringVar((*string)(&s.trace.Racks.Topology), "topology", string(trace.Preferred), "What a job of several nodes asks of a rack: none, preferred or required")
	flags.Float64Var(&s.trace.TimeLimitFactor, "time-limit-factor", 0, "Give a job without a time_limit one of so many times its duration, which backfill needs")
	flags.Uint64Var(&s.trace.Seed, "seed", 0, "Picks the generated trace and, unless 0, shuffles jobs that are submitted at the same time")
	flags.StringArrayVarP(&s.files, "filename", "f", nil, "A file with a Pipeline, PipelineRun, Workflow or WorkflowTemplate, or with a finished run's pods; may be repeated")
	flags.IntSliceVar(&s.limits, "limit", []int{1, 2, 4, 8}, "Values of max-parallel-tasks to compare")
	flags.StringToStringVar(&s.durations, "duration", nil, "How long tasks take, such as build=5m,test=90s")
	flags.StringVar(&s.defaultDuration, "default-duration", "1s", "How long a task takes that has no --duration and no finished pod")
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func (s *simulation) loadConfigs() (configs []trace.Config, err error) {
	if len(s.configs) == 0 {
		return nil, errors.New("--config is empty; name a file, or shipped")
	}
	for _, name := range s.configs {
		path := name
		if name == shipped {
			path = ""
		}
		loaded, err := settings.Load(klog.Logger{}, path)
		if err != nil {
			return nil, err
		}
		if err := validation.ValidateKubeSchedulerConfiguration(loaded.KubeSchedulerConfiguration); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		configs = append(configs, trace.Config{Name: name, Settings: loaded})
	}
	return configs, nil
}

func inRange(flag string, most int, values ...int) error {
	if i := slices.IndexFunc(values, func(value int) bool { return value < 1 || value > most }); i >= 0 {
		return fmt.Errorf("--%s is %d, and must be from 1 to %d", flag, values[i], most)
	}
	return nil
}

func (s *simulation) playTrace(ctx context.Context, configs []trace.Config) (err error) {
	o := s.trace
	if o.Quotas, err = parseQuotas(s.quotas); err != nil {
		return err
	}
	if err := cmp.Or(inRange("nodes", 100_000, o.Nodes...), inRange("gpus-per-node", 1024, o.GPUsPerNode)); err != nil {
		return err
	}
	if factor := o.TimeLimitFactor; factor != 0 && !(factor >= 1 && factor <= 1000) {
		return fmt.Errorf("--time-limit-factor is %v, and must be from 1 to 1000", factor)
	}
	if !slices.Contains([]trace.Topology{trace.None, trace.Preferred, trace.Required}, o.Racks.Topology) {
		return fmt.Errorf("--topology is %q, and must be none, preferred or required", o.Racks.Topology)
	}
	jobs, err := trace.Read(s.traces)
	var about []string
	switch {
	case err != nil:
		return err
	case len(s.traces) == 0:
		jobs, about = trace.Sample(o.Seed), []string{"The jobs are generated. Give your own with --trace FILE --nodes N."}
		if len(o.Nodes) == 0 {
			o.Nodes = []int{trace.SampleNodes}
		}
	case len(o.Nodes) == 0:
		return errors.New("--trace needs --nodes, since a trace does not say how large its cluster is")
	}
	meter := newProgress(s.err)
	o.Configs, o.Progress = configs, meter.show
	report, err := trace.Simulate(ctx, jobs, o)
	if meter.clear(); err != nil {
		return err
	}
	report.Assumptions = append(about, report.Assumptions...)
	return printReport(s.printer, report, report.Assumptions)
}

func (s *simulation) playPipeline(ctx context.Context, configs []trace.Config) (err error) {
	if len(configs) > 1 {
		return errors.New("a pipeline takes one --config")
	}
	if err := inRange("limit", 1_000_000, s.limits...); err != nil {
		return err
	}
	meter := newProgress(s.err)
	o := tasks.Options{Settings: configs[0].Settings, Limits: s.limits, Durations: map[string]time.Duration{}, Progress: meter.show}
	if o.Default, err = taskDuration("--default-duration", s.defaultDuration); err != nil {
		return err
	}
	for _, task := range slices.Sorted(maps.Keys(s.durations)) {
		if o.Durations[task], err = taskDuration("--duration of "+task, s.durations[task]); err != nil {
			return err
		}
	}
	pipeline, err := tasks.Read(s.files)
	if err != nil {
		return err
	}
	report, err := pipeline.Simulate(ctx, o)
	if meter.clear(); err != nil {
		return err
	}
	return printReport(s.printer, report, report.Assumptions)
}

// taskDuration takes a number alone as seconds, as in a trace.
func taskDuration(what, text string) (time.Duration, error) {
	spelled := text
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		spelled += "s"
	}
	d, err := time.ParseDuration(spelled)
	if err != nil || d < 0 || d > 1000*time.Hour {
		return 0, fmt.Errorf("%s is %q, and must be a time from 0s to 1000h, such as 90s or 5m", what, text)
	}
	return d, nil
}
