package e2e

import (
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// startCluster runs Muster, with the chart's default rights, beside both engines.
func startCluster(t *testing.T) *scenario.Scenario {
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(0, 0)
	s.Kubelet.Finish = func(pod *v1.Pod) {
		pod.Status.ContainerStatuses[0].State.Terminated.Message = `[{"key": "out", "value": "x", "type": 1}]`
	}
	s.Start()
	for _, e := range engines {
		e.install(s)
	}
	s.Must(s.AwaitCRDs(s.Ctx))
	for _, e := range engines {
		e.start(s)
	}
	// Neither engine deletes the pods of a deleted run.
	s.Adopt(s.StartControllers("garbage-collector-controller"))
	return s
}

// allowCancelling gives Muster the right that the chart's value cancelRuns does.
func allowCancelling(s *scenario.Scenario) {
	roles := s.Kube.RbacV1().ClusterRoles()
	role, err := roles.Get(s.Ctx, "muster", metav1.GetOptions{})
	s.Must(err)
	role.Rules = append(role.Rules,
		rbacv1.PolicyRule{Verbs: []string{"patch"}, APIGroups: []string{"tekton.dev"}, Resources: []string{"pipelineruns"}},
		rbacv1.PolicyRule{Verbs: []string{"patch"}, APIGroups: []string{"argoproj.io"}, Resources: []string{"workflows"}})
	_, err = roles.Update(s.Ctx, role, metav1.UpdateOptions{})
	s.Must(err)
	s.Eventually("the right is in force", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:muster-system:muster",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Group: "argoproj.io", Resource: "workflows"},
		}}
		s.Create(review)
		return review.Status.Allowed
	})
}
