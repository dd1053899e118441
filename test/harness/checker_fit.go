package harness

import (
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// fits reports whether so many of the pods fit beside the bound pods that stay. It tries every placement, and knows
// GPUs, CPU, host ports, taints, node selectors, and required pod affinity, anti-affinity and spread, and the
// pods' own annotations on topology and roles.
func (w *world) fits(need int, pods []*v1.Pod, stays func(*v1.Pod) bool) bool {
	s := &search{roles: map[string]int{}}
	byName := map[string]*machine{}
	for name, node := range w.nodes {
		byName[name] = &machine{node, amountOf(node.Status.Allocatable)}
		s.machines = append(s.machines, byName[name])
	}
	for _, pod := range w.pods {
		if m := byName[pod.Spec.NodeName]; m != nil && isAlive(pod) && stays(pod) {
			s.place(seat{pod, m, w.demandOf(pod).request})
		}
	}
	s.staying = len(s.seats)
	for _, pod := range pods {
		if role := roleOf(pod); s.roles[role] < minimumsOf(pod)[role] {
			s.roles[role]++
		}
		d := w.demandOf(pod)
		if i := slices.IndexFunc(s.shapes, func(sh shape) bool { return sh.demand == d }); i >= 0 {
			s.shapes[i].count++
		} else {
			s.shapes = append(s.shapes, shape{pod, d, 1})
		}
	}
	return need <= 0 || need <= len(pods) && s.extend(need, 0, 0, 0)
}

type amount struct{ gpus, milliCPU int64 }

func amountOf(list v1.ResourceList) amount {
	return amount{list.Name(GPU, "").Value(), list.Cpu().MilliValue()}
}

// times is how often a request fits in the amount, up to a bound.
func (a amount) times(request amount, most int) int {
	n := int64(most)
	if request.gpus > 0 {
		n = min(n, a.gpus/request.gpus)
	}
	if request.milliCPU > 0 {
		n = min(n, a.milliCPU/request.milliCPU)
	}
	return int(max(0, n))
}

type machine struct {
	*v1.Node
	free amount
}

// demand is equal for pods that could swap places.
type demand struct {
	request amount
	rules   string
}

// demandOf remembers its answers, since the stand-in kubelet hears of an event only when the checker is done with it.
func (w *world) demandOf(pod *v1.Pod) demand {
	d, known := w.demands[pod]
	if !known {
		spec, main := &pod.Spec, &pod.Spec.Containers[0]
		rules := v1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: map[string]string{
			"required": pod.Annotations[v1alpha1.AnnotationTopologyRequired], "slice": pod.Annotations[v1alpha1.AnnotationTopologySlice],
		}}, Spec: v1.PodSpec{
			NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
			TopologySpreadConstraints: spec.TopologySpreadConstraints, Containers: []v1.Container{{Ports: main.Ports}},
		}}
		d = demand{amountOf(main.Resources.Requests), rules.String()}
		w.demands[pod] = d
	}
	return d
}

// shape is a number of pods with one demand.
type shape struct {
	pod *v1.Pod
	demand
	count int
}

type seat struct {
	pod     *v1.Pod
	on      *machine
	request amount
}

type search struct {
	machines []*machine
	shapes   []shape
	// seats begins with so many pods that are staying, and goes on with those being tried.
	seats   []seat
	staying int
	// roles is how many of those must have each role. Its members that do not wait are taken to be alive, or to have succeeded.
	roles map[string]int
}

func (s *search) place(t seat) {
	s.seats = append(s.seats, t)
	t.on.free = amount{t.on.free.gpus - t.request.gpus, t.on.free.milliCPU - t.request.milliCPU}
}

func (s *search) undo() {
	t := s.seats[len(s.seats)-1]
	s.seats = s.seats[:len(s.seats)-1]
	t.on.free = amount{t.on.free.gpus + t.request.gpus, t.on.free.milliCPU + t.request.milliCPU}
}

// extend places further pods, having used so many of a shape. Those of one shape take the machines in order, from the
// one given, since their own order makes no difference.
func (s *search) extend(need, shapeAt, used, from int) bool {
	if need == 0 {
		return s.hasRoles() && s.canBindInSomeOrder()
	}
	if s.atMost(shapeAt, used, from) < need {
		return false
	}
	sh := s.shapes[shapeAt]
	for i := from; used < sh.count && i < len(s.machines); i++ {
		t := seat{sh.pod, s.machines[i], sh.request}
		if !t.allowed() || slices.ContainsFunc(s.seats, t.clashes) {
			continue
		}
		s.place(t)
		found := s.extend(need-1, shapeAt, used+1, i)
		s.undo()
		if found {
			return true
		}
	}
	return s.extend(need, shapeAt+1, 0, 0)
}

