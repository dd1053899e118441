package role

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func read(text string) (Minimums, error) {
	return Read(map[string]string{v1alpha1.AnnotationMinPerRole: text})
}

func TestRead(t *testing.T) {
	if got, err := read(" launcher = 1,\n worker=0\n"); err != nil || !slices.Equal(got, Minimums{{"launcher", 1}, {"worker", 0}}) {
		t.Errorf("got %v, %v", got, err)
	}
	var many []string
	for i := range MostRoles + 1 {
		many = append(many, fmt.Sprint("r", i, "=1"))
	}
	for _, text := range []string{"", "a", "a=", "=1", "a=-1", "a=1.5", "a=1,", "a=1,a=2", "a b=1", "a=2147483648", strings.Join(many, ",")} {
		if got, err := read(text); err == nil || !strings.Contains(err.Error(), v1alpha1.AnnotationMinPerRole) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestRoleIsTheFirstLabelThatIsListed(t *testing.T) {
	minimums, _ := read("launcher=1,worker=1,master=1,head=1,gpu=1,driver=1,leader=1")
	for labels, want := range map[string]string{
		"muster.dev/role=launcher,spark-role=driver":                                      "launcher",
		"muster.dev/role=unlisted,spark-role=driver":                                      "driver",
		"training.kubeflow.org/replica-type=worker,training.kubeflow.org/job-role=master": "worker",
		"training.kubeflow.org/job-role=launcher":                                         "launcher",
		"jobset.sigs.k8s.io/replicatedjob-name=launcher":                                  "launcher",
		"ray.io/group=gpu,ray.io/node-type=worker":                                        "gpu",
		"ray.io/group=headgroup,ray.io/node-type=head":                                    "head",
		"leaderworkerset.sigs.k8s.io/worker-index=0":                                      "leader",
		"leaderworkerset.sigs.k8s.io/worker-index=7":                                      "worker",
		"role=worker": "",
	} {
		set, err := k8slabels.ConvertSelectorToLabelsMap(labels)
		if got := minimums.Of(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: set}}); err != nil || got != minimums.Index(want) {
			t.Errorf("%s gives role %d, %v; want %s", labels, got, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("launcher=1,worker=2147483647")
	f.Fuzz(func(t *testing.T, text string) {
		if minimums, err := read(text); (err == nil) != (len(minimums) > 0) || minimums.Sum() < 0 {
			t.Errorf("got %v, %v", minimums, err)
		}
	})
}
