package soak

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/muster-scheduler/muster/test/harness"
)

// story is what happened, for whoever looks into a failure. Its times are in the form of the scheduler's log.
type story struct {
	mu    sync.Mutex
	lines []string
}

func (s *story) add(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, time.Now().Format("15:04:05.000 ")+text)
}

func (s *story) pod(e h.Event) {
	switch {
	case e.New == nil:
		s.add(e.Old.Name + " is gone")
	case e.Old == nil:
		s.add(fmt.Sprintf("%s is created in %s: priority %d, %v, %v, %s", e.New.Name, e.New.Namespace, *e.New.Spec.Priority, e.New.Labels, e.New.Annotations, demands(e.New)))
	default:
		s.add(describe(e.New))
	}
}

func (s *story) claim(object client.Object) {
	switch claim := object.(type) {
	case *v1.PersistentVolumeClaim:
		s.add(fmt.Sprint("volume claim ", claim.Name, " ", claim.Status.Phase, " ", claim.Annotations[volume.AnnSelectedNode]))
	case *resourceapi.ResourceClaim:
		var devices, users []string
		if allocation := claim.Status.Allocation; allocation != nil {
			for _, result := range allocation.Devices.Results {
				devices = append(devices, result.Pool+"/"+result.Device)
			}
		}
		for _, user := range claim.Status.ReservedFor {
			users = append(users, user.Name)
		}
		s.add(fmt.Sprintf("claim %s has %v for %v, %v", claim.Name, devices, users, claim.Annotations))
	}
}

// demands is what decides where a pod fits.
func demands(pod *v1.Pod) string {
	spec, main := pod.Spec, pod.Spec.Containers[0]
	text, err := json.Marshal(v1.PodSpec{
		Containers: []v1.Container{{Ports: main.Ports, Resources: v1.ResourceRequirements{Requests: main.Resources.Requests}}}, Affinity: spec.Affinity,
		TopologySpreadConstraints: spec.TopologySpreadConstraints, SchedulingGates: spec.SchedulingGates, ResourceClaims: spec.ResourceClaims, Volumes: spec.Volumes,
		Tolerations: slices.DeleteFunc(slices.Clone(spec.Tolerations), func(t v1.Toleration) bool { return t.Key != spot }),
	})
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func describe(pod *v1.Pod) string {
	words := []string{pod.Name, string(pod.Status.Phase), pod.Spec.NodeName}
	if node := pod.Status.NominatedNodeName; node != "" {
		words = append(words, "nominated to "+node)
	}
	if pod.DeletionTimestamp != nil {
		words = append(words, "terminating")
	}
	return strings.Join(append(words, h.Condition(pod, v1.PodScheduled).Message, h.Condition(pod, v1.DisruptionTarget).Message), " ")
}

// tell logs what happened. After a failure it keeps the story, the records and the schedulers' logs.
func (s *soak) tell() {
	s.T.Logf("%d pods, %d bindings; faults and cancellations: %v", len(s.History.All()), s.History.Bindings(), s.happened)
	if !s.T.Failed() {
		return
	}
	for _, pod := range s.unfinished() {
		s.story.add("LEFT " + describe(pod))
	}
	s.story.mu.Lock()
	defer s.story.mu.Unlock()
	files := map[string]string{"story.txt": strings.Join(s.story.lines, "\n"), "records.yaml": s.Run("get", "runrecords", "-A", "-o", "yaml")}
	for i, process := range s.processes {
		files[fmt.Sprintf("scheduler-%02d.log", i)] = process.Log()
	}
	for name, text := range files {
		s.Must(os.WriteFile(filepath.Join(s.T.ArtifactDir(), name), []byte(text), 0o600))
	}
	s.T.Logf("the story is in %s", s.T.ArtifactDir())
}
