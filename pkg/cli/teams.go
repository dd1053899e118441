package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// team is a namespace with the ElasticQuota that applies to it.
type team struct {
	*elasticquota.Spec
	used capacity.Resources
	// enforced is false if no scheduler has written its status, and hasClaims true if ResourceClaims are part of its use.
	enforced, hasClaims bool
	// ignored lists the namespace's other quotas.
	ignored []*elasticquota.Spec
}

// teams is the scheduler's own ledger, filled with what the API server holds. The zero value has no quota.
type teams struct {
	byNamespace map[string]*team
	ledger      *quota.Ledger
	bound       []*v1.Pod
	profiles    []string
	// classesHidden is true if the user may not see which resource the devices of a claim count as.
	classesHidden bool
}

// quotaInputs is what a team's use is derived from.
type quotaInputs struct {
	quotas []*unstructured.Unstructured
	bound  []*v1.Pod
	dra
	classesHidden bool
}

// quotaObjects gives none in a cluster without the CRD, where a role that lacks them may be refused first.
func (e *env) quotaObjects(namespace string) ([]*unstructured.Unstructured, error) {
	quotas, err := listAll[*unstructured.Unstructured](e, e.Dynamic.Resource(elasticquota.Resource).Namespace(namespace).List, "")
	if apierrors.IsForbidden(err) && e.lacksQuotaCRD() {
		return nil, nil
	}
	return quotas, client.IgnoreNotFound(err)
}

func (e *env) lacksQuotaCRD() bool {
	served, err := e.Serves(e.ctx, elasticquota.Resource)
	return !served && err == nil
}

// teamsIn reads those of one namespace, or of all. Without a quota it reads nothing more.
func (e *env) teamsIn(namespace string) (teams, error) {
	quotas, err := e.quotaObjects(namespace)
	if len(quotas) == 0 || err != nil {
		return teams{}, err
	}
	in, api := quotaInputs{quotas: quotas}, e.Kube.ResourceV1()
	if in.bound, err = e.bound(namespace); err != nil {
		return teams{}, err
	}
	var classesErr, claimsErr error
	in.classes, classesErr = listAll[*resourceapi.DeviceClass](e, api.DeviceClasses().List, "")
	in.claims, claimsErr = listAll[*resourceapi.ResourceClaim](e, api.ResourceClaims(namespace).List, "")
	for _, err := range []error{classesErr, claimsErr} {
		if apierrors.IsForbidden(err) {
			in.classesHidden = true
		} else if client.IgnoreNotFound(err) != nil {
			return teams{}, err
		}
	}
	return e.newTeams(in), nil
}

// visibleTeams is for a command that can do without them. It reads the first of the namespaces that the user may.
func (e *env) visibleTeams(namespaces ...string) (t teams, err error) {
	for _, namespace := range namespaces {
		if t, err = e.teamsIn(namespace); !apierrors.IsForbidden(err) {
			return t, err
		}
	}
	e.warn("you may not see ElasticQuotas, and one may apply too")
	return teams{}, nil
}

func (e *env) newTeams(in quotaInputs) teams {
	// A quota that is younger than this may not have its status yet.
	const answered = 5 * time.Second
	t := teams{byNamespace: map[string]*team{}, ledger: quota.NewLedger(), bound: in.bound, profiles: e.profiles, classesHidden: in.classesHidden}
	for _, class := range in.classes {
		t.ledger.SetClass(class.Name, elasticquota.ExtendedResource(class))
	}
	for _, c := range in.claims {
		t.ledger.SetClaim(types.NamespacedName{Namespace: c.Namespace, Name: c.Name}, elasticquota.Devices(c))
	}
	claiming := sets.New[string]()
	for _, pod := range in.bound {
		if t.ledger.SetPod(pod); len(pod.Spec.ResourceClaims) > 0 {
			claiming.Insert(pod.Namespace)
		}
	}
	objects := map[string][]*unstructured.Unstructured{}
	for _, object := range in.quotas {
		objects[object.GetNamespace()] = append(objects[object.GetNamespace()], object)
	}
	for namespace, all := range objects {
		applying := elasticquota.Applying(all)
		own, reported := &team{Spec: elasticquota.Read(applying)}, elasticquota.Used(applying)
		own.enforced = len(reported) > 0 || e.now.Sub(applying.GetCreationTimestamp().Time) < answered
		t.ledger.SetQuota(namespace, own.Spec)
		if own.used, own.hasClaims = t.ledger.Used(namespace), claiming.Has(namespace); in.classesHidden && own.hasClaims {
			own.used = larger(own.used, reported)
		}
		for _, object := range all {
			if object != applying {
				own.ignored = append(own.ignored, elasticquota.Read(object))
			}
		}
		t.byNamespace[namespace] = own
	}
	return t
}

