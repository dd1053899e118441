package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const rackLevel, withRacks = "example.com/rack", "{topologyLevels: [example.com/rack]}"

var oneRack = h.Annotation(v1alpha1.AnnotationTopologyRequired, rackLevel)

// racks has a rack for each word, named a, b and so on, with a node for each digit's GPUs.
type racks struct {
	*scenario.Scenario
	nodes  map[string][]string
	rackOf map[string]string
}

func newRacks(s *scenario.Scenario, layout string) racks {
	r := racks{s, map[string][]string{}, map[string]string{"": "-"}}
	for i, word := range strings.Fields(layout) {
		name := string(rune('a' + i))
		for _, gpus := range word {
			node := s.NodesIn(rackLevel, name, int(gpus-'0'))[0]
			r.nodes[name], r.rackOf[node] = append(r.nodes[name], node), name
		}
	}
	return r
}

// bindIn waits until the pods are bound, and fails unless that is, in turn, in the racks with these letters.
func (r racks) bindIn(want string, pods ...*v1.Pod) {
	r.T.Helper()
	r.Bind(pods...)
	var got string
	for _, pod := range pods {
		got += r.rackOf[r.Now(pod).Spec.NodeName]
	}
	if got != want {
		r.T.Fatalf("the pods are in %s, want %s", got, want)
	}
}

func ranked(s *scenario.Scenario, from, n int, options ...h.PodOption) (pods scenario.Pods) {
	for rank := from; rank < from+n; rank++ {
		pods = append(pods, s.Pod(fmt.Sprint("rank-", rank), append(options, h.Label(h.RankLabel, fmt.Sprint(rank)))...))
	}
	return pods
}

func TestTopology(t *testing.T) {
	s := scenario.New(t)
	s.Configure(withRacks)
	s.Start()
	s.Episode("one victim, in the gang's rack", func(s *scenario.Scenario) {
		r := newRacks(s, "11 11")
		low := fill(s, []string{r.nodes["a"][0], r.nodes["b"][0]})
		r.bindIn("aa", s.Gang("g", 2, oneRack, s.Priority(1))...)
		if !s.History.Of(low[1].UID).Deleted.IsZero() || s.Now(low[1]).DeletionTimestamp != nil {
			s.T.Error("the pod in the other rack is evicted")
		}
	})
	s.Episode("slices, the last one short", func(s *scenario.Scenario) {
		r := newRacks(s, "11 11 11")
		s.Group("g", 5, annotated("topology-slice", rackLevel+"=2"))
		r.bindIn("aabbc", ranked(s, 0, 5, h.In("g"))...)
	})
	s.Episode("consecutive ranks, and a replacement in the free slot", func(s *scenario.Scenario) {
		r := newRacks(s, "22 22 22 1")
		s.Group("g", 12, annotated("topology-preferred", rackLevel))
		gang := ranked(s, 1, 12, h.In("g"))
		r.bindIn("aaaabbbbcccc", gang...)
		s.Delete(gang[5])
		r.bindIn("b", ranked(s, 6, 1, h.In("g"))...)
	})
	s.Episode("a replacement waits for its rack through a restart", replacementWaitsForItsRack)
	s.Episode("a spare preempts only in its rack", func(s *scenario.Scenario) {
		r := newRacks(s, "11 1")
		fill(s, r.nodes["a"][:1], s.Priority(1))
		cheaper := fill(s, r.nodes["b"])
		r.bindIn("a", s.Gang("g", 1, oneRack, s.Priority(2))...)
		r.bindIn("ab", s.Pod("spare", h.In("g"), oneRack, s.Priority(2)), cheaper[0])
	})
	s.Episode("the wait for a preference ends", func(s *scenario.Scenario) {
		r := newRacks(s, "11 11")
		fill(s, []string{r.nodes["a"][0], r.nodes["b"][0]})
		s.Group("g", 2, annotated("topology-preferred", rackLevel, "topology-wait-seconds", "5"))
		gang := s.Members("g", 2)
		s.Say(v1alpha1.ReasonWaitingForTopology, "1 of 2 fit in rack a", gang...)
		r.bindIn("ab", gang...)
	})
	s.Episode("labels wake a gang, and split it", labelsWakeAndSplitAGang)
	s.Episode("a level that is not configured", func(s *scenario.Scenario) {
		r := newRacks(s, "1 11")
		group := s.Group("g", 2, annotated("topology-required", "example.com/row"))
		gang := s.Members("g", 2)
		s.Say(v1alpha1.ReasonInvalidPodGroup, `topology-required is "example.com/row", and must be one of the levels example.com/rack, kubernetes.io/hostname`, gang...)
		r.bindIn("a", s.Pod("plain", oneRack, func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{rackLevel: "a"} }))
		s.Event(v1alpha1.ReasonUnknownKey, "topology-required has no effect here")
		s.Patch(group, `{"metadata": {"annotations": {"muster.dev/topology-required": "example.com/rack"}}}`)
		r.bindIn("bb", gang...)
	})
}

