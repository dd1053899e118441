package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestQuotas(t *testing.T) {
	s := scenario.New(t)
	s.UseClaims()
	scrape := s.StartWithMetrics()
	s.Episode("max holds a gang and a pod, and lets a smaller one pass", func(s *scenario.Scenario) { maxHolds(s, scrape) })
	s.Episode("a claim's devices count once", claimCountsOnce)
	s.Episode("a quota that is invalid or second says so", badQuotasSaySo)
	s.Episode("a team cannot edit its quota", teamCannotEditItsQuota)
	s.Episode("an owner reclaims once, and the victims' successors do not get the room", ownerReclaimsOnce)
}

func maxHolds(s *scenario.Scenario, scrape func() string) {
	node, quota := s.Nodes(16)[0], s.Quota(2, 4)
	theirs := s.Pod("theirs", h.Scheduler("other"), h.On(node), h.GPUs(2))
	held := append(s.Gang("gang", 3), s.Pod("large", h.GPUs(4)))
	s.Say(v1alpha1.ReasonQuotaExceeded, "above the max of 4 in ElasticQuota quota", held...)
	small := s.Pod("small")
	s.Bind(small)
	s.Uses(quota, h.GPU, 3)
	for name, want := range map[string]float64{"muster_namespace_resource_usage": 3, "muster_quota_min": 2, "muster_quota_max": 4} {
		if got, _ := h.Sum(scrape(), fmt.Sprintf(`%s\{namespace=%q,resource=%q\}`, name, s.Namespace, h.GPU)); got != want {
			s.T.Errorf("%s is %v, and not %v", name, got, want)
		}
	}
	neverBound(s, held...)
	s.Succeed(theirs)
	s.Exactly(3, held...)
	s.Bind(held[:3]...)
	s.Uses(quota, h.GPU, 4)
}

func claimCountsOnce(s *scenario.Scenario) {
	s.DeviceNodes(8)
	devices := v1.ResourceName(resourceapi.ResourceDeviceClassPrefix + s.Driver())
	quota := s.QuotaOn(devices, 0, 3)
	sharers := s.Gang("sharers", 2, s.SharedDevices("shared", 2))
	s.Bind(sharers...)
	s.Uses(quota, devices, 2)
	late := s.Pod("late", s.OwnDevices(2))
	s.Say(v1alpha1.ReasonQuotaExceeded, "it needs 2 "+string(devices), late)
	neverBound(s, late)
	s.Delete(sharers...)
	s.Bind(late)
}

func badQuotasSaySo(s *scenario.Scenario) {
	s.Nodes(4)
	invalid := s.Quota(3, 2)
	s.Event(v1alpha1.ReasonInvalidQuota, "the min of nvidia.com/gpu is 3, which is above its max of 2")
	// Of two that were created in one second, the first by name applies.
	second := h.ElasticQuota(s.Namespace, h.GPU, 0, 4)
	second.Name = "second"
	s.Create(second)
	s.Event(v1alpha1.ReasonQuotaIgnored, "the older quota applies")
	held := s.Pod("held")
	s.Say(v1alpha1.ReasonQuotaExceeded, "ElasticQuota quota makes no sense", held)
	s.Bind(s.Pod("unconcerned", h.CPU("1")))
	neverBound(s, held)
	s.Must(s.Client.Delete(s.Ctx, invalid))
	s.Bind(held)
	s.Uses(second, h.GPU, 1)
}

