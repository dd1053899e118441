package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// neverProvisioned has a volume come only when provision is called.
var neverProvisioned = h.ProvisionedIn(time.Hour)

func provision(s *scenario.Scenario, claim string) {
	s.T.Helper()
	s.Patch(s.VolumeClaim(claim), fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, h.AnnotationProvisionIn))
}

func deadline(seconds int32) func(*pgv1alpha1.PodGroup) {
	return func(group *pgv1alpha1.PodGroup) { group.Spec.ScheduleTimeoutSeconds = &seconds }
}

// isAskedFor waits until a claim has a selected node, and returns it.
func isAskedFor(s *scenario.Scenario, claim string) (node string) {
	s.T.Helper()
	s.Eventually(claim+" has a selected node", func() bool {
		node = s.VolumeClaim(claim).Annotations[volume.AnnSelectedNode]
		return node != ""
	})
	return node
}

// bindsAfter waits until a newcomer is bound, and checks that the gang had kept its room until its deadline.
func bindsAfter(s *scenario.Scenario, seconds time.Duration, gang scenario.Pods, newcomer *v1.Pod) {
	s.T.Helper()
	s.Bind(newcomer)
	if after := s.History.Of(newcomer.UID).Bound.Sub(gang[0].CreationTimestamp.Time); after < seconds*time.Second {
		s.T.Errorf("%s took the gang's room after %v, before its deadline", newcomer.Name, after)
	}
}

// startsAtTheFirstAttempt goes by the timestamp of gang g, which a failed attempt would have renewed.
func startsAtTheFirstAttempt(s *scenario.Scenario, gang ...*v1.Pod) {
	s.T.Helper()
	s.Bind(gang...)
	timestamp := s.Record("g", scenario.InPhase(v1alpha1.PhaseRunning)).Status.QueueTimestamp
	if timestamp.After(gang[0].CreationTimestamp.Time) {
		s.T.Errorf("an attempt failed first: the timestamp is %v, and the gang came at %v", timestamp, gang[0].CreationTimestamp)
	}
}

func TestVolumes(t *testing.T) {
	s := newClaiming(t, "{}")
	s.Episode("members on two nodes share one", func(s *scenario.Scenario) {
		s.Slots(2)
		startsAtTheFirstAttempt(s, s.Gang("g", 2, s.Volume("data", h.ReadWriteMany))...)
	})
	s.Episode("members that share a ReadWriteOnce volume share a node", func(s *scenario.Scenario) {
		nodes := s.Nodes(1, 1, 2, 1)
		landsOn(s, nodes[2], s.Gang("g", 2, s.Volume("data"))...)
	})
	s.Episode("each member has a slow ephemeral one", func(s *scenario.Scenario) {
		s.Slots(3)
		startsAtTheFirstAttempt(s, s.Gang("g", 3, h.MountsEphemeral(h.ProvisionedIn(moment)))...)
	})
	s.Episode("members go to the zone of the one that they share", membersFollowAZonalVolume)
	s.Episode("a shared one never comes", gangFreesItsNodesWhenItsVolumeNeverComes)
	s.Episode("one member's never comes", nobodyBindsUntilEveryVolumeHasCome)
	s.Episode("the provisioner gives up a node", attemptFailsWhenTheProvisionerGivesUp)
	s.Episode("each member finds a local one", func(s *scenario.Scenario) {
		nodes := s.Nodes(3, 3, 3, 3)
		addDisks(s, nodes[1:]...)
		gang := s.Gang("g", 3, h.MountsEphemeral(h.OfClass(h.LocalClass)))
		startsAtTheFirstAttempt(s, gang...)
		if got := nodesOf(s, gang...); len(got) != 3 || slices.Contains(got, nodes[0]) {
			s.T.Errorf("the members are on %v, and the volumes on %v", got, nodes[1:])
		}
	})
	s.Episode("there is one local one too few", gangShortOfLocalVolumesTakesNone)
	s.Episode("a missing claim", func(s *scenario.Scenario) {
		gangWaitsAloneFor(s, h.VolumeClaim(s.Namespace, "late-claim", h.ReadWriteMany), h.Mounts("late-claim"))
	})
	s.Episode("a missing class", func(s *scenario.Scenario) {
		gangWaitsAloneFor(s, h.StorageClass("late-class"), s.Volume("data", h.ReadWriteMany, h.OfClass("late-class")))
	})
}

func gangWaitsAloneFor(s *scenario.Scenario, missing client.Object, mounts h.PodOption) {
	s.Slots(2)
	gang := s.Gang("g", 2, mounts)
	waitsFor(s, missing.GetName(), gang...)
	other := s.Gang("other", 2)
	s.Bind(other...)
	s.Succeed(other...)
	neverBound(s, gang...)

	s.Create(missing)
	s.Bind(gang...)
}

