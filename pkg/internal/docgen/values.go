package main

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	v1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/muster-scheduler/muster/apis/config"
)

// values are the chart's: the source of values.yaml, of its schema and of its reference page. A template must also
// work without a value, since Helm drops one that is null, and --reuse-values brings an older chart's defaults.
type values struct {
	// image is the scheduler's.
	Image imageValues `json:"image"`
	// replicas is how many schedulers run. One of them leads.
	Replicas count `json:"replicas" default:"2"`
	// coscheduling takes the arguments of Coscheduling, which are laid over those in the configuration.
	Coscheduling config.CoschedulingArgs `json:"coscheduling"`
	// concurrencyLimit takes those of ConcurrencyLimit.
	ConcurrencyLimit config.ConcurrencyLimitArgs `json:"concurrencyLimit"`
	// packing takes those of Packing.
	Packing packingValues `json:"packing"`
	// config is a KubeSchedulerConfiguration, or part of one, that is laid over scheduler-config.yaml. Its profiles
	// replace the shipped ones.
	Config configv1.KubeSchedulerConfiguration `json:"config"`
	// createConfig set to false leaves the ConfigMap muster-config, with the key scheduler-config.yaml, to you.
	CreateConfig toggle `json:"createConfig" default:"true"`
	// cancelRuns lets the scheduler patch every PipelineRun and Workflow, which it needs to cancel them. Without it,
	// each concurrency-policy acts as Queue.
	CancelRuns toggle `json:"cancelRuns" default:"false"`
	// extraArgs are further kube-scheduler flags, such as --v=4.
	ExtraArgs []argument `json:"extraArgs"`
	// extraEnv is the container's environment.
	ExtraEnv []v1.EnvVar `json:"extraEnv"`
	// extraVolumes are further volumes, such as a Secret for --tls-cert-file.
	ExtraVolumes []v1.Volume `json:"extraVolumes"`
	// extraVolumeMounts says where they go.
	ExtraVolumeMounts []v1.VolumeMount `json:"extraVolumeMounts"`
	// resources are the container's.
	Resources v1.ResourceRequirements `json:"resources" default:"{requests: {cpu: 300m, memory: 320Mi}}"`
	// priorityClassName is a PriorityClass of yours. Without one, the chart creates and uses muster-scheduler, which only
	// Kubernetes' system classes outrank.
	PriorityClassName string `json:"priorityClassName"`
	// podLabels are further labels of the pods.
	PodLabels map[string]string `json:"podLabels"`
	// podAnnotations are further annotations of the pods.
	PodAnnotations map[string]string `json:"podAnnotations"`
	// podSecurityContext is laid over runAsNonRoot and the RuntimeDefault seccomp profile. No user ID is set, so the
	// image's applies, or the one that the cluster assigns.
	PodSecurityContext v1.PodSecurityContext `json:"podSecurityContext"`
	// securityContext is the container's, laid over a read-only root, no capabilities and no privilege escalation.
	SecurityContext v1.SecurityContext `json:"securityContext"`
	// nodeSelector is the pods'.
	NodeSelector map[string]string `json:"nodeSelector"`
	// tolerations are the pods'.
	Tolerations []v1.Toleration `json:"tolerations"`
	// affinity is the pods'.
	Affinity v1.Affinity `json:"affinity"`
	// topologySpreadConstraints replace the chart's own, which prefers a node for each replica.
	TopologySpreadConstraints []v1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
	// monitoring is for the Prometheus operator, and needs its CRDs.
	Monitoring monitoringValues `json:"monitoring"`
}

type imageValues struct {
	// repository is where you pushed the image that `make image` writes, without a tag.
	Repository repository `json:"repository" default:"muster-scheduler"`
	// tag defaults to the chart's appVersion, and may end in @sha256:DIGEST. Quote it: YAML reads 1.10 as 1.1.
	Tag tag `json:"tag"`
	// pullPolicy is Always, IfNotPresent or Never. Empty leaves it to Kubernetes.
	PullPolicy string `json:"pullPolicy" enum:",Always,IfNotPresent,Never"`
	// pullSecrets are Secrets in the release's namespace, as in [{name: registry}].
	PullSecrets []v1.LocalObjectReference `json:"pullSecrets"`
}

type packingValues struct {
	config.PackingArgs
	// enabled set to false spreads pods over the nodes, as kube-scheduler does.
	Enabled toggle `json:"enabled" default:"true"`
}

type monitoringValues struct {
	// enabled adds a ServiceMonitor, alert rules and a Grafana dashboard.
	Enabled toggle `json:"enabled" default:"false"`
	// labels are those by which your Prometheus selects them.
	Labels map[string]string `json:"labels"`
}

// These have schemas of their own.
type (
	toggle     bool
	count      int
	repository string
	tag        string
	argument   string
)

// isGroup reports whether a value holds others of the chart's.
func (f field) isGroup() bool { return f.Type.Kind() == reflect.Struct && isChart(f.Type) }

// initial is a value's default, in YAML.
func (f field) initial() string {
	return cmp.Or(f.Tag.Get("default"), map[reflect.Kind]string{reflect.String: `""`, reflect.Slice: "[]"}[f.Type.Kind()], "{}")
}

func (c comments) writeValuesFile(file *strings.Builder) error {
	file.WriteString("# Generated by make generate, with values.schema.json.\n")
	c.writeDefaults(file, "", reflect.TypeFor[values]())
	return nil
}

func (c comments) writeDefaults(file *strings.Builder, indent string, t reflect.Type) {
	for _, f := range c.fields(t) {
		if !f.ofChart {
			continue
		}
		if indent == "" {
			file.WriteString("\n")
		}
		for line := range strings.Lines(f.comment) {
			file.WriteString(indent + "# " + line)
		}
		if f.isGroup() {
			fmt.Fprintf(file, "%s%s:\n", indent, f.key)
			c.writeDefaults(file, indent+"  ", f.Type)
		} else {
			fmt.Fprintf(file, "%s%s: %s\n", indent, f.key, f.initial())
		}
	}
}

func (c comments) writeValuesPage(page *strings.Builder) error {
	page.WriteString("# Chart values\n\nHelm refuses an unknown key or a wrong type. [Plugin arguments](arguments.md) lists what goes under `coscheduling`,\n" +
		"`concurrencyLimit` and `packing`. A parent chart may also pass `global` and `enabled`.\n\n| Value | Default | Meaning |\n|---|---|---|\n")
	c.writeValueRows(page, "", reflect.TypeFor[values]())
	return nil
}

func (c comments) writeValueRows(page *strings.Builder, prefix string, t reflect.Type) {
	for _, f := range c.fields(t) {
		if f.isGroup() {
			fmt.Fprintf(page, "| `%s%s` | | %s |\n", prefix, f.key, cell(f.key, f.comment))
			c.writeValueRows(page, prefix+f.key+".", f.Type)
		} else if f.ofChart {
			fmt.Fprintf(page, "| `%s%s` | `%s` | %s |\n", prefix, f.key, f.initial(), cell(f.key, f.comment))
		}
	}
}
