package scheduler

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/manifests"
	"github.com/muster-scheduler/muster/pkg/internal/live/plugins/concurrencylimit"
	"github.com/muster-scheduler/muster/pkg/internal/live/plugins/coscheduling"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

// pluginOrder builds the real framework, and lists the plugins of its first profile.
func pluginOrder(t *testing.T, s *settings.Settings) *schedconfig.Plugins {
	t.Helper()
	kube := fake.NewClientset()
	cc := (&appconfig.Config{
		ComponentConfig: *s.KubeSchedulerConfiguration, Client: kube, InformerFactory: informers.NewSharedInformerFactory(kube, 0),
		EventBroadcaster: events.NewEventBroadcasterAdapterWithContext(t.Context(), kube),
	}).Complete()
	_, profiles, err := newScheduler(t.Context(), &cc, cc.EventBroadcaster.NewRecorder, coscheduling.New(nil), concurrencylimit.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	return profiles[0].Plugins
}

func TestEveryWayToEnableCoschedulingGetsTheSafeOrder(t *testing.T) {
	for name, plugins := range map[string]string{
		"multiPoint": `{multiPoint: {enabled: [{name: Coscheduling}]}}`,
		"upstream":   `{multiPoint: {enabled: [{name: Coscheduling}]}, queueSort: {enabled: [{name: Coscheduling}], disabled: [{name: "*"}]}}`,
		"by point": `{queueSort: {enabled: [{name: Coscheduling}], disabled: [{name: "*"}]}, preFilter: {enabled: [{name: Coscheduling}]},
      postFilter: {enabled: [{name: Coscheduling}]}, permit: {enabled: [{name: Coscheduling}]}, postBind: {enabled: [{name: Coscheduling}]}}`,
	} {
		s, err := settings.Parse(klog.Logger{}, []byte(header+"profiles:\n  - schedulerName: x\n    plugins: "+plugins))
		if err != nil {
			t.Fatal(err)
		}
		p := pluginOrder(t, s)
		for _, got := range []schedconfig.Plugin{p.QueueSort.Enabled[0], p.PreFilter.Enabled[0], p.PostFilter.Enabled[0], p.Permit.Enabled[len(p.Permit.Enabled)-1]} {
			if got.Name != config.CoschedulingName {
				t.Errorf("%s: %s is where Coscheduling must be, in %+v", name, got.Name, p)
			}
		}
		if got := p.Permit.Enabled[len(p.Permit.Enabled)-2].Name; got != config.ConcurrencyLimitName {
			t.Errorf("%s: %s comes before Coscheduling in Permit", name, got)
		}
		if !slices.Contains(p.PreEnqueue.Enabled, schedconfig.Plugin{Name: config.CoschedulingName}) || s.LeaderElection.ResourceName != "muster" {
			t.Errorf("%s: PreEnqueue is %v and the lease %s", name, p.PreEnqueue, s.LeaderElection.ResourceName)
		}
	}
}

func TestProfilesThatDisagreeAreNamed(t *testing.T) {
	_, err := settings.Parse(klog.Logger{}, []byte(header+`profiles:
  - {schedulerName: a, pluginConfig: [{name: Coscheduling, args: {podGroupBackoffSeconds: 1}}]}
  - {schedulerName: b, pluginConfig: [{name: Coscheduling, args: {podGroupBackoffSeconds: 2}}]}`))
	if err == nil || !strings.Contains(err.Error(), "profiles a and b") {
		t.Errorf("got %v", err)
	}
}

func TestUpstreamPluginThatMusterLacksStopsWithTheRemedy(t *testing.T) {
	for profile, texts := range map[string][]string{
		`plugins: {multiPoint: {enabled: [{name: Coscheduling}, {name: CapacityScheduling}, {name: NodeResourceTopologyMatch}]}}`: {
			"NodeResourceTopologyMatch", "Topology Manager",
		},
		`plugins: {score: {enabled: [{name: TargetLoadPacking}]}}`:                                                                   {"TargetLoadPacking", "requests"},
		`plugins: {queueSort: {enabled: [{name: QOSSort}]}}`:                                                                         {"QOSSort", "PriorityClass"},
		`plugins: {score: {enabled: [{name: Peaks}]}}, pluginConfig: [{name: Peaks, args: {kind: PeaksArgs, watcherAddress: here}}]`: {"Peaks"},
	} {
		_, err := settings.Parse(klog.Logger{}, []byte(header+"profiles: [{schedulerName: a}, {schedulerName: b, "+profile+"}]"))
		for _, text := range append(texts, "profile b", "remove it from plugins and pluginConfig") {
			if err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("%s: got %v, want an error with %q", profile, err, text)
			}
		}
	}
	for _, harmless := range []string{`plugins: {multiPoint: {disabled: [{name: QOSSort}]}}`, `pluginConfig: [{name: NodeResourcesAllocatable, args: {mode: Least}}]`} {
		if _, err := settings.Parse(klog.Logger{}, []byte(header+"profiles: [{"+harmless+"}]")); err != nil {
			t.Errorf("%s gave %v", harmless, err)
		}
	}
}

