package sim

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// budget covers the pods that have a label.
func (w *world) budget(key, value string, allowed int) {
	_, err := w.set(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: key + "-" + value},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: int32(allowed)},
	}, true)
	w.check(err)
}

// crowd is a full cluster, of whose pods nine in ten must go for a gang. It has three zones, and racks of two nodes.
type crowd struct {
	name string
	// perNode is how many GPUs a node has, each with a pod.
	perNode int
	// prepare comes before the pods.
	prepare func(w *world, pods int)
	// victim is for the pod with an index.
	victim func(i int) []option
	// member is for all of the gang, which has a pod for each so many that go.
	member []option
	each   int
	// minResources is the share of the GPUs that the gang asks for in that.
	minResources float64
}

func all(options ...option) func(int) []option { return func(int) []option { return options } }

func oneBudget(share float64) func(*world, int) {
	return func(w *world, pods int) { w.budget("role", "low", int(share*float64(pods))) }
}

func gangsOf(size int) func(int) []option {
	return func(i int) []option { return []option{label(pgv1alpha1.PodGroupLabel, fmt.Sprint("low-", i/size))} }
}

func groupsOf(size, minMember int) func(*world, int) {
	return func(w *world, pods int) {
		for i := range (pods + size - 1) / size {
			w.SetGang(w.key(fmt.Sprint("low-", i)), podgroup.Spec{MinMember: minMember})
		}
	}
}

func borrows(w *world, pods int) {
	w.quota("low", fmt.Sprintf("{min: {gpu: %d}}", pods/20))
	w.quota("g", fmt.Sprintf("{min: {gpu: %d}}", pods*19/20))
}

var crowds = []crowd{
	{name: "no budget", perNode: 8},
	{name: "no budget, a pod a node", perNode: 1},
	{name: "no budget, whole nodes", perNode: 8, member: []option{gpus(8)}, each: 8},
	{name: "no budget, large nodes", perNode: 100},
	{name: "one budget", perNode: 8, prepare: oneBudget(0)},
	{name: "one budget, a pod a node", perNode: 1, prepare: oneBudget(0)},
	{name: "a budget that allows half", perNode: 8, prepare: oneBudget(0.5)},
	{name: "a budget that allows half, a pod a node", perNode: 1, prepare: oneBudget(0.5)},
	{
		name: "many budgets", perNode: 8,
		prepare: func(w *world, pods int) {
			for i := range pods / 5 {
				w.budget("app", fmt.Sprint(i), 1)
			}
		},
		victim: func(i int) []option { return []option{label("app", fmt.Sprint(i/5))} },
	},
	{name: "small gangs", perNode: 8, prepare: groupsOf(5, 5), victim: gangsOf(5)},
	{name: "one gang", perNode: 8, prepare: func(w *world, pods int) { groupsOf(pods, pods)(w, pods) }, victim: gangsOf(1 << 20)},
	{name: "one gang with a surplus", perNode: 8, prepare: func(w *world, pods int) { groupsOf(pods, 1)(w, pods) }, victim: gangsOf(1 << 20)},
	{name: "one gang with too small a surplus", perNode: 8, prepare: func(w *world, pods int) { groupsOf(pods, pods/2)(w, pods) }, victim: gangsOf(1 << 20)},
	{name: "a team that borrows", perNode: 8, prepare: borrows},
	{name: "one gang of a team that borrows", perNode: 8, victim: gangsOf(1 << 20), prepare: func(w *world, pods int) {
		borrows(w, pods)
		groupsOf(pods, pods/2)(w, pods)
	}},
	{name: "minResources of the members", perNode: 8, minResources: 0.9},
	{name: "minResources beyond the members", perNode: 8, each: 10, minResources: 0.9},
	{name: "victims that repel the gang by zone", perNode: 8, victim: all(awayFrom("g", zone))},
	{name: "victims apart by host", perNode: 1, victim: all(awayFrom("low", host))},
	{name: "victims that repel the gang by host", perNode: 8, victim: all(awayFrom("g", host))},
	{name: "victims that repel the gang by rack", perNode: 4, victim: all(awayFrom("g", rack))},
	{name: "members apart by host", perNode: 1, member: []option{awayFrom("g", host)}},
	{name: "members apart by rack", perNode: 1, member: []option{awayFrom("g", rack)}, each: 2},
	{name: "members that repel the victims by host", perNode: 8, member: []option{awayFrom("low", host)}},
	{name: "members that repel the victims by rack", perNode: 4, member: []option{awayFrom("low", rack)}},
	{name: "both apart by host", perNode: 1, victim: all(awayFrom("low", host)), member: []option{awayFrom("g", host)}},
	{name: "all apart by host", perNode: 1, victim: all(awayFrom("low", host)), member: []option{role("low"), awayFrom("low", host)}},
	{name: "members spread", perNode: 8, member: []option{spread("g", host)}},
}

