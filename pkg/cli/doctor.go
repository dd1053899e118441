package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/manifests"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

type finding struct {
	Check string `json:"check"`
	// Result is ok, warning, FAIL, or skipped if the user may not look.
	Result   string   `json:"result"`
	Problems []string `json:"problems,omitempty"`
}

type check struct {
	title string
	find  func() ([]string, error)
	// ifFound is the result if it finds anything.
	ifFound string
}

// doctor holds what several checks read.
type doctor struct {
	*env
	live    []*v1.Pod
	podsErr error
	runs    []*checkedRun
	runsErr error
}

func doctorCommand(e *env) *cobra.Command {
	d := &doctor{env: e}
	return e.command(&cobra.Command{Use: "doctor", Short: "Check the installation, and look for mistakes in workloads"}, func([]string) error { return d.run() })
}

func (d *doctor) run() error {
	if _, err := d.Kube.Discovery().ServerVersion(); err != nil {
		return fmt.Errorf("reaching the API server: %w", err)
	}
	d.live, d.podsErr = d.pods(d.namespace)
	d.live = slices.DeleteFunc(d.live, podstate.Finished)
	d.runs, d.runsErr = d.readRuns()
	var findings []finding
	failed := 0
	for _, check := range append([]check{
		{"The CRDs are installed", d.missingCRDs, "FAIL"},
		{"The scheduler has its rights", d.missingRights, "FAIL"},
		{"A scheduler is leading", d.noLeader, "FAIL"},
		{"Pods with Muster's keys name Muster " + d.scope(), d.otherSchedulers, "FAIL"},
		{"Every muster.dev/ key is known", d.unknownKeys, "FAIL"},
		{"Every run's limit and policy takes effect", d.ineffectiveLimits, "FAIL"},
		{"No gang is larger than its limit", d.oversizedGangs, "FAIL"},
		{"Every gang's Job survives being preempted", d.jobsWithoutFailurePolicy, "warning"},
		{"Every node has the label of each topology level", d.unlabelledNodes, "warning"},
		{"Every topology that a pod asks for is read", d.unreadTopologies, "warning"},
	}, d.quotaChecks()...) {
		problems, err := check.find()
		f := finding{Check: check.title, Result: "ok", Problems: problems}
		if err != nil {
			f.Problems = append(f.Problems, err.Error())
		}
		switch {
		case apierrors.IsForbidden(err) && len(problems) == 0:
			f.Result = "skipped"
		case len(f.Problems) > 0:
			f.Result = check.ifFound
		}
		if f.Result == "FAIL" {
			failed++
		}
		findings = append(findings, f)
	}
	if err := d.print(findings); err != nil || failed == 0 {
		return err
	}
	return fmt.Errorf("%d of %d checks failed", failed, len(findings))
}

func (d *doctor) print(findings []finding) error {
	if done, err := structured(&d.printer, findings); done {
		return err
	}
	for _, f := range findings {
		fmt.Fprintln(d.out, d.paint(map[string]int{"ok": green, "skipped": yellow, "warning": yellow, "FAIL": red}[f.Result], fmt.Sprintf("%-7s", f.Result)), f.Check)
		shown := min(len(f.Problems), d.shown())
		for _, problem := range f.Problems[:shown] {
			fmt.Fprintln(d.out, "         ", plain(problem))
		}
		if shown < len(f.Problems) {
			fmt.Fprintf(d.out, "          and %d more; see -o wide\n", len(f.Problems)-shown)
		}
	}
	return nil
}

func (d *doctor) missingCRDs() ([]string, error) {
	missing, err := d.MissingCRDs(d.ctx)
	for i := range missing {
		missing[i] += " is missing; run kubectl apply -f manifests/crds"
	}
	return missing, err
}

// missingRights compares the installed role with the shipped one, which a viewer can do.
func (d *doctor) missingRights() ([]string, error) {
	const name = "muster"
	role, err := d.Kube.RbacV1().ClusterRoles().Get(d.ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	binding, err := d.Kube.RbacV1().ClusterRoleBindings().Get(d.ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var problems []string
	if binding.RoleRef.Name != name || len(binding.Subjects) == 0 {
		problems = append(problems, "ClusterRoleBinding muster gives ClusterRole muster to nobody")
	}
	for document := range strings.SplitSeq(manifests.Install(), "\n---\n") {
		var shipped rbacv1.ClusterRole
		if yaml.Unmarshal([]byte(document), &shipped) != nil || shipped.Kind != "ClusterRole" || shipped.Name != name {
			continue
		}
		_, lacking := validation.Covers(role.Rules, shipped.Rules)
		for _, rule := range lacking {
			problems = append(problems, fmt.Sprintf("ClusterRole muster lacks %s on %s", rule.Verbs[0], schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}))
		}
	}
	return problems, nil
}

func (d *doctor) noLeader() ([]string, error) {
	problem, _, err := d.leaseProblem()
	if problem == "" {
		return nil, err
	}
	return []string{problem}, nil
}
