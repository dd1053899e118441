package release

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"
)

// chartRights lists the rules that the chart has with some values: the scheduler's own, and those of all roles.
func chartRights(t *testing.T, values string) (scheduler, all []rbacv1.PolicyRule) {
	t.Helper()
	rendered := run(t, helm, "template", "muster", chart, "--kube-version", "1.37.0", "--set", values)
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var role rbacv1.ClusterRole
		if err := yaml.Unmarshal([]byte(document), &role); err != nil {
			t.Fatal(err)
		}
		if all = append(all, role.Rules...); role.Kind == "ClusterRole" && role.Name == "muster" {
			scheduler = role.Rules
		}
	}
	return scheduler, all
}

func TestChartGrantsPatchOnRunsOnlyWithCancelRuns(t *testing.T) {
	cancelling := []rbacv1.PolicyRule{
		{APIGroups: []string{"tekton.dev"}, Resources: []string{"pipelineruns"}, Verbs: []string{"patch"}},
		{APIGroups: []string{"argoproj.io"}, Resources: []string{"workflows"}, Verbs: []string{"patch"}},
	}
	_, usual := chartRights(t, "")
	_, off := chartRights(t, "cancelRuns=false")
	if _, lacking := validation.Covers(append(off, usual...), cancelling); len(lacking) != len(cancelling) {
		t.Errorf("without cancelRuns, the chart withholds only %v", lacking)
	}
	scheduler, all := chartRights(t, "cancelRuns=true")
	if _, lacking := validation.Covers(scheduler, cancelling); len(lacking) > 0 {
		t.Errorf("with cancelRuns, the scheduler lacks %v", lacking)
	}
	if _, more := validation.Covers(append(usual, cancelling...), all); len(more) > 0 {
		t.Errorf("cancelRuns also grants %v", more)
	}
}