// build returns a world whose next cycle chooses the victims.
func (c crowd) build(t tester, pods int) *world {
	w := newWorld(t, "{}")
	if c.prepare != nil {
		c.prepare(w, pods)
	}
	for i := range pods {
		name := fmt.Sprint("n", i/c.perNode)
		if i%c.perNode == 0 {
			node := nodeOf(name, c.perNode)
			node.Labels[rack], node.Labels[zone] = fmt.Sprint(i/c.perNode/2), fmt.Sprint(3*i/pods)
			w.SetNode(node)
		}
		options := []option{on(name), role("low")}
		if c.victim != nil {
			options = append(options, c.victim(i)...)
		}
		w.plain("low", 1, options...)
	}
	spec := podgroup.Spec{MinMember: pods * 9 / 10 / max(1, c.each)}
	if c.minResources > 0 {
		spec.MinResources = template(gpus(int(c.minResources * float64(pods)))).Spec.Containers[0].Resources.Requests
	}
	w.SetGang(w.key("g"), spec)
	w.members("g", spec.MinMember, append([]option{priority(1), role("g")}, c.member...)...)
	return w
}

func (w *world) decide() {
	for w.Skip(0); w.Plans == 0; {
		w.Do(Work{Kind: Cycle})
	}
}

// evictions counts the pods whose eviction is decided. That of a gang is stored first.
func (w *world) evictions() int {
	for _, write := range w.pending(Write) {
		w.Do(write)
	}
	return len(w.pending(Evict))
}

// ownVolumes is a gang whose members each have a bound claim, on nodes that are one GPU short.
type ownVolumes struct {
	name string
	// key is the label that a volume's nodes have in common, and empty if all reach it.
	key string
	// edit, if set, changes each volume.
	edit func(*v1.PersistentVolume)
	// preempts has every GPU taken by a pod that the gang outranks.
	preempts bool
}

var volumeGangs = []ownVolumes{
	{name: "that all nodes reach"},
	{name: "in one of three zones", key: zone},
	{name: "in one rack", key: rack},
	{name: "on one node", key: host},
	{name: "on one node, with victims", key: host, preempts: true},
	{name: "of an in-tree plugin", edit: func(pv *v1.PersistentVolume) {
		pv.Spec.PersistentVolumeSource = v1.PersistentVolumeSource{ISCSI: &v1.ISCSIPersistentVolumeSource{IQN: pv.Name}}
	}},
}

// build returns a world whose next cycle refuses the gang.
func (o ownVolumes) build(t tester, members int) *world {
	w := newWorld(t, "{}")
	w.namespace = team
	w.group("g", members)
	for i := range members {
		node := nodeOf(fmt.Sprint("n", i), min(i, 1))
		node.Labels[zone], node.Labels[rack] = fmt.Sprint(i%3), fmt.Sprint(i/5)
		w.SetNode(node)
		bound := volumeClaim(fmt.Sprint("data-", i), "provisioned", v1.ReadWriteOnce)
		pv := volumeOf("pv-"+bound.Name, "provisioned", o.key, node.Labels[o.key])
		if o.edit != nil {
			o.edit(pv)
		}
		bound.Spec.VolumeName = pv.Name
		metav1.SetMetaDataAnnotation(&bound.ObjectMeta, volume.AnnBindCompleted, "yes")
		w.SetObject(pv)
		w.SetObject(bound)
		if w.members("g", 1, mounts(bound.Name), priority(1)); o.preempts && i > 0 {
			w.plain("low", 1, on(node.Name))
		}
	}
	return w
}

