package integration

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestWhatHasNoEffectSaysSo(t *testing.T) {
	s := newEngines(t)
	s.Start("--leader-elect")
	// This one counts all writes, so it goes first.
	chapter(s, "many unknown keys", unknownKeysOfAPodCostOneEvent)
	chapter(s, "ineffective keys", ineffectiveKeysAreNamed)
	chapter(s, "no right to cancel", policyWithoutTheRightActsAsQueue)
}

// warned waits for the one warning of a reason that an object gets.
func warned(s *scenario.Scenario, reason, name, text string) {
	s.T.Helper()
	var events []v1.Event
	s.Eventually(name+" has the Event "+reason, func() bool {
		events = s.Events(reason, name)
		return len(events) > 0
	})
	if len(events) > 1 || events[0].Type != v1.EventTypeWarning || !strings.Contains(events[0].Message, text) {
		s.T.Errorf("%s has %d Events, and not one warning with %q; the first is %s: %s", name, len(events), text, events[0].Type, events[0].Message)
	}
}

// contentDoctor returns a viewer's plugin, whose doctor finds nothing yet.
func contentDoctor(s *scenario.Scenario) func(...string) *exec.Cmd {
	s.T.Helper()
	viewer := plugin(s, "viewer", "muster-viewer")
	prints(s, viewer, "doctor", true, `^(ok [^\n]*\n)+$`)
	return viewer
}

func unknownKeysOfAPodCostOneEvent(s *scenario.Scenario) {
	// The binding, its Event and the warning.
	const mostWrites = 3
	pod := s.Pod("typos", func(pod *v1.Pod) {
		for i := range 5000 {
			h.Annotation(fmt.Sprint(v1alpha1.Prefix, "key-", i), "")(pod)
		}
	})
	s.Bind(pod)
	s.Event(v1alpha1.ReasonUnknownKey)
	s.Patch(pod, `{"metadata": {"annotations": {"example.com/edited": "true"}}}`)
	s.Stays(2*scenario.AWhile, fmt.Sprint("there are at most ", mostWrites, " writes"), func() bool {
		return len(slices.DeleteFunc(s.Proxy.Writes(), func(write string) bool { return !strings.Contains(write, s.Namespace) })) <= mostWrites
	})
	warned(s, v1alpha1.ReasonUnknownKey, "typos", "muster.dev/key-")
}

func ineffectiveKeysAreNamed(s *scenario.Scenario) {
	const key, ineffective, ignored = v1alpha1.AnnotationConcurrencyKey, v1alpha1.ReasonIneffectiveLimit, v1alpha1.ReasonPolicyIgnored
	viewer := contentDoctor(s)
	astray := tekton.object(s, "astray")
	s.Must(unstructured.SetNestedField(astray.Object, v1.DefaultSchedulerName, "spec", "taskRunTemplate", "podTemplate", "schedulerName"))
	elsewhere := tekton.submit(s, astray, oneAtATime)
	tekton.start(s, "no-limit", annotations{key: "production"})
	tekton.start(s, "unexpanded-param", inLine("deploy-$(params.env)"))
	argo.start(s, "unexpanded-tag", inLine("deploy-{{workflow.parameters.env}}"))
	// A pod that is seen before its run is looked at again when its scheduler changes it, and none runs here.
	// The Event of a later run shows that the watch has this one.
	warned(s, ineffective, "no-limit", "max-concurrent-runs")
	elsewhere.begin(h.Scheduler(v1.DefaultSchedulerName))
	newest := h.Annotation(v1alpha1.AnnotationConcurrencyPolicy, string(v1alpha1.PolicyCancelRunning))
	s.Pod("labelled-task", h.InRun("p", "labelled"), newest)
	argo.start(s, "policy-on-pods", nil, newest)

	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "misplaced", Annotations: annotations{v1alpha1.AnnotationGang: "true"}},
		Spec:       batchv1.JobSpec{Template: v1.PodTemplateSpec{Spec: h.Pod("", "").Spec}},
	}
	s.Create(job)
	s.Pod("misplaced-0", func(pod *v1.Pod) {
		pod.Labels = job.Spec.Template.Labels
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	})

	for _, c := range []struct{ reason, name, text, doctor string }{
		{ineffective, "no-limit", "max-concurrent-runs", `no-limit[^\n]*max-concurrent-runs`},
		{ineffective, "unexpanded-param", "$(params.env)", `unexpanded-param[^\n]*params\.env`},
		{ineffective, "unexpanded-tag", "{{workflow.parameters.env}}", `unexpanded-tag[^\n]*parameters\.env`},
		{ineffective, "astray", v1.DefaultSchedulerName, `astray[^\n]*default-scheduler`},
		{ignored, "labelled-task", "Queue", `labelled[^\n]*Queue`},
		{ignored, "policy-on-pods", "Queue", `policy-on-pods[^\n]*Queue`},
		{v1alpha1.ReasonUnknownKey, "misplaced", "template", `misplaced[^\n]*muster.dev/gang`},
	} {
		warned(s, c.reason, c.name, c.text)
		prints(s, viewer, "doctor -o wide", false, c.doctor)
	}
}

func policyWithoutTheRightActsAsQueue(s *scenario.Scenario) {
	viewer := contentDoctor(s)
	line := []*run{
		tekton.start(s, "first", under(v1alpha1.PolicyCancelRunning, v1alpha1.AnnotationConcurrencyKey, "production")),
		tekton.start(s, "second", under(v1alpha1.PolicyCancelRunning, v1alpha1.AnnotationConcurrencyKey, "production")),
		tekton.start(s, "third", under(v1alpha1.PolicySkipNew, v1alpha1.AnnotationConcurrencyKey, "production")),
	}
	s.Bind(line[0].first)
	s.Say(limited, "1 of 1 runs", firstPods(line[1:]...)...)
	prints(s, viewer, "doctor", false, "FAIL.*cancelRuns")
	for i, r := range line {
		s.Bind(r.first)
		neverBound(s, firstPods(line[i+1:]...)...)
		r.succeed()
	}
	for _, r := range line {
		warned(s, v1alpha1.ReasonPolicyIgnored, r.GetName(), "cancelRuns")
	}
}
