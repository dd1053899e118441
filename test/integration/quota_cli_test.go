package integration

import (
	"testing"

	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestPluginShowsATeamItsQuota(t *testing.T) {
	s := scenario.New(t)
	s.Slots(4)
	quota := s.Parse(`{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: ElasticQuota, metadata: {name: gpus}, spec: {min: {nvidia.com/gpu: 1}, max: {nvidia.com/gpu: 3}}}`)
	s.Create(quota)
	defer s.Run("delete", "elasticquota", "gpus")
	s.Start()
	member := plugin(s, "member")
	s.Run("create", "rolebinding", "member", "--clusterrole", "muster-viewer", "--serviceaccount", s.Namespace+":member")
	s.Bind(s.Gang("first", 2)...)
	s.Gang("next", 2)
	s.Gang("huge", 4)
	for args, pattern := range map[string]string{
		"quota":        `^NAME [^\n]*PENDING\ngpus nvidia.com/gpu 2 1 3 1 2 6\n$`,
		"queue":        `next Held QuotaExceeded`,
		"top":          `first 2 2 \S+ Borrowing`,
		"explain next": `Held by: PodGroup first \(2 nvidia.com/gpu\).*1 nvidia.com/gpu must come free.*raise the max of ElasticQuota gpus to 4 `,
	} {
		prints(s, member, args, true, pattern)
	}
	prints(s, admin(s), "doctor", false, `ok No gang is larger than its limit.*ok Every ElasticQuota is valid.*warning No gang or pod is larger than its quota's max\n PodGroup huge: `)
}