func TestQuotasApplyOnlyWhereAProfileEnablesThem(t *testing.T) {
	for plugins, want := range map[string]bool{
		`multiPoint: {enabled: [{name: Coscheduling}]}`: false,
		`multiPoint: {enabled: [{name: CapacityScheduling}]}, postFilter: {enabled: [{name: CapacityScheduling}], disabled: [{name: "*"}]}`:                                                true,
		`multiPoint: {enabled: [{name: Coscheduling}, {name: CapacityScheduling}, {name: NodeResourceTopologyMatch}, {name: NodeResourcesAllocatable}], disabled: [{name: PrioritySort}]}`: true,
	} {
		s, err := settings.Parse(klog.Logger{}, []byte(header+"profiles: [{schedulerName: a, plugins: {"+plugins+"}}]"))
		if err != nil {
			t.Fatalf("%s: %v", plugins, err)
		}
		if config := s.Admission(nil); config.QuotaProfiles.Has("a") != want || !config.GangProfiles.Has("a") {
			t.Errorf("%s: quotas apply in %v, and gangs in %v", plugins, config.QuotaProfiles, config.GangProfiles)
		}
	}
}

func TestConfigSavedOnWindowsReadsTheSame(t *testing.T) {
	clean := manifests.SchedulerConfig()
	want, err := settings.Parse(klog.Logger{}, clean)
	if err != nil {
		t.Fatal(err)
	}
	crlf := bytes.ReplaceAll(clean, []byte("\n"), []byte("\r\n"))
	utf16 := []byte{0xff, 0xfe}
	for _, b := range crlf {
		utf16 = append(utf16, b, 0)
	}
	for name, data := range map[string][]byte{"CRLF": crlf, "BOM": append([]byte("\ufeff"), crlf...), "UTF-16": utf16} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := settings.Load(klog.Logger{}, path); err != nil || !equality.Semantic.DeepEqual(got.KubeSchedulerConfiguration, want.KubeSchedulerConfiguration) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestPackingIsOnUnlessAProfileSaysOtherwise(t *testing.T) {
	const gangs = "multiPoint: {enabled: [{name: Coscheduling}]}"
	for profile, want := range map[string]int32{
		`plugins: {` + gangs + `}`: 50,
		`plugins: {` + gangs + `, score: {disabled: [{name: Packing}], enabled: [{name: Packing, weight: 10}]}}`:              10,
		`plugins: {` + gangs + `, score: {disabled: [{name: "*"}]}}`:                                                          50,
		`plugins: {` + gangs + `, score: {enabled: [{name: Packing, weight: 7}]}}`:                                            7,
		`plugins: {` + gangs + `, score: {disabled: [{name: Packing}]}}`:                                                      0,
		`plugins: {multiPoint: {enabled: [{name: Coscheduling}], disabled: [{name: Packing}]}}`:                               0,
		`plugins: {` + gangs + `}, pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [a.io/b]}}]`:              50,
		`plugins: {` + gangs + `}, pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: LeastAllocated}}}]`: 0,
		`plugins: {}`: 0,
		`plugins: {multiPoint: {enabled: [{name: Packing}]}}`: 50,
	} {
		s, err := settings.Parse(klog.Logger{}, []byte(header+"profiles: [{schedulerName: x, "+profile+"}]"))
		if err != nil {
			t.Fatal(err)
		}
		var got int32
		for _, plugin := range pluginOrder(t, s).Score.Enabled {
			if plugin.Name == config.PackingName {
				got += plugin.Weight
			}
		}
		if got != want {
			t.Errorf("with %s the weight is %d, want %d", profile, got, want)
		}
	}
	_, err := settings.Parse(klog.Logger{}, []byte(header+`profiles: [{pluginConfig: [{name: Packing, args: {ignoredResource: []}}]}]`))
	if err == nil || !strings.Contains(err.Error(), "ignoredResource") {
		t.Errorf("an unknown argument gave %v", err)
	}
}