func membersFollowAZonalVolume(s *scenario.Scenario) {
	zones := map[string]string{}
	for _, zone := range []string{"a", "b", "b", "a"} {
		zones[s.NodesIn(v1.LabelTopologyZone, zone, 1)[0]] = zone
	}
	// They would rather be in both zones.
	spread := []h.PodOption{h.Label("app", "g"), h.Spread(v1.LabelTopologyZone, "app", "g"), func(pod *v1.Pod) {
		pod.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable = v1.ScheduleAnyway
	}}
	gang := s.Gang("g", 2, append(spread, s.Volume("data", h.ReadWriteMany, h.Zonal))...)
	want := zones[isAskedFor(s, "data")]
	for _, node := range nodesOf(s, gang...) {
		if zones[node] != want {
			s.T.Errorf("a member is in zone %s, and the volume in zone %s", zones[node], want)
		}
	}
}

func gangFreesItsNodesWhenItsVolumeNeverComes(s *scenario.Scenario) {
	s.Slots(2)
	s.Group("g", 2, deadline(5))
	gang := s.Members("g", 2, s.Volume("data", h.ReadWriteMany, neverProvisioned))
	isAskedFor(s, "data")
	waitsFor(s, "data", gang...)
	newcomer := s.Pod("newcomer")
	bindsAfter(s, 5, gang, newcomer)

	retryAt := s.Record("g", failedAttempts(1)).Status.Gang.RetryAt
	s.Succeed(newcomer)
	s.Eventually("the backoff is over", func() bool { return retryAt == nil || time.Since(retryAt.Time) > moment })
	later := s.Gang("later", 2)
	s.Bind(later...)
	s.Succeed(later...)
	waitsFor(s, "data", gang...)
	// Had it held the nodes again, they would have come free only by a second failure.
	s.Record("g", failedAttempts(1))
	neverBound(s, gang...)

	provision(s, "data")
	s.Bind(gang...)
}

func nobodyBindsUntilEveryVolumeHasCome(s *scenario.Scenario) {
	s.Slots(2)
	s.Group("g", 2)
	gang := scenario.Pods{s.Pod("g-0", h.In("g"), s.Volume("quick")), s.Pod("g-1", h.In("g"), s.Volume("stuck", neverProvisioned))}
	s.Eventually("the first volume comes", func() bool { return s.VolumeClaim("quick").Status.Phase == v1.ClaimBound })
	s.Wait(gang...)
	waitsFor(s, "stuck", gang...)

	provision(s, "stuck")
	startsAtTheFirstAttempt(s, gang...)
}

func attemptFailsWhenTheProvisionerGivesUp(s *scenario.Scenario) {
	s.Slots(3)
	gang := s.Gang("g", 2, s.Volume("data", h.ReadWriteMany, neverProvisioned))
	isAskedFor(s, "data")
	waitsFor(s, "data", gang...)
	s.Patch(s.VolumeClaim("data"), fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, volume.AnnSelectedNode))
	s.Record("g", failedAttempts(1))
	isAskedFor(s, "data")
	neverBound(s, gang...)

	provision(s, "data")
	s.Bind(gang...)
}

// addDisks gives each node a local volume, and waits until they are available.
func addDisks(s *scenario.Scenario, nodes ...string) {
	s.T.Helper()
	for _, node := range nodes {
		disk := h.LocalVolume("disk-"+node, node)
		s.Create(disk)
		s.Eventually(disk.Name+" is available", func() bool {
			s.Must(s.Client.Get(s.Ctx, client.ObjectKeyFromObject(disk), disk))
			return disk.Status.Phase != v1.VolumePending
		})
	}
}

func gangShortOfLocalVolumesTakesNone(s *scenario.Scenario) {
	nodes := s.Nodes(3, 3, 3)
	addDisks(s, nodes[:2]...)
	gang := s.Gang("g", 3, h.MountsEphemeral(h.OfClass(h.LocalClass)))
	s.Say("Unschedulable", "2 of 3 fit", gang...)
	s.Wait(gang...)
	if claimed := s.Run("get", "persistentvolumes", "-o", "jsonpath={.items[*].spec.claimRef.namespace}"); slices.Contains(strings.Fields(claimed), s.Namespace) {
		s.T.Error("a gang that does not fit has taken a volume")
	}

	addDisks(s, nodes[2])
	startsAtTheFirstAttempt(s, gang...)
}
