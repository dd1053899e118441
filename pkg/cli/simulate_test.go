package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/muster-scheduler/muster/manifests"
)

// simulated runs the command with no cluster to reach.
func simulated(t *testing.T, args string) (string, error) {
	t.Setenv("KUBECONFIG", os.DevNull)
	var out bytes.Buffer
	cmd := NewCommand()
	cmd.SetArgs(strings.Fields("simulate " + args))
	cmd.SetOut(&out)
	cmd.SetErr(new(bytes.Buffer))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

// inFolder goes to an empty one, and writes the files there.
func inFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

const traceHeader = "job_id,submission_time,duration,num_gpu\n"

func TestSimulationsAsRecorded(t *testing.T) {
	recorded := filepath.Join("..", "..", "test", "fixtures")
	for file, args := range map[string]string{
		"simulate-sample.txt":   "",
		"simulate-pipeline.txt": "-f testdata/pipeline.yaml --limit 1,2,4 --default-duration 1m --duration e2e=2m",
		"simulate-tekton.txt":   "--limit 1,8 -f " + filepath.Join(recorded, "tekton-run.json"),
		"simulate-argo.txt":     "--limit 1,8 -f " + filepath.Join(recorded, "argo-run.json"),
	} {
		golden(t, file, func(e *env) error {
			out, err := simulated(t, args)
			e.out.(*bytes.Buffer).WriteString(out)
			return err
		}, "")
	}
}

func TestSimulateCountsTheRacksOfEachJob(t *testing.T) {
	// When the pair comes, a node is free in each rack, and the first rack is whole at 100.
	inFolder(t, map[string]string{"jobs.csv": traceHeader + "a,0,100,8\nb,1,5,8\nc,2,200,8\npair,10,10,16\n"})
	for topology, want := range map[string]string{"preferred": "pair,10,10,20,0,16,0,0,Succeeded,jobs,shipped,4,2\n", "required": "pair,10,100,110,90,16,0,0,Succeeded,jobs,shipped,4,1\n"} {
		if out, err := simulated(t, "--trace jobs.csv --nodes 4 --rack-size 2 -o csv --topology "+topology); err != nil || !strings.Contains(out, want) {
			t.Errorf("%v: no %q in\n%s", err, want, out)
		}
	}
}

func TestConfigsSideBySide(t *testing.T) {
	inFolder(t, map[string]string{
		"jobs.csv": traceHeader + "a,0,100,1\nb,1,100,1\nwhole,2,10,8\n",
		"most.yaml": strings.Replace(string(manifests.SchedulerConfig()), "pluginConfig:\n", `pluginConfig:
      - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: nvidia.com/gpu, weight: 1}]}}}
`, 1),
		"spread.yaml": strings.ReplaceAll(string(manifests.SchedulerConfig()), "multiPoint:\n", "multiPoint:\n        disabled: [{name: Packing}]\n"),
	})
	out, err := simulated(t, "--trace jobs.csv --nodes 2,3 --config shipped,spread.yaml,most.yaml -o csv")
	for _, want := range []string{
		"job_id,submitted,started,ended,", "whole,2,2,12,0,8,0,0,Succeeded,jobs,shipped,2\n",
		"whole,2,100,110,98,8,0,0,Succeeded,jobs,spread.yaml,2\n", "whole,2,2,12,0,8,0,0,Succeeded,jobs,spread.yaml,3\n",
		"whole,2,2,12,0,8,0,0,Succeeded,jobs,most.yaml,2\n",
	} {
		if err != nil || !strings.Contains(out, want) {
			t.Errorf("%v: no %q in\n%s", err, want, out)
		}
	}
}

func TestMatricesLoopsAndOtherTemplatesCount(t *testing.T) {
	const argo = "---\n{apiVersion: argoproj.io/v1alpha1, "
	inFolder(t, map[string]string{
		"matrix.yaml": `---
{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: p}, spec: {tasks: [
  {name: a, matrix: {params: [{name: os, value: [linux, mac, win]}, {name: go, value: [old, new]}]}}]}}`,
		"loop.yaml": argo + `kind: Workflow, metadata: {name: w}, spec: {entrypoint: main, parallelism: 3, templates: [
  {name: main, steps: [[{name: each, templateRef: {name: lib, template: two}, withItems: [1, 2, 3, 4, 5, 6]}]]}]}}`,
		"lib.yaml": argo + `kind: WorkflowTemplate, metadata: {name: lib}, spec: {templates: [
  {name: two, steps: [[{name: x, template: pod}], [{name: z, template: pod}]]}, {name: pod, container: {}}]}}`,
	})
	for args, want := range map[string]string{
		"-f matrix.yaml":             "2 3s 3s 8 1s 1s",
		"-f loop.yaml -f lib.yaml":   "2 6s 6s 8 4s 4s",
		"-f lib.yaml -f matrix.yaml": "and found 2",
	} {
		out, err := simulated(t, "--limit 2,8 "+args)
		if got := strings.Join(strings.Fields(fmt.Sprint(out, err)), " "); !strings.Contains(got, want) {
			t.Errorf("%s: no %q in %s", args, want, got)
		}
	}
}

func TestNamesStayTextInEachFormat(t *testing.T) {
	const name = "=1+1<script>\x1b[2J"
	inFolder(t, map[string]string{"<i>.csv": traceHeader + name + ",0,1,99\nb,0,1,1\n"})
	const args = "--trace <i>.csv --nodes 1 "
	if out, err := simulated(t, args); err != nil || !strings.Contains(out, `=1+1<script>\x1b[2J of <i>`) {
		t.Errorf("%v: the terminal gets\n%s", err, out)
	}
	if out, err := simulated(t, args+"-o csv"); err != nil || !strings.Contains(out, "\n'=1+1") {
		t.Errorf("%v: a spreadsheet gets\n%s", err, out)
	}
	out, err := simulated(t, args+"-o html")
	if err != nil {
		t.Fatal(err)
	}
	page, err := html.Parse(strings.NewReader(out))
	if err != nil {
		t.Fatal(err)
	}
	counts, named := map[string]int{}, false
	for node := range page.Descendants() {
		counts[node.Data]++
		named = named || node.Type == html.TextNode && strings.Contains(node.Data, "=1+1<script>")
	}
	if !named || counts["script"] > 0 || counts["svg"] != 3 {
		t.Errorf("want the name as text, no script and three charts in\n%s", out)
	}
}

func TestSimulateNamesWhatIsWrong(t *testing.T) {
	const pipeline = "{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: p}, spec: {tasks: [{name: a}, {name: b, runAfter: [a]}]}}"
	inFolder(t, map[string]string{
		"jobs.csv": traceHeader + "a,0,1,1\n", "p.yaml": "---\n" + pipeline,
		"cycle.yaml":   "---\n" + strings.Replace(pipeline, "name: a", "name: a, runAfter: [b]", 1),
		"unknown.yaml": "---\n" + strings.Replace(pipeline, "[a]", "[c]", 1),
		"ref.yaml":     "---\n{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: r}, spec: {pipelineRef: {name: p}}}",
		"config.yaml":  strings.Replace(string(manifests.SchedulerConfig()), "permitWaitingTimeSeconds", "reserveFor", 1),
	})
	for args, want := range map[string]string{
		"--trace jobs.csv":               "needs --nodes",
		"--trace jobs.csv --nodes 0":     "--nodes is 0",
		"--trace none.csv --nodes 1":     "none.csv",
		"--config config.yaml":           `"reserveFor"`,
		"--rack-size 0":                  "--rack-size is 0",
		"--topology required":            "needs --rack-size",
		"--rack-size 2 --topology tight": `--topology is "tight"`,
		"--limit 2":                      "applies to a pipeline",
		"-f p.yaml --limit 0":            "--limit is 0",
		"-f p.yaml --duration c=1m":      `"c", which is no task`,
		"-f p.yaml --duration a=-1":      `--duration of a is "-1"`,
		"-f cycle.yaml":                  "cycle",
		"-f unknown.yaml":                `waits for "c"`,
		"-f ref.yaml":                    `refers to the Pipeline "p"`,
	} {
		if out, err := simulated(t, args); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s: got %v and %q, want an error with %s", args, err, out, want)
		}
	}
	if out, err := simulated(t, "-f ref.yaml -f p.yaml --limit 1"); err != nil || !strings.Contains(out, "2s: a > b") {
		t.Errorf("%v: a run with its pipeline gives\n%s", err, out)
	}
}
