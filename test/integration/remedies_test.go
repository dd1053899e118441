package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// predicament sets up something named it that waits. It returns its pods, and a way to apply each remedy that explain must
// offer, by a part of its text. A remedy returns the pods that must then bind, or nil for the same.
type predicament func(s *scenario.Scenario) (says string, pods scenario.Pods, ways remedies)

type remedies map[string]func() scenario.Pods

func does(action func()) func() scenario.Pods {
	return func() scenario.Pods {
		action()
		return nil
	}
}

// again replaces the pods of the gang named it.
func again(s *scenario.Scenario, old scenario.Pods, options ...h.PodOption) func() scenario.Pods {
	return func() scenario.Pods {
		s.Delete(old...)
		return s.Pods("again", len(old), append(options, h.In("it"))...)
	}
}

func addNodes(s *scenario.Scenario, gpus ...int) func() scenario.Pods {
	return does(func() { s.Nodes(gpus...) })
}

var predicaments = map[string]predicament{
	"fragments": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		small, pods := fill(s, s.Nodes(8, 8), s.Priority(5)), s.Gang("it", 1, h.GPUs(8))
		return `Free: 14 nvidia.com/gpu in all, and at most 7 on one node; a pod asks for 8`, pods, remedies{
			"Wait for": does(func() { s.Succeed(small...) }), "priority above 5,": again(s, pods, h.GPUs(8), s.Priority(6)), "Add nodes": addNodes(s, 8),
		}
	},
	"larger than the cluster": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Succeed(fill(s, s.Nodes(8, 8))...)
		pods := s.Gang("it", 4, h.GPUs(8))
		return `can never fit.*needs 32 nvidia.com/gpu, up to 8 for a pod, and the nodes have 16`, pods, remedies{
			"Change what": again(s, pods, h.GPUs(4)), "Add nodes": addNodes(s, 8, 8),
		}
	},
	"a selector that matches nothing": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		pods := s.Gang("it", 1, func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{"pool": "h100"} })
		return `can never fit.*node affinity/selector`, pods, remedies{
			"Change what": again(s, pods), "Add nodes": does(func() { s.NodesIn("pool", "h100", 8) }),
		}
	},
	"a plain pod with a mistyped resource": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		asked := v1.ResourceList{"nvidia.com/gpus": resource.MustParse("1")}
		return `can never fit.*No node has nvidia.com/gpus; did you mean nvidia.com/gpu\?`, scenario.Pods{s.Pod("it", h.Requests(asked))}, remedies{
			"Change what": func() scenario.Pods { return s.Pods("again", 1) },
			"Add nodes": does(func() {
				node := h.Node("odd", 0)
				node.Status.Allocatable["nvidia.com/gpus"] = resource.MustParse("1")
				s.Create(node)
			}),
		}
	},
	"a cordoned node": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		node := s.Slots(2)[0]
		s.Run("cordon", node)
		s.NextSecond()
		return `Position: \d+ in the queue\n To unblock: Bring back`, s.Gang("it", 2), remedies{
			"cordoned or not ready: " + node: does(func() { s.Run("uncordon", node) }), "Add nodes": addNodes(s, 1),
		}
	},
	"a run whose task is a gang": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Slots(1)
		pods := s.Gang("workers", 2, h.InRun("p", "it"))
		s.Record("workers", scenario.InPhase(v1alpha1.PhaseWaiting))
		return `Run it .*can never fit`, pods, remedies{
			"Add nodes": addNodes(s, 1),
			"Change what": func() scenario.Pods {
				s.Delete(pods...)
				return s.Pods("again", 2, h.In("workers"), h.CPU("1"))
			},
		}
	},
	"a taint": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Run("taint", "node", s.Slots(1)[0], "spot:NoSchedule")
		s.NextSecond()
		pods := s.Gang("it", 1)
		return `can never fit.*does not tolerate spot:NoSchedule`, pods, remedies{"or tolerates": again(s, pods, h.Tolerates("spot")), "Add nodes": addNodes(s, 1)}
	},
	"in its own way": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Slots(1)
		first := s.Gang("it", 1)
		s.Bind(first...)
		return `Held by: PodGroup it`, s.Pods("spare", 1, h.In("it")), remedies{"Wait for": does(func() { s.Succeed(first...) }), "Add nodes": addNodes(s, 1)}
	},
	"behind a Deployment": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		server, pods := fill(s, s.Slots(1), scenario.OwnedBy("ReplicaSet", "server")), s.Gang("it", 1)
		return `can never fit.*Held by: Pod `, pods, remedies{
			"Scale down": does(func() { s.Delete(server...) }), "priority above 0,": again(s, pods, s.Priority(1)), "Add nodes": addNodes(s, 1),
		}
	},
	"held room": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		running, big := holdsBoth(s, endsAfter(600, 0))
		startsNear(s, running.CreationTimestamp.Add(600*time.Second))
		s.NextSecond()
		pods := s.Gang("it", 1)
		s.Record("it", scenario.InPhase(v1alpha1.PhaseWaiting))
		return `Held by: gang \S+/big \(held for it\)`, pods, remedies{
			"Wait for": does(func() {
				s.Succeed(running)
				s.Bind(big...)
				s.Succeed(big...)
			}),
			"kubectl muster promote": does(func() { pluginSays(s, "promote", "it") }),
			"expected-seconds":       does(func() { s.Patch(pods[0], `{"metadata": {"annotations": {"muster.dev/expected-seconds": "60"}}}`) }),
			"priority above 0.":      again(s, pods, s.Priority(1)), "both it and the gang": addNodes(s, 1, 1),
		}
	},
	"too few members": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		group := s.Group("it", 3)
		return `2 of 3 members`, s.Members("it", 2), remedies{
			"Create the missing":                  does(func() { s.Pod("third", h.In("it")) }),
			"Lower minMember of PodGroup it to 2": does(func() { s.Patch(group, `{"spec": {"minMember": 2}}`) }),
		}
	},
	"a gated member": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		s.Group("it", 2)
		pods := append(s.Members("it", 1), s.Pod("gated", h.In("it"), func(pod *v1.Pod) { pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "a.io/b"}} }))
		return `WaitingForMembers`, pods, remedies{"scheduling gates": does(func() { s.Patch(pods[1], `{"spec": {"schedulingGates": null}}`) })}
	},
	"no PodGroup": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		return `PodGroupNotFound`, s.Members("it", 1), remedies{"Create it": does(func() { s.Group("it", 1) })}
	},
	"an invalid PodGroup": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		group := s.Group("it", 1, annotated("recovery-timeout", "soon"))
		return `recovery-timeout is "soon"`, s.Members("it", 1), remedies{
			"Correct what": does(func() { s.Patch(group, `{"metadata": {"annotations": {"muster.dev/recovery-timeout": "5m"}}}`) }),
		}
	},
	"backing off": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		s.Group("it", 1, annotated("pods-ready-timeout", "1s", "backoff-base", "4s"))
		evicted(s, "PodsReadyTimeout", s.Members("it", 1, missingImage)...)
		return `Evicted: .*ImagePullBackOff.*Reason: PodsReadyTimeout`, nil, remedies{
			"tries again by itself": func() scenario.Pods { return s.Pods("again", 1, h.In("it")) },
		}
	},
	"parked": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		pods := s.Gang("it", 1)
		s.Record("it", scenario.InPhase(v1alpha1.PhaseWaiting))
		pluginSays(s, "pause", "it")
		s.Say("Deactivated", "parked", pods...)
		s.Nodes(8)
		return `Deactivated`, pods, remedies{"kubectl muster resume": does(func() { pluginSays(s, "resume", "it") })}
	},
	"a full limit": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		limit, db := s.Limit("db", 1)
		holder := s.Pod("holder", db)
		s.Bind(holder)
		return `Held by: Pod holder`, scenario.Pods{s.Pod("it", db)}, remedies{
			"Raise spec.max": does(func() { s.Patch(limit, `{"spec": {"max": 2}}`) }), "Wait for": does(func() { s.Succeed(holder) }),
		}
	},
	"larger than its limit": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		limit, db := s.Limit("db", 1)
		s.Bind(s.Pod("holder", db))
		return `can never fit under this limit`, s.Gang("it", 2, db), remedies{"Raise spec.max": does(func() { s.Patch(limit, `{"spec": {"max": 3}}`) })}
	},
	"a TaskRun behind its key": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		taskRun := func(name string) *v1.Pod {
			return s.Pod(name+"-pod", h.Label("tekton.dev/taskRun", name), h.MaxRuns(1), h.Annotation(v1alpha1.AnnotationConcurrencyKey, "prod"))
		}
		holder := taskRun("holder")
		s.Bind(holder)
		pod := taskRun("it")
		s.Say(limited, "prod", pod)
		prints(s, admin(s), "queue", true, `TaskRun it ConcurrencyLimited`)
		prints(s, admin(s), "limits", true, `max-concurrent-runs key "prod" Runs 1 1 1`)
		const two = `{"metadata": {"annotations": {"muster.dev/max-concurrent-runs": "2"}}}`
		return `Held by: TaskRun holder`, scenario.Pods{pod}, remedies{
			"Wait for": does(func() { s.Succeed(holder) }),
			"Raise the annotation": does(func() {
				s.Patch(holder, two)
				s.Patch(pod, two)
			}),
		}
	},
}