func replacementWaitsForItsRack(s *scenario.Scenario) {
	r := newRacks(s, "11 111")
	gang := s.Gang("g", 2, oneRack)
	r.bindIn("aa", gang...)
	s.Restart()
	node := s.Now(gang[1]).Spec.NodeName
	s.Delete(gang[1])
	squatter, replacement := fill(s, []string{node}), s.Pod("replacement", h.In("g"), oneRack)
	s.Say(v1alpha1.ReasonUnschedulable, "domain, rack a", replacement)
	s.Wait(replacement)
	s.Succeed(squatter...)
	r.bindIn("a", replacement)
}

func labelsWakeAndSplitAGang(s *scenario.Scenario) {
	r := newRacks(s, "11 1")
	gang := s.Gang("g", 3, oneRack)
	s.Say(v1alpha1.ReasonUnschedulable, "2 of 3 fit in rack a", gang...)
	s.Run("label", "--overwrite", "node", r.nodes["b"][0], rackLevel+"=a")
	s.Bind(gang...)
	s.Run("label", "--overwrite", "node", r.nodes["a"][0], rackLevel+"=c")
	heard(s, "PodGroup", "g", v1alpha1.ReasonDomainSplit, "new members go to rack a")
}

func TestTopologyAndRolesOfWorkloads(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.InstallCRD("jobset.x-k8s.io", "v1alpha2", "JobSet")
	s.InstallCRD("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet")
	s.Configure(withRacks)
	s.Start()
	const asks = "{muster.dev/topology-required: example.com/rack, muster.dev/min-per-role: '%s'}"
	const lws = "leaderworkerset.sigs.k8s.io/"
	for kind, c := range map[string]struct {
		manifest, role string
		member         func(i int) h.PodOption
	}{
		"Job": {`{apiVersion: batch/v1, kind: Job, metadata: {name: set, annotations: %s},
  spec: {parallelism: 3, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`, "worker=3",
			func(int) h.PodOption {
				return func(pod *v1.Pod) { scenario.OwnedBy("Job", "set")(pod); h.Label(v1alpha1.LabelRole, "worker")(pod) }
			}},
		"JobSet": {`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: set, annotations: %s},
  spec: {replicatedJobs: [{name: a, template: {spec: {parallelism: 3}}}]}}`, "a=3",
			func(int) h.PodOption {
				return func(pod *v1.Pod) { ofJobSet(0)(pod); h.Label("jobset.sigs.k8s.io/replicatedjob-name", "a")(pod) }
			}},
		"LeaderWorkerSet": {`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {name: set, annotations: %s}, spec: {}}`, "leader=1,worker=2",
			func(i int) h.PodOption {
				return func(pod *v1.Pod) {
					pod.Labels = map[string]string{lws + "name": "set", lws + "group-index": "0", lws + "worker-index": fmt.Sprint(i)}
					h.Annotation(lws+"size", "3")(pod)
				}
			}},
	} {
		s.Episode(kind, func(s *scenario.Scenario) {
			r := newRacks(s, "11 111 2")
			s.Create(s.Parse(fmt.Sprintf(c.manifest, fmt.Sprintf(asks, c.role))))
			first := s.Pod("member-0", c.member(0), asGang)
			s.Say(v1alpha1.ReasonWaitingForMembers, "exist; the members have the roles", first)
			r.bindIn("bbb", first, s.Pod("member-1", c.member(1), asGang), s.Pod("member-2", c.member(2), asGang))
		})
	}
}

