package sim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/argo"
	"github.com/muster-scheduler/muster/pkg/engine/labelled"
	"github.com/muster-scheduler/muster/pkg/engine/tekton"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

const gpu v1.ResourceName = "nvidia.com/gpu"

// tester is a testing.T or a rapid.T.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Context() context.Context
}

// world is a Cluster whose work is checked against the promises, piece by piece.
type world struct {
	*Cluster
	t      tester
	serial int
	// slots is the maximum of the limit, if there is one.
	slots int
	// succeeded counts the members of each gang that ever did.
	succeeded map[string]int
	// log holds the decisions, if they are kept for a failure's message.
	log fmt.Stringer
	// controllers is nil in a world without claims.
	controllers *controllers
	// namespace is empty but for claims, which the stock plugins do not find without one.
	namespace string
	// teams holds the namespaces that a gang or a pod is in if its name starts with one, as a-high does.
	teams sets.Set[string]
}

// settingsWith is the default configuration, with the given arguments of Coscheduling in YAML's flow style.
func settingsWith(t tester, args string) *settings.Settings {
	s, err := settings.Parse(quiet, fmt.Appendf(nil, `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{schedulerName: muster, plugins: {multiPoint: {enabled: [{name: Coscheduling}]}}, pluginConfig: [{name: Coscheduling, args: %s}]}]`, args))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return s
}

// newWorld has a node, named n0 and so on, for each number of GPUs.
func newWorld(t tester, args string, gpus ...int) *world {
	return newWorldIn(klog.NewContext(t.Context(), quiet), t, args, gpus...)
}

func newWorldIn(ctx context.Context, t tester, args string, gpus ...int) *world {
	c, err := New(ctx, settingsWith(t, args), []engine.Adapter{tekton.Adapter{}, argo.Adapter{}, labelled.Adapter{}})
	if err != nil {
		t.Fatalf("%v", err)
	}
	w := &world{Cluster: c, t: t, succeeded: map[string]int{}, teams: sets.New[string]()}
	c.Watch(w.observe)
	for i, n := range gpus {
		c.SetNode(nodeOf(fmt.Sprint("n", i), n))
	}
	return w
}

var loggedName = regexp.MustCompile(`\{name=([^}]*)}`)

// logged returns a context whose logger writes decisions, with the virtual time, to the returned builder.
func logged(ctx context.Context, verbosity int, w **world) (context.Context, *strings.Builder) {
	log := &strings.Builder{}
	return klog.NewContext(ctx, funcr.New(func(_, line string) {
		_, line, _ = strings.Cut(line, `"msg"=`)
		fmt.Fprintln(log, (*w).Now().Sub(Epoch), loggedName.ReplaceAllString(strings.ReplaceAll(line, `"`, ""), "$1"))
	}, funcr.Options{Verbosity: verbosity})), log
}

func nodeOf(name string, gpus int) *v1.Node {
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
		Status: v1.NodeStatus{Allocatable: v1.ResourceList{
			gpu: *resource.NewQuantity(int64(gpus), resource.DecimalSI), v1.ResourceCPU: resource.MustParse("64"), v1.ResourcePods: resource.MustParse("110"),
		}},
	}
}

type option func(*v1.Pod)

func asks(name v1.ResourceName, n int) option {
	return func(pod *v1.Pod) {
		pod.Spec.Containers[0].Resources.Requests[name] = *resource.NewQuantity(int64(n), resource.DecimalSI)
	}
}

func gpus(n int) option     { return asks(gpu, n) }
func priority(n int) option { return func(pod *v1.Pod) { pod.Spec.Priority = new(int32(n)) } }
func on(node string) option { return func(pod *v1.Pod) { pod.Spec.NodeName = node } }
func grace(seconds int) option {
	return func(pod *v1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(seconds)) }
}
func label(key, value string) option {
	return func(pod *v1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

// template asks for one GPU, unless an option says otherwise.
func template(options ...option) *v1.Pod {
	pod := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{}}}}}}
	for _, apply := range append([]option{gpus(1)}, options...) {
		apply(pod)
	}
	return pod
}

// plain creates pods in no gang.
func (w *world) plain(prefix string, n int, options ...option) (uids []types.UID) {
	for range n {
		w.serial++
		pod := template(options...)
		if n := amount(pod.Spec.Containers[0].Resources.Requests, gpu); w.controllers != nil && w.controllers.byClaim && n > 0 {
			claimsGPUs(int(n))(pod)
		}
		pod.Namespace, pod.Name = w.key(prefix).Namespace, fmt.Sprintf("%s-%03d", prefix, w.serial)
		uids = append(uids, w.Create(pod))
	}
	return uids
}

func (w *world) members(gang string, n int, options ...option) []types.UID {
	return w.plain(gang, n, append(slices.Clone(options), label(pgv1alpha1.PodGroupLabel, gang))...)
}

