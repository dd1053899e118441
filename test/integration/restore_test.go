package integration

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/fixtures/released"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// An API server chooses its own UIDs, so what the release computed from one must be computed again. These two
// are the release's formulas. They must not call the scheduler's, or they would follow a change to it.

// releasedRecordName is for a subject whose name is short, and fit for a label.
func releasedRecordName(subject v1alpha1.Subject) string {
	sum := sha256.Sum256([]byte(subject.Kind + "/" + subject.Name + "/" + string(subject.UID)))
	return fmt.Sprintf("%s-%x", subject.Name, sum[:5])
}

func releasedDigest(pod types.UID) string {
	sum := sha256.Sum256([]byte(pod))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:8]
}

// restorer puts the released objects into a cluster, as if their scheduler had stopped a moment ago.
type restorer struct {
	*scenario.Scenario
	age time.Duration
	// renewed holds pairs of a stored UID or digest and its new one.
	renewed []string
}

// restoreReleased fails the test if the API server refuses or changes one of Muster's objects.
func restoreReleased(s *scenario.Scenario) {
	s.Namespace = released.Namespace
	r := &restorer{Scenario: s, age: time.Since(released.Captured()).Truncate(time.Second)}
	for _, stored := range released.Objects() {
		want := r.renew(stored)
		got := r.create(want)
		r.renewed = append(r.renewed, string(stored.GetUID()), string(got.GetUID()), releasedDigest(stored.GetUID()), releasedDigest(got.GetUID()))
		for _, part := range []string{"spec", "status"} {
			if diff := gocmp.Diff(want.Object[part], got.Object[part]); diff != "" && isMusters(stored) {
				s.T.Errorf("the %s of %s %s (-stored +served):\n%s", part, stored.GetKind(), stored.GetName(), diff)
			}
		}
	}
}

func isMusters(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().Group == v1alpha1.GroupVersion.Group
}

var wholeSeconds = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)

// renew replaces the UIDs and times in an object.
func (r *restorer) renew(stored *unstructured.Unstructured) *unstructured.Unstructured {
	const layout = "2006-01-02T15:04:05"
	data, err := stored.MarshalJSON()
	r.Must(err)
	text := wholeSeconds.ReplaceAllStringFunc(strings.NewReplacer(r.renewed...).Replace(string(data)), func(then string) string {
		// A pod that was bound before its PodGroup was created would count as an earlier PodGroup's.
		if !isMusters(stored) {
			return time.Now().UTC().Format(layout)
		}
		at, err := time.Parse(layout, then)
		r.Must(err)
		return at.Add(r.age).Format(layout)
	})
	object := &unstructured.Unstructured{}
	r.Must(object.UnmarshalJSON([]byte(text)))
	object.SetUID("")
	object.SetResourceVersion("")
	if stored.GetKind() == "RunRecord" {
		if name := releasedRecordName(r.subjectOf(stored)); name != stored.GetName() {
			r.T.Fatalf("the release named a record %s, and its formula gives %s", stored.GetName(), name)
		}
		object.SetName(releasedRecordName(r.subjectOf(object)))
	}
	return object
}

func (r *restorer) subjectOf(object *unstructured.Unstructured) v1alpha1.Subject {
	var record v1alpha1.RunRecord
	r.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &record))
	return record.Spec.Subject
}

// create returns the object as the API server has it, with its status and its generation.
func (r *restorer) create(want *unstructured.Unstructured) *unstructured.Unstructured {
	got := want.DeepCopy()
	// The stand-in kubelet must not write over a pod's stored status.
	if want.GetKind() == "Pod" {
		r.Must(unstructured.SetNestedField(got.Object, "true", "metadata", "annotations", h.AnnotationManual))
	}
	// A parked record was active at first.
	parked := want.GetKind() == "RunRecord" && want.GetGeneration() > 1
	if parked {
		unstructured.RemoveNestedField(got.Object, "spec", "active")
	}
	r.Create(got)
	if parked {
		got.Object["spec"] = want.DeepCopy().Object["spec"]
		r.Must(r.Client.Update(r.Ctx, got))
	}
	if status, has := want.DeepCopy().Object["status"]; has && !gocmp.Equal(status, got.Object["status"]) {
		got.Object["status"] = status
		r.Must(r.Client.Status().Update(r.Ctx, got))
	}
	return got
}
