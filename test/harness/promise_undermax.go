package harness

import (
	"fmt"
	"slices"
	"time"
)

// underMax checks P7 for quotas: no binding of Muster's takes a namespace above its max. A pod that got its node
// otherwise counts from when Muster must have heard of it.
type underMax struct{ *world }

func (underMax) pod(Event) {}

func (u underMax) violations(time.Time) (found []string) {
	for namespace := range u.quotas.versions {
		for _, s := range u.stays.byNamespace[namespace] {
			if !s.byMuster || s.pod.Spec.SchedulingGroup != nil {
				continue
			}
			decided := s.bound.at.Add(-inFlight)
			possible := u.quotas.possible(namespace, decision{moment{decided, s.created.revision}, decided.Add(-u.Lag), s.bound.revision})
			if !slices.ContainsFunc(possible, func(v *quotaVersion) bool { return u.excess(s, v) == "" }) {
				found = append(found, fmt.Sprintf("P7: binding %s took namespace %s to %s", s.pod.Name, namespace, u.excess(s, possible[len(possible)-1])))
			}
		}
	}
	return found
}

// excess is empty if a binding kept to a version of the quota.
func (u underMax) excess(bound *stay, quota *quotaVersion) string {
	heardOf := later(bound.created.at, bound.bound.at.Add(-inFlight-u.Lag))
	inUse := u.stays.pods(bound.pod.Namespace, func(s *stay) bool {
		return s.inUse(bound.bound.at) && (s.byMuster || by(s.bound.at, heardOf))
	})
	for name, most := range quota.Max {
		if use := u.quotas.use(name, inUse...); !u.quotas.use(name, bound.pod).IsZero() && use.Cmp(most) > 0 {
			return fmt.Sprintf("%v %s, above its max of %v", use, name, &most)
		}
	}
	return ""
}