// checkGrowth fails if the cycle that decides runs the Filters more often, or allocates more, than in proportion to the
// size. It returns the larger world.
func checkGrowth(t *testing.T, size int, build func(tester, int) *world) (w *world) {
	const factor = 5
	var filters, bytes [2]float64
	for i, size := range []int{size, factor * size} {
		w = build(t, size)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w.decide()
		runtime.ReadMemStats(&after)
		filters[i], bytes[i] = float64(w.Filters), float64(after.TotalAlloc-before.TotalAlloc)
	}
	if filters[1] > 1.2*factor*filters[0] || bytes[1] > 1.5*factor*bytes[0] {
		t.Fatalf("at %d times the size, Filter runs go from %.0f to %.0f, and bytes from %.0f to %.0f", factor, filters[0], filters[1], bytes[0], bytes[1])
	}
	return w
}

func TestChoosingVictimsGrowsWithTheirNumber(t *testing.T) {
	for _, c := range crowds {
		t.Run(c.name, func(t *testing.T) {
			if checkGrowth(t, 160, c.build).evictions() == 0 {
				t.Fatal("it has no victims")
			}
		})
	}
}

func TestRefusingMembersWithVolumesGrowsWithTheirNumber(t *testing.T) {
	for _, o := range volumeGangs {
		t.Run(o.name, func(t *testing.T) {
			w, fit := checkGrowth(t, 30, o.build), 149
			if o.preempts {
				fit = 0
			}
			w.says(w.where("g", podstate.Waiting)[0].UID, fmt.Sprint(fit, " of 150 fit"))
		})
	}
}

func TestNodeThatComesWithinReachOfAVolumeWakesItsGang(t *testing.T) {
	w := ownVolumes{key: rack}.build(t, 10)
	w.wait(time.Minute)
	g := w.where("g", podstate.Waiting)
	w.says(g[0].UID, "5 node(s) didn't match PersistentVolume's node affinity")
	w.domain(rack, "0", 1)
	if w.run(); len(w.where("g", isAlive)) != len(g) {
		t.Fatal(w.describe())
	}
}

// benchmarkGrowth measures the cycle that decides, at a size and at ten times that.
func benchmarkGrowth(b *testing.B, size int, build func(tester, int) *world) {
	var spent [2]time.Duration
	var filters, victims [2]int
	for range b.N {
		for i, size := range []int{size, 10 * size} {
			w := build(b, size)
			runtime.GC()
			before := cpuTime(b)
			w.decide()
			spent[i], filters[i] = spent[i]+cpuTime(b)-before, w.Filters
			victims[i] = w.evictions()
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(spent[0].Seconds()*1000/float64(b.N), "small-cpu-ms")
	b.ReportMetric(spent[1].Seconds()*1000/float64(b.N), "large-cpu-ms")
	b.ReportMetric(spent[1].Seconds()/spent[0].Seconds(), "cpu-ratio")
	b.ReportMetric(float64(filters[1])/float64(filters[0]), "filter-ratio")
	b.ReportMetric(float64(victims[1]), "victims")
}

// BenchmarkChoosingVictims is among 200 pods and among 2,000.
func BenchmarkChoosingVictims(b *testing.B) {
	for _, c := range crowds {
		b.Run(c.name, func(b *testing.B) { benchmarkGrowth(b, 200, c.build) })
	}
}

// BenchmarkRefusingMembersWithVolumes is for 50 members and for 500.
func BenchmarkRefusingMembersWithVolumes(b *testing.B) {
	for _, o := range volumeGangs {
		b.Run(o.name, func(b *testing.B) { benchmarkGrowth(b, 50, o.build) })
	}
}
