package records

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:5])
}

// shorten makes text fit a name or a label, and adds a digest to keep it apart from others.
func shorten(text, unique string) string {
	const keep = validation.LabelValueMaxLength - 11
	text = notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.TrimLeft(strings.Trim(text[:min(len(text), keep)], "-")+"-"+digest(unique), "-")
}

// Name is the name of a subject's record. It follows from the subject, so that no subject gets two.
func Name(subject v1alpha1.Subject) string {
	return shorten(subject.Name, subject.Kind+"/"+subject.Name+"/"+string(subject.UID))
}

// LabelValue is the value of the muster.dev/name label for a subject's name.
func LabelValue(name string) string {
	if len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	return shorten(name, name)
}

func newRecord(id subject.ID) *v1alpha1.RunRecord {
	return &v1alpha1.RunRecord{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: id.Namespace, Name: Name(id.Subject),
			Labels: map[string]string{v1alpha1.LabelName: LabelValue(id.Subject.Name)},
		},
		Spec: v1alpha1.RunRecordSpec{Subject: id.Subject},
	}
}
