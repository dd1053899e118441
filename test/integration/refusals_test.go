package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// refuse has an admission policy deny the requests in the test's namespace that match a rule and a CEL condition. It
// returns once the policy denies the probe.
func refuse(s *scenario.Scenario, rule, condition string, probe func() error) {
	s.T.Helper()
	const head = "apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}"
	s.Create(s.Parse(fmt.Sprintf(`{`+head+`, spec: {matchConstraints: {resourceRules: [%s]}, validations: [{expression: %q, message: refused by the test}]}}`,
		"ValidatingAdmissionPolicy", s.Namespace, rule, "!("+condition+")")))
	s.Create(s.Parse(fmt.Sprintf(`{`+head+`, spec: {policyName: %[2]s, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {%[3]s: %[2]s}}}}}`,
		"ValidatingAdmissionPolicyBinding", s.Namespace, v1.LabelMetadataName)))
	s.Eventually("the policy is in force", func() bool {
		err := probe()
		return err != nil && strings.Contains(err.Error(), "refused by the test")
	})
}

func TestGangIsPreemptedThoughItsRecordIsRefused(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Start()
	const writes = `{apiGroups: [muster.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [runrecords, runrecords/status]}`
	refuse(s, writes, "object.spec.subject.name == 'low'", func() error {
		return s.Client.Create(s.Ctx, &v1alpha1.RunRecord{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "probe"},
			Spec:       v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Kind: v1alpha1.KindPodGroup, Name: "low", UID: "probe"}},
		}, client.DryRunAll)
	})
	low := s.Gang("low", 2)
	s.Bind(low...)
	s.Bind(s.Gang("high", 2, s.Priority(10))...)
	evicted(s, preempted, low...)
}

func TestVictimThatCannotBeDeletedIsPassedOver(t *testing.T) {
	s := scenario.New(t)
	nodes := s.Slots(2)
	s.Start()
	cheapest, dearer := s.Pod("cheapest", h.On(nodes[0]), h.Label("protected", "true")), s.Pod("dearer", h.On(nodes[1]), s.Priority(5))
	const deletions = `{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}`
	refuse(s, deletions, "has(oldObject.metadata.labels) && 'protected' in oldObject.metadata.labels", func() error {
		return s.Client.Delete(s.Ctx, cheapest, client.DryRunAll)
	})
	defer s.Patch(cheapest, `{"metadata": {"labels": null}}`)
	s.Bind(s.Gang("g", 1, s.Priority(10))...)
	evicted(s, preempted, dearer)
}