// weigh lets the ledger tell each team's borrowing as a share of the cluster.
func (t teams) weigh(nodes []*v1.Node) {
	for _, node := range nodes {
		t.ledger.SetNode(node.Name, capacity.FromList(node.Status.Allocatable))
	}
}

// holding is the team whose quota may hold a pod or have it reclaimed, or nil.
func (t teams) holding(pod *v1.Pod) *team {
	if own := t.byNamespace[pod.Namespace]; own != nil && own.enforced && pod.Spec.SchedulingGroup == nil && slices.Contains(t.profiles, pod.Spec.SchedulerName) {
		return own
	}
	return nil
}

// standing is how some work stands with its quota. It is empty without one, and for work that needs nothing of it.
type standing string

const (
	withinMin standing = "WithinMin"
	borrowing standing = "Borrowing"
	quotaHeld standing = "Held"
)

// quotaRequest is what pods that start together ask of their quota.
type quotaRequest struct {
	// team is nil if no quota applies.
	team *team
	quota.Request
	plan.Share
	need     capacity.Resources
	standing standing
	// unknown is true if the pods or their namespace have claims, and the user cannot tell what those count as.
	unknown bool
}

func (t teams) quotaRequestOf(pods []*v1.Pod) quotaRequest {
	if len(pods) == 0 || t.holding(pods[0]) == nil {
		return quotaRequest{}
	}
	d := quotaRequest{team: t.holding(pods[0]), Request: t.ledger.With(quota.Request{Holder: types.NamespacedName{Namespace: pods[0].Namespace}}, pods...)}
	assessment := t.ledger.Assess(d.Request)
	d.Share, d.need = assessment.Share, t.ledger.Need(d.Request)
	switch d.unknown = t.classesHidden && (hasClaims(pods) || d.team.hasClaims); {
	case d.unknown:
		d.WithinMin = false
	case assessment.Blocked():
		d.standing = quotaHeld
	case d.WithinMin:
		d.standing = withinMin
	case len(d.needed()) > 0:
		d.standing = borrowing
	}
	return d
}

func hasClaims(pods []*v1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 })
}

// needed lists the resources that the quota names and the pods ask for.
func (d quotaRequest) needed() []v1.ResourceName {
	return slices.DeleteFunc(d.team.Named(), func(name v1.ResourceName) bool { return d.need[name] == 0 })
}

// after is the namespace's use with the pods.
func (d quotaRequest) after() capacity.Resources { return sum(sum(nil, d.team.used), d.need) }

// borrowed is the use above min.
func (t *team) borrowed(name v1.ResourceName) int64 {
	if !t.Lends(name) {
		return 0
	}
	return max(0, t.used[name]-t.Min[name])
}

// describe gives the use of a resource, as in "24 nvidia.com/gpu (min 16, max 32, borrowed 8)".
func (t *team) describe(name v1.ResourceName) string {
	var bounds []string
	if least, named := t.Min[name]; named {
		bounds = append(bounds, "min "+capacity.Format(name, least))
	}
	if most, named := t.Max[name]; named {
		bounds = append(bounds, "max "+capacity.Format(name, most))
	}
	if t.borrowed(name) > 0 {
		bounds = append(bounds, "borrowed "+capacity.Format(name, t.borrowed(name)))
	}
	return fmt.Sprintf("%s %s (%s)", capacity.Format(name, t.used[name]), name, cmp.Or(t.Invalid[name], strings.Join(bounds, ", ")))
}

// summary is for the given resources.
func (t *team) summary(names []v1.ResourceName) string {
	var parts []string
	for _, name := range names {
		parts = append(parts, t.describe(name))
	}
	return fmt.Sprintf("uses %s under ElasticQuota %s", strings.Join(parts, " and "), t.Name)
}

// rankedTeams is for the order of the queue, which takes in all namespaces that the user may see.
func (e *env) rankedTeams(namespace string) (teams, error) {
	t, err := e.visibleTeams(metav1.NamespaceAll, namespace)
	if len(t.byNamespace) > 1 {
		nodes, _ := e.nodes() // without them, borrowing is a share of what is in use
		t.weigh(nodes)
	}
	return t, err
}