var predicamentsOfTopology = map[string]predicament{
	"scattered room": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		r := newRacks(s, "11 11")
		others, group := fill(s, []string{r.nodes["a"][0], r.nodes["b"][0]}), s.Group("it", 2, annotated("topology-required", rackLevel))
		pods := s.Members("it", 2)
		return `At best: 1 of 2 fit in rack a`, pods, remedies{
			"Wait for": does(func() { s.Succeed(others...) }), "priority above 0,": again(s, pods, s.Priority(1)),
			"without its required": does(func() { s.Patch(group, `{"metadata": {"annotations": null}}`) }), "Add nodes": does(func() { s.NodesIn(rackLevel, "a", 1) }),
		}
	},
	"larger than any rack": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		newRacks(s, "1")
		pods := s.Gang("it", 2, oneRack)
		return `can never fit these nodes: with all work ended, 1 of 2 fit in rack a`, pods, remedies{
			"Change what": again(s, pods, h.CPU("1"), oneRack), "Add nodes": does(func() { s.NodesIn(rackLevel, "a", 1) }),
		}
	},
	"a replacement whose rack is gone": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		r := newRacks(s, "11 111")
		gang := s.Gang("it", 2, oneRack)
		r.bindIn("aa", gang...)
		lost := s.Now(gang[1]).Spec.NodeName
		s.Must(s.Client.Delete(s.Ctx, h.Node(lost, 0)))
		s.Delete(gang[1])
		pods := s.Pods("replacement", 1, h.In("it"), oneRack)
		return `At best: 0 of 1 fit in rack a`, pods, remedies{
			"Delete all its pods": again(s, append(pods, gang[0]), oneRack), "Add nodes": does(func() { s.NodesIn(rackLevel, "a", 1) }),
		}
	},
	"nodes without the label": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		node, pods := s.Nodes(2)[0], s.Gang("it", 2, oneRack)
		return `At best: [^\n]*had no label example.com/rack`, pods, remedies{
			"Give the nodes": does(func() { s.Run("label", "node", node, rackLevel+"=a") }), "Change what": again(s, pods),
			"without its required": again(s, pods), "Add nodes": does(func() { s.NodesIn(rackLevel, "a", 2) }),
		}
	},
	"a preference": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		r := newRacks(s, "11 1")
		other, group := fill(s, r.nodes["a"][:1]), s.Group("it", 2, annotated("topology-preferred", rackLevel, "topology-wait-seconds", "3600"))
		return `WaitingForTopology.*At best: 1 of 2 fit in rack a`, s.Members("it", 2), remedies{
			"Wait:":              does(func() { s.Succeed(other...) }),
			"Set its annotation": does(func() { s.Patch(group, `{"metadata": {"annotations": {"muster.dev/topology-wait-seconds": "0"}}}`) }),
		}
	},
	"a missing role": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		group := s.Group("it", 2, annotated("min-per-role", "launcher=1"))
		pods := s.Members("it", 2, h.Label(v1alpha1.LabelRole, "worker"))
		s.Record("it", scenario.InPhase(v1alpha1.PhaseWaiting))
		return `0 of 1 launcher exist; the members have the roles worker`, pods, remedies{
			"Create the missing":     does(func() { s.Pod("launcher", h.In("it"), h.Label(v1alpha1.LabelRole, "launcher")) }),
			"Correct its annotation": does(func() { s.Patch(group, `{"metadata": {"annotations": {"muster.dev/min-per-role": "worker=2"}}}`) }),
		}
	},
}

func TestThePluginKnowsTopologyAndRoles(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Configure(withRacks)
	s.Start("--leader-elect")
	for name, setUp := range predicamentsOfTopology {
		applyEachRemedy(s, name, setUp)
	}
	s.Episode("top nodes and doctor", func(s *scenario.Scenario) {
		r := newRacks(s, "8 44")
		stray := s.Nodes(2)[0]
		fill(s, r.nodes["b"], h.Annotation("kueue.x-k8s.io/podset-required-topology", rackLevel))
		s.Create(s.Parse(`{apiVersion: batch/v1, kind: Job, metadata: {name: under-a-group, annotations: {muster.dev/topology-required: example.com/rack}},
  spec: {template: {metadata: {labels: {scheduling.x-k8s.io/pod-group: g}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`))
		s.Event(v1alpha1.ReasonUnknownKey, "topology-required has no effect here; put it on the PodGroup")
		viewer := plugin(s, "viewer", "muster-viewer")
		prints(s, viewer, "top nodes", true, `\nrack a 0 0 8 - -\n node-\d+ 0 0 8 [^\n]*\nrack b 2 0 6 - -\n node[^\n]*\n node[^\n]*\nno rack 0 0 2 - -\n `+stray)
		prints(s, viewer, "doctor", false, `Job under-a-group: annotation.*example.com/rack is missing on 1 of 4 nodes: `+stray+`.*podset-required-topology has no effect without Kueue; Muster's is muster.dev/topology-required`)
	})
}