func TestEachRemedyOfExplainWorks(t *testing.T) {
	names := slices.Sorted(maps.Keys(predicaments))
	for part := range slices.Chunk(names, (len(names)+2)/3) {
		t.Run("from "+part[0], func(t *testing.T) {
			s := scenario.New(t)
			s.Configure("{reserveAfterSeconds: 1}")
			s.Start()
			for _, name := range part {
				applyEachRemedy(s, name, predicaments[name])
			}
		})
	}
}

func applyEachRemedy(s *scenario.Scenario, name string, setUp predicament) {
	for i, offered := 0, 1; i < offered; i++ {
		s.Episode(fmt.Sprint(name, " ", i+1), func(s *scenario.Scenario) { offered = applyRemedy(s, setUp, i) })
	}
}

// applyRemedy applies one of those that explain offers, and returns how many there are.
func applyRemedy(s *scenario.Scenario, setUp predicament, i int) int {
	says, pods, ways := setUp(s)
	prints(s, admin(s), "explain it", true, says)
	var x struct{ Remedies []string }
	s.Must(json.Unmarshal([]byte(pluginSays(s, "explain", "it", "-o", "json")), &x))
	if len(x.Remedies) != len(ways) {
		s.T.Fatalf("explain offers %q, want %q", x.Remedies, slices.Collect(maps.Keys(ways)))
	}
	for text, apply := range ways {
		if strings.Contains(x.Remedies[i], text) {
			if replaced := apply(); replaced != nil {
				pods = replaced
			}
			s.Bind(pods...)
			return len(ways)
		}
	}
	s.T.Fatalf("explain offers %q, which is not known to work", x.Remedies[i])
	return 0
}