func (w *world) key(gang string) podgroup.Key {
	if team, _, _ := strings.Cut(gang, "-"); w.teams.Has(team) {
		return podgroup.Key{Namespace: team, Name: gang}
	}
	return podgroup.Key{Namespace: w.namespace, Name: gang}
}

func (w *world) group(name string, minMember int) {
	w.SetGang(w.key(name), podgroup.Spec{MinMember: minMember, Ready: w.config.Ready})
}

func (w *world) gang(name string, size int, options ...option) []types.UID {
	w.group(name, size)
	return w.members(name, size, options...)
}

// limited is for the pods under the limit that world.limit sets.
var limited = label("limited", "true")

func (w *world) limit(maximum int) {
	w.slots = maximum
	w.SetLimit(types.NamespacedName{Name: "limit"}, v1alpha1.LimitSpec{Max: int32(maximum), Selector: &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{"limited": "true"}}})
}

func gangOf(pod *v1.Pod) string { return pod.Labels[pgv1alpha1.PodGroupLabel] }
func isAlive(pod *v1.Pod) bool  { return occupies(pod) && pod.DeletionTimestamp == nil }

// where lists the pods of a gang, or for "" of all, that pass a test.
func (w *world) where(gang string, test func(*v1.Pod) bool) []*v1.Pod {
	return slices.DeleteFunc(w.Pods(), func(pod *v1.Pod) bool { return gang != "" && gangOf(pod) != gang || !test(pod) })
}

func (w *world) status(gang string) v1alpha1.RunRecordStatus {
	w.t.Helper()
	record := w.Record(w.key(gang))
	if record == nil {
		w.t.Fatalf("gang %s has no record", gang)
		return v1alpha1.RunRecordStatus{}
	}
	return record.Status
}

func (w *world) pending(kind Kind) []Work {
	return slices.DeleteFunc(w.Pending(), func(work Work) bool { return work.Kind != kind })
}

// run does all the work there is at this instant.
func (w *world) run() {
	w.t.Helper()
	for range 20000 {
		w.Skip(0)
		if w.err != nil {
			w.t.Fatalf("%v", w.err)
		}
		if len(w.Pending()) == 0 && !w.Next().Equal(w.Now()) {
			return
		}
		if pending := w.Pending(); len(pending) > 0 {
			w.do(pending[0])
		}
	}
	w.t.Fatalf("the scheduler never rests, with %v to do:\n%s", w.Pending(), w.describe())
}

// wait lets time pass with the scheduler at work.
func (w *world) wait(d time.Duration) {
	w.t.Helper()
	end := w.Now().Add(d)
	for w.run(); w.Now().Before(end); w.run() {
		w.Skip(alarm.Earliest(w.Next(), end).Sub(w.Now()))
	}
}

// bound fails unless exactly n of the pods are alive on a node.
func (w *world) bound(n int, uids ...types.UID) {
	w.t.Helper()
	w.run()
	if got := len(slices.DeleteFunc(slices.Clone(uids), func(uid types.UID) bool { return !isAlive(w.Pod(uid)) })); got != n {
		w.t.Fatalf("%d of %v are alive, want %d:\n%s", got, uids, n, w.describe())
	}
}

// says fails unless a gated pod's message has the text.
func (w *world) says(uid types.UID, text string) {
	w.t.Helper()
	w.run()
	if got := w.Admitter().Why(uid).Message; !strings.Contains(got, text) {
		w.t.Fatalf("%s says %q, want %q", uid, got, text)
	}
}

func (w *world) end(uids ...types.UID) {
	for _, uid := range uids {
		w.Exit(uid, v1.PodSucceeded)
	}
}

func (w *world) describe() string {
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		node := w.nodes[name]
		fmt.Fprintf(&out, "%s gpus=%d cpus=%d rack=%s zone=%s taints=%d\n", name, has(node, gpu), amount(node.Status.Allocatable, v1.ResourceCPU), node.Labels[rack], node.Labels[zone], len(node.Spec.Taints))
	}
	for _, team := range slices.Sorted(maps.Keys(w.quotas)) {
		fmt.Fprintf(&out, "quota of %q: min=%v max=%v\n", team, w.quotas[team].Min, w.quotas[team].Max)
	}
	for _, pod := range w.Pods() {
		fmt.Fprintf(&out, "%s %s node=%q %s deleted=%t: %s\n", pod.Name, traitsOf(pod), pod.Spec.NodeName, pod.Status.Phase,
			pod.DeletionTimestamp != nil, cmp.Or(w.Admitter().Why(pod.UID).Message, podstate.Told(pod).Message))
	}
	if c := w.controllers; c != nil {
		fmt.Fprintf(&out, "byClaim=%t lag=%v allocated=%v\n", c.byClaim, c.lag, c.allocated())
	}
	if w.log != nil {
		out.WriteString(w.log.String())
	}
	return out.String()
}
