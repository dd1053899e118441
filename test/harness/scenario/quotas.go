package scenario

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/test/harness"
)

// Quota gives the namespace an ElasticQuota on GPUs.
func (s *Scenario) Quota(least, most int) *pgv1alpha1.ElasticQuota {
	s.T.Helper()
	return s.QuotaOn(harness.GPU, least, most)
}

// QuotaOn is Quota for any resource. If a scheduler runs, it waits until that has written the status, since quotas and
// pods reach it by different watches.
func (s *Scenario) QuotaOn(name v1.ResourceName, least, most int) *pgv1alpha1.ElasticQuota {
	s.T.Helper()
	quota := harness.ElasticQuota(s.Namespace, name, least, most)
	s.Create(quota)
	s.Eventually("the quota is in force", func() bool {
		s.Must(s.Client.Get(s.Ctx, client.ObjectKeyFromObject(quota), quota))
		return s.Scheduler == nil || s.Scheduler.Exited() || len(quota.Status.Used) > 0
	})
	return quota
}

// Uses waits until a quota's status has an amount of a resource.
func (s *Scenario) Uses(quota *pgv1alpha1.ElasticQuota, name v1.ResourceName, amount int64) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("%s uses %d %s", quota.Namespace, amount, name), func() bool {
		var current pgv1alpha1.ElasticQuota
		s.Must(s.Client.Get(s.Ctx, client.ObjectKeyFromObject(quota), &current))
		used, written := current.Status.Used[name]
		return written && used.Value() == amount
	})
}
