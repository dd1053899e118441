package release

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/apis/config"
	h "github.com/muster-scheduler/muster/test/harness"
)

// rendered is what a chart makes of some values.
type rendered struct {
	text     string
	kinds    []string
	replicas int32
	pod      v1.PodTemplateSpec
	config   configv1.KubeSchedulerConfiguration
}

// render returns what Helm printed as the error, if it refuses the values.
func render(t *testing.T, chart, values string, args ...string) (rendered, error) {
	t.Helper()
	cmd := exec.Command(helm, append([]string{"template", "muster", chart, "-n", namespace, "--kube-version", "1.37.0", "-f", "-"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(values), &stderr
	out, err := cmd.Output()
	if err != nil {
		return rendered{}, errors.Join(err, errors.New(stderr.String()))
	}
	r := rendered{text: string(out)}
	for document := range strings.SplitSeq(r.text, "\n---\n") {
		kind := parseYAML[metav1.TypeMeta](t, document).Kind
		switch r.kinds = append(r.kinds, kind); kind {
		case "Deployment":
			spec := parseYAML[appsv1.Deployment](t, document).Spec
			r.replicas, r.pod = *spec.Replicas, spec.Template
		case "ConfigMap":
			if text, found := parseYAML[v1.ConfigMap](t, document).Data[configFile]; found {
				r.config = parseYAML[configv1.KubeSchedulerConfiguration](t, text)
			}
		}
	}
	return r, nil
}

func mustRender(t *testing.T, values string, args ...string) rendered {
	t.Helper()
	r, err := render(t, chart, values, args...)
	if err != nil {
		t.Fatalf("%s: %v", values, err)
	}
	return r
}

func parseYAML[T any, Text string | []byte](t *testing.T, text Text) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// args are a plugin's arguments as the scheduler gets them.
func (r rendered) args(plugin string) runtime.Object {
	for _, entry := range r.config.Profiles[0].PluginConfig {
		if entry.Name == plugin {
			return &runtime.Unknown{Raw: entry.Args.Raw}
		}
	}
	return nil
}

func (r rendered) coscheduling(t *testing.T) config.CoschedulingArgs {
	t.Helper()
	args, err := config.DecodeCoschedulingArgs(r.args(config.CoschedulingName))
	if err != nil {
		t.Fatal(err)
	}
	return args
}

func TestChartRefusesBadValuesAndNamesThem(t *testing.T) {
	t.Parallel()
	const profile = "config: {profiles: [{schedulerName: a, "
	for values, want := range map[string]string{
		`replicaCount: 3`:                        "replicaCount",
		`replicas: two`:                          "/replicas",
		`image: muster:1`:                        "/image",
		`image: {repository: "muster:1"}`:        "/image/repository",
		`image: {tag: 1234e56}`:                  "/image/tag",
		`image: {pullPolicy: always}`:            "/image/pullPolicy",
		`monitoring: {enabled: "no"}`:            "/monitoring/enabled",
		`coscheduling: {usage: {enable: true}}`:  "'enable'",
		`packing: {ignoredResource: []}`:         "ignoredResource",
		`affinity: {nodeAfinity: {}}`:            "nodeAfinity",
		`tolerations: {key: a}`:                  "/tolerations",
		`podAnnotations: {scrape: true}`:         "/podAnnotations/scrape",
		`podLabels: {app.kubernetes.io/name: a}`: "podLabels cannot change",
		`extraArgs: [--verbose]`:                 "'--verbose'",
		`extraArgs: [--v 4]`:                     "'--v 4'",
		`extraArgs: [--profiling, "false"]`:      `"false" is not a flag`,
		`securityContext: {runAsUser: 0}`:        "runAsNonRoot",
		`extraArgs: [v=4]`:                       `"v=4" is not a flag`,

		`coscheduling: {podGroupBackoffSeconds: 9, podGroupMaxBackoffSeconds: 3}`: "must be at least podGroupBackoffSeconds",

		`coscheduling: {topologyLevels: [rack, rack]}`:         "/coscheduling/topologyLevels",
		`coscheduling: {topologyLevels: [a rack]}`:             "/coscheduling/topologyLevels/0",
		`{createConfig: false, config: {parallelism: 4}}`:      "createConfig is false",
		`config: {percentageOfNodesToScore: 101}`:              "/config/percentageOfNodesToScore",
		`config: {apiVersion: v1beta3}`:                        "/config/apiVersion",
		`config: {leaderElection: {leaderElect: false}}`:       "set replicas to 1",
		`config: {leaderElection: {resourceName: other}}`:      "only the Lease muster",
		`config: {clientConnection: {kubeconfig: /etc/admin}}`: "a file that the pod does not have",
		`config: {profiles: [{plugins: {}}]}`:                  "schedulerName",

		profile + `}, {schedulerName: a}]}`:                                          "two are named a",
		profile + `plugins: {multiPoint: {enabled: [{name: TargetLoadPacking}]}}}]}`: "/multiPoint/enabled/0/name",
		profile + `pluginConfig: [{name: Unheard}]}]}`:                               "/pluginConfig/0/name",
		profile + `pluginConfig: [{name: Coscheduling, args: {timeout: 1}}]}]}`:      "'timeout'",
		profile + `pluginConfig: [{name: NodeResourcesFit, args: {score: 1}}]}]}`:    "'score'",
		profile + `pluginConfig: [{name: ConcurrencyLimit, args: {runIdleSeconds: 1}}]},
  {schedulerName: b, pluginConfig: [{name: ConcurrencyLimit, args: {runIdleSeconds: 2}}]}]}`: "different arguments",
	} {
		if _, err := render(t, chart, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal with %s", values, err, want)
		}
	}
}

func TestChartReadsValuesAsTheyAreMeant(t *testing.T) {
	t.Parallel()
	for values, holds := range map[string]func(rendered) bool{
		`image: {tag: 20261226}`:         func(r rendered) bool { return r.pod.Spec.Containers[0].Image == "muster-scheduler:20261226" },
		`image: {tag: 1.2}`:              func(r rendered) bool { return r.pod.Spec.Containers[0].Image == "muster-scheduler:1.2" },
		`replicas: "3"`:                  func(r rendered) bool { return r.replicas == 3 },
		`replicas: 0`:                    func(r rendered) bool { return r.replicas == 0 },
		`monitoring: {enabled: "false"}`: func(r rendered) bool { return !slices.Contains(r.kinds, "ServiceMonitor") },
		`monitoring: {enabled: "true"}`:  func(r rendered) bool { return slices.Contains(r.kinds, "ServiceMonitor") },
		`createConfig: "false"`:          func(r rendered) bool { return !slices.Contains(r.kinds, "ConfigMap") },
		`extraArgs: [-v, 4, --log_flush_frequency=1s]`: func(r rendered) bool {
			return slices.Equal(r.pod.Spec.Containers[0].Args[2:], []string{"-v", "4", "--log_flush_frequency=1s"})
		},
		`{replicas: 1, config: {leaderElection: {leaderElect: false}}}`: func(r rendered) bool {
			return !*r.config.LeaderElection.LeaderElect && len(r.config.Profiles) == 2
		},
		`{packing: {enabled: false}, config: {profiles: [{schedulerName: a}]}}`: func(r rendered) bool {
			return r.config.Profiles[0].Plugins.MultiPoint.Disabled[0].Name == config.PackingName
		},
		`{coscheduling: {podsReady: {timeout: off}, usage: {enabled: false}}, config: {profiles: [{schedulerName: a}, {schedulerName: b,
  pluginConfig: [{name: Coscheduling, args: {podsReady: {timeout: 5m, recoveryTimeout: 1m}, usage: {enabled: true}}}]}]}}`: func(r rendered) bool {
			args := r.coscheduling(t)
			return args.PodsReady.Timeout == "" && args.PodsReady.RecoveryTimeout == "1m" && !args.Usage.Enabled && len(r.config.Profiles[1].PluginConfig) == 0
		},
	} {
		if r := mustRender(t, values); !holds(r) {
			t.Errorf("%s gives %d replicas of %+v, with %+v", values, r.replicas, r.pod.Spec, r.config)
		}
	}
}

func TestChartTakesEveryFlagOfTheScheduler(t *testing.T) {
	t.Parallel()
	help := run(t, filepath.Join(h.Root(), "bin", "muster-scheduler"), "--help")
	var flags []string
	for _, match := range regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?(--[-\w]+)`).FindAllStringSubmatch(help, -1) {
		if !slices.Contains([]string{"--help", "--version", "--write-config-to"}, match[1]) {
			flags = append(flags, match[1]+"=1")
		}
	}
	if got := mustRender(t, "extraArgs: ["+strings.Join(flags, ", ")+"]").pod.Spec.Containers[0].Args; !slices.Contains(got, "--logging-format=1") {
		t.Errorf("the arguments are %v", got)
	}
}

func TestEmptyValuesMeanTheDefaults(t *testing.T) {
	t.Parallel()
	want := mustRender(t, "").text
	var bare strings.Builder
	for key := range parseYAML[map[string]runtime.RawExtension](t, readFile(t, filepath.Join(chart, "values.yaml"))) {
		// Helm's way to ask for no resources is to set them to null.
		if key != "resources" {
			bare.WriteString(key + ":\n  # a comment\n")
		}
	}
	for _, values := range []string{
		bare.String(),
		"{tolerations: {}, nodeSelector: [], extraArgs: {}, image: {repository: , tag: , pullSecrets: {}}, config: {profiles: }}",
	} {
		if diff := gocmp.Diff(want, mustRender(t, values).text); diff != "" {
			t.Errorf("%s (-defaults +got):\n%s", values, diff)
		}
	}
}

func TestReleasedValuesMeanTheDefaultsWithTheirOwnRequests(t *testing.T) {
	t.Parallel()
	want := mustRender(t, "resources: {requests: {cpu: 200m, memory: 256Mi}}").text
	if diff := gocmp.Diff(want, mustRender(t, readFile(t, "testdata/released-values.yaml")).text); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestChartFixesNoUserID(t *testing.T) {
	t.Parallel()
	if text := mustRender(t, "").text + readFile(t, filepath.Join(chart, "install.yaml")); strings.Contains(text, "runAsUser") || strings.Contains(text, "runAsGroup") {
		t.Error("the manifests fix an ID, which a cluster that assigns them refuses")
	}
}

func TestEachValueReachesThePod(t *testing.T) {
	t.Parallel()
	r := mustRender(t, readFile(t, "testdata/every-value.yaml"))
	want := parseYAML[v1.PodTemplateSpec](t, readFile(t, "testdata/every-value-pod.yaml"))
	delete(r.pod.Annotations, "checksum/config")
	container := &r.pod.Spec.Containers[0]
	container.Ports, container.StartupProbe, container.LivenessProbe, container.ReadinessProbe = nil, nil, nil, nil
	if diff := gocmp.Diff(want, r.pod); diff != "" {
		t.Errorf("the pod (-want +got):\n%s", diff)
	}
	if slices.Contains(r.kinds, "PriorityClass") {
		t.Error("the chart creates a PriorityClass that it does not use")
	}
	if *r.config.PercentageOfNodesToScore != 50 || r.config.LeaderElection.ResourceName != "muster" || len(r.config.Profiles) != 1 || r.coscheduling(t).ReserveAfterSeconds != 600 {
		t.Errorf("the configuration is %+v", r.config)
	}
}

func TestChartWorksAsASubchart(t *testing.T) {
	t.Parallel()
	parent := t.TempDir()
	if err := errors.Join(
		os.CopyFS(filepath.Join(parent, "charts", "muster"), os.DirFS(chart)),
		os.WriteFile(filepath.Join(parent, "Chart.yaml"), []byte(`{apiVersion: v2, name: platform, version: 1.0.0,
  dependencies: [{name: muster, version: "*", alias: gangs, condition: gangs.enabled}]}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	r, err := render(t, parent, "{global: {team: platform}, gangs: {enabled: true, replicas: 3, concurrencyLimit: , coscheduling: {usage: {enabled: true}}}}")
	if err != nil || r.replicas != 3 || !r.coscheduling(t).Usage.Enabled {
		t.Errorf("got %d replicas with %+v, %v", r.replicas, r.config, err)
	}
	if _, err := render(t, parent, "gangs: {replicaCount: 3}"); err == nil || !strings.Contains(err.Error(), "replicaCount") {
		t.Errorf("an unknown key gave %v", err)
	}
}