func (s *search) hasRoles() bool {
	lacking := maps.Clone(s.roles)
	for _, t := range s.seats[s.staying:] {
		lacking[roleOf(t.pod)]--
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(lacking)), func(n int) bool { return n > 0 })
}

// atMost bounds how many pods extend can still place, by amounts alone.
func (s *search) atMost(shapeAt, used, from int) (total int) {
	for _, sh := range s.shapes[shapeAt:] {
		room := 0
		for _, m := range s.machines[from:] {
			room += m.free.times(sh.request, sh.count)
		}
		total, used, from = total+min(room, sh.count-used), 0, 0
	}
	return total
}

func (t seat) allowed() bool {
	repels := func(taint v1.Taint) bool {
		return taint.Effect != v1.TaintEffectPreferNoSchedule &&
			!slices.ContainsFunc(t.pod.Spec.Tolerations, func(toleration v1.Toleration) bool { return toleration.Key == taint.Key })
	}
	return t.on.free.times(t.request, 1) == 1 && !t.on.Spec.Unschedulable && selects(t.pod, t.on) && !slices.ContainsFunc(t.on.Spec.Taints, repels)
}

func selects(pod *v1.Pod, m *machine) bool {
	return labels.ValidatedSetSelector(pod.Spec.NodeSelector).Matches(labels.Set(m.Labels))
}

func (t seat) clashes(other seat) bool {
	taken := func(port v1.ContainerPort) bool {
		return port.HostPort != 0 && slices.ContainsFunc(other.pod.Spec.Containers[0].Ports, func(p v1.ContainerPort) bool { return p.HostPort == port.HostPort })
	}
	return t.on == other.on && slices.ContainsFunc(t.pod.Spec.Containers[0].Ports, taken) || t.shuns(other) || other.shuns(t) ||
		levelApart(t.pod, other.pod, t.on.Node, other.on.Node) != ""
}

func (t seat) shuns(other seat) bool {
	affinity := t.pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term v1.PodAffinityTerm) bool {
			return t.beside(other, term.TopologyKey) && t.means(other, term.LabelSelector)
		})
}

func (t seat) beside(other seat, topology string) bool {
	return t.on.Labels[topology] != "" && t.on.Labels[topology] == other.on.Labels[topology]
}

func (t seat) means(other seat, selector *metav1.LabelSelector) bool {
	return selector != nil && t.pod.Namespace == other.pod.Namespace && labels.ValidatedSetSelector(selector.MatchLabels).Matches(labels.Set(other.pod.Labels))
}

// canBindInSomeOrder judges affinity and spread, which a scheduler tests for each pod against those before it.
func (s *search) canBindInSomeOrder() bool {
	seats := slices.Clone(s.seats)
	for n := s.staying; n < len(seats); n++ {
		next := slices.IndexFunc(seats[n:], func(t seat) bool { return t.hasCompany(seats[:n]) && s.keepsSpread(t, seats[:n]) })
		if next < 0 {
			return false
		}
		seats[n], seats[n+next] = seats[n+next], seats[n]
	}
	return true
}

// hasCompany lets the first of the pods that ask for each other go anywhere.
func (t seat) hasCompany(before []seat) bool {
	if t.pod.Spec.Affinity == nil || t.pod.Spec.Affinity.PodAffinity == nil {
		return true
	}
	for _, term := range t.pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		meant := func(other seat) bool { return t.means(other, term.LabelSelector) }
		met := func(other seat) bool { return meant(other) && t.beside(other, term.TopologyKey) }
		if first := met(t) && !slices.ContainsFunc(before, meant); !first && !slices.ContainsFunc(before, met) {
			return false
		}
	}
	return true
}

func (s *search) keepsSpread(t seat, before []seat) bool {
	for _, c := range t.pod.Spec.TopologySpreadConstraints {
		counts := map[string]int{}
		for _, other := range before {
			if t.means(other, c.LabelSelector) {
				counts[other.on.Labels[c.TopologyKey]]++
			}
		}
		least := math.MaxInt
		for _, m := range s.machines {
			if domain := m.Labels[c.TopologyKey]; domain != "" && selects(t.pod, m) {
				least = min(least, counts[domain])
			}
		}
		domain := t.on.Labels[c.TopologyKey]
		if t.means(t, c.LabelSelector) {
			counts[domain]++
		}
		if c.WhenUnsatisfiable == v1.DoNotSchedule && (domain == "" || counts[domain]-least > int(c.MaxSkew)) {
			return false
		}
	}
	return true
}