func teamCannotEditItsQuota(s *scenario.Scenario) {
	quota, config := s.Quota(1, 2), rest.CopyConfig(s.Config)
	config.Impersonate.UserName = "member"
	member, err := client.New(config, client.Options{Scheme: s.Client.Scheme()})
	s.Must(err)
	for _, role := range []string{"muster-editor", "muster-promoter", "muster-viewer"} {
		s.Run("create", "rolebinding", role, "--clusterrole", role, "--user=member")
	}
	s.Eventually("the member can create a PodGroup, and read the quota", func() bool {
		return member.Create(s.Ctx, h.PodGroup(s.Namespace, "g", 1), client.DryRunAll) == nil && member.Get(s.Ctx, client.ObjectKeyFromObject(quota), quota) == nil
	})
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"max": null}, "status": {"used": null}}`))
	for verb, err := range map[string]error{
		"create": member.Create(s.Ctx, h.ElasticQuota(s.Namespace, h.GPU, 9, 9)), "update": member.Update(s.Ctx, quota), "patch": member.Patch(s.Ctx, quota, patch),
		"patch the status of": member.Status().Patch(s.Ctx, quota, patch), "delete": member.Delete(s.Ctx, quota),
	} {
		if !apierrors.IsForbidden(err) {
			s.T.Errorf("a try to %s a quota gives %v", verb, err)
		}
	}
}

func ownerReclaimsOnce(s *scenario.Scenario) {
	s.Nodes(2, 3)
	// A victim exits only when the test deletes it.
	borrows := []h.PodOption{s.Priority(10), h.Linger(time.Hour)}
	s.Chapter(s.T, func(s *scenario.Scenario) {
		s.Quota(1, 8)
		borrows = append(borrows, scenario.InNamespace(s.Namespace))
	})
	s.Quota(3, 8)
	borrowers := s.Pods("borrower", 5, borrows...)
	s.Bind(borrowers...)
	victims := func() scenario.Pods {
		return slices.DeleteFunc(slices.Clone(borrowers), func(pod *v1.Pod) bool { return s.Now(pod).DeletionTimestamp == nil })
	}
	var owners, successors scenario.Pods
	reclaim := func(claimant string, pods ...*v1.Pod) {
		owners = append(owners, pods...)
		s.Eventually(claimant+" has its victims", func() bool { return len(victims()) >= len(owners) })
		for _, victim := range victims() {
			if !s.History.Of(victim.UID).Deleted.IsZero() {
				continue
			}
			want := claimant + ", which is within its quota's min, and reclaims what this namespace has borrowed"
			if got := h.Condition(s.Now(victim), v1.DisruptionTarget).Message; !strings.HasSuffix(got, want) {
				s.T.Errorf("%s is told %q", victim.Name, got)
			}
			successor := s.Pod(victim.Name+"-again", borrows...)
			successors = append(successors, successor)
			s.Say(v1.PodReasonUnschedulable, "", successor)
			s.Delete(victim)
		}
		s.Bind(pods...)
	}
	reclaim("gang "+s.Namespace+"/gang", s.Gang("gang", 2)...)
	reclaim("pod "+s.Namespace+"/plain", s.Pod("plain"))
	beyondMin := s.Pod("beyond-min")
	s.Say(v1.PodReasonUnschedulable, "", beyondMin)
	s.Stays(scenario.AWhile, "nobody else is bound or evicted", func() bool {
		evicted := slices.ContainsFunc(owners, func(pod *v1.Pod) bool { return s.Now(pod).DeletionTimestamp != nil })
		return !evicted && len(victims()) == len(owners) && len(s.BoundOf(append(successors, beyondMin)...)) == 0
	})
}

func TestMaxHoldsThroughALostAnswerAndARestart(t *testing.T) {
	s := scenario.New(t)
	quota := s.Quota(0, 1)
	s.Start()
	pods := s.Pods("p", 3)
	s.Say(v1.PodReasonUnschedulable, "", pods...)

	// Neither the answer nor the watch tells the scheduler of its binding.
	var blind atomic.Bool
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		switch {
		case h.BindingOf(r) != "":
			return h.LoseAnswer
		case r.URL.Path == "/api/v1/pods":
			blind.Store(true)
			return h.Refuse
		default:
			return h.Pass
		}
	})
	s.Proxy.Cut()
	s.Eventually("the pods' watch fails", blind.Load)
	s.Nodes(4)
	first := s.Exactly(1, pods...)

	s.Scheduler.Kill()
	s.Proxy.Inject(nil)
	s.Start()
	s.Say(v1alpha1.ReasonQuotaExceeded, "", slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return pod == first[0] })...)
	s.Uses(quota, h.GPU, 1)
	s.Succeed(first...)
	s.Exactly(2, pods...)
}

// The profiles are those of scheduler-plugins' chart, and of the manual of its CapacityScheduling.
func TestUpstreamConfigsEnforceQuotas(t *testing.T) {
	s := scenario.New(t)
	for name, plugins := range map[string]string{
		"the chart's default": `{multiPoint: {disabled: [{name: PrioritySort}], enabled: [
  {name: Coscheduling}, {name: CapacityScheduling}, {name: NodeResourceTopologyMatch}, {name: NodeResourcesAllocatable}]}}`,
		"CapacityScheduling alone": `{multiPoint: {enabled: [{name: CapacityScheduling}]},
  postFilter: {enabled: [{name: CapacityScheduling}], disabled: [{name: "*"}]}}`,
	} {
		s.Episode(name, func(s *scenario.Scenario) {
			s.UseConfig("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: muster, plugins: " + plugins + "}]")
			s.Nodes(3)
			s.Quota(1, 1)
			var borrower *v1.Pod
			s.Chapter(s.T, func(s *scenario.Scenario) {
				s.Quota(0, 3)
				borrower = s.Pod("borrower", h.GPUs(3))
			})
			s.Start()
			defer s.Scheduler.Kill()
			s.Bind(borrower)
			s.Bind(s.Pod("owner"))
			s.Say(v1alpha1.ReasonQuotaExceeded, "above the max of 1", s.Pod("held"))
		})
	}
}

// schedulesWithoutTheQuotaCRD needs a control plane of its own.
func schedulesWithoutTheQuotaCRD(s *scenario.Scenario) {
	s.Run("delete", "crd", "elasticquotas.scheduling.x-k8s.io")
	s.Slots(3)
	s.Start()
	defer s.Scheduler.Kill()
	s.Bind(append(s.Gang("g", 2), s.Pod("plain"))...)
}
