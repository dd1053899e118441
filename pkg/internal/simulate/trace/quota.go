package trace

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
	"github.com/muster-scheduler/muster/pkg/internal/sim"
)

// Quota is a team's ElasticQuota, in GPUs. What it does not name is nil.
type Quota struct {
	Min *int `json:"min,omitempty"`
	Max *int `json:"max,omitempty"`
}

// Quotas has them by team.
type Quotas map[string]Quota

// TeamUse is what a team's jobs ran for, and what they lost.
type TeamUse struct {
	Team string `json:"team"`
	Quota
	// GPUSeconds includes those that were lost.
	GPUSeconds     float64 `json:"gpuSeconds"`
	Evictions      int     `json:"evictions"`
	LostGPUSeconds float64 `json:"lostGPUSeconds"`
	// Reclaims and ReclaimedGPUSeconds are the part of those two that other teams took back. The rest was preempted.
	Reclaims            int     `json:"reclaims"`
	ReclaimedGPUSeconds float64 `json:"reclaimedGPUSeconds"`
}

func teamsOf(jobs []Job) []string {
	teams := sets.New[string]()
	for _, job := range jobs {
		teams.Insert(job.Team)
	}
	return sets.List(teams)
}

func (q Quotas) check(teams []string) error {
	for _, team := range slices.Sorted(maps.Keys(q)) {
		if !slices.Contains(teams, team) {
			return fmt.Errorf("there is a quota for %q, which is no team; the teams are %q", team, teams)
		}
	}
	return nil
}

// under is nil for a configuration that would not enforce them.
func (q Quotas) under(s *settings.Settings) Quotas {
	if !sim.EnforcesQuotas(s) {
		return nil
	}
	return q
}

// apply gives each team a namespace, and returns those. Without quotas, all teams share the one with no name.
func (q Quotas) apply(cluster *sim.Cluster, teams []string) (namespaces map[string]string) {
	if len(q) == 0 {
		return nil
	}
	gpus := func(amount *int) capacity.Resources {
		if amount == nil {
			return nil
		}
		return capacity.Resources{gpu: int64(*amount)}
	}
	namespaces = map[string]string{}
	for i, team := range teams {
		namespaces[team] = fmt.Sprintf("team-%06d", i)
		if quota, has := q[team]; has {
			cluster.SetQuota(namespaces[team], &elasticquota.Spec{Name: "gpus", Min: gpus(quota.Min), Max: gpus(quota.Max)})
		}
	}
	return namespaces
}

func (q Quota) allows(gpus int) bool { return q.Max == nil || gpus <= *q.Max }

func (q Quotas) uses(teams []string, jobs []Outcome) []TeamUse {
	uses := make([]TeamUse, len(teams))
	for i, team := range teams {
		uses[i] = TeamUse{Team: team, Quota: q[team]}
	}
	for _, job := range jobs {
		i, _ := slices.BinarySearch(teams, job.Team)
		use := &uses[i]
		use.GPUSeconds += job.gpuSeconds()
		use.Evictions, use.LostGPUSeconds = use.Evictions+job.Evictions, use.LostGPUSeconds+job.LostGPUSeconds
		use.Reclaims, use.ReclaimedGPUSeconds = use.Reclaims+job.Reclaims, use.ReclaimedGPUSeconds+job.ReclaimedGPUSeconds
	}
	return uses
}

func (r *Report) teamTable() [][]string {
	amount := func(gpus *int) string {
		if gpus == nil {
			return ""
		}
		return strconv.Itoa(*gpus)
	}
	gpuHours := func(seconds float64) string { return fmt.Sprintf("%.1f", seconds/hour) }
	table := [][]string{{"team", "config", "nodes", "min", "max", "GPU hours", "evictions", "lost GPU hours", "reclaims", "lost to reclaim"}}
	for i := range r.Results[0].Teams {
		for _, result := range r.Results {
			use := result.Teams[i]
			table = append(table, []string{
				use.Team, result.Config, strconv.Itoa(result.Nodes), amount(use.Min), amount(use.Max), gpuHours(use.GPUSeconds),
				strconv.Itoa(use.Evictions), gpuHours(use.LostGPUSeconds), strconv.Itoa(use.Reclaims), gpuHours(use.ReclaimedGPUSeconds),
			})
		}
	}
	return r.withoutSameColumns(table)
}

func (o Options) quotaAssumptions(teams []string) []string {
	if len(o.Quotas) == 0 {
		return nil
	}
	notes := []string{"Each team is a namespace, and its quota names only GPUs. The traces share one clock. Where all else is equal, teams go in order of their names."}
	for _, team := range teams {
		if _, has := o.Quotas[team]; !has {
			notes = append(notes, fmt.Sprintf("Team %s has no quota, so nothing is reclaimed from it.", team))
		}
	}
	guaranteed := 0
	for _, quota := range o.Quotas {
		if quota.Min != nil {
			guaranteed += *quota.Min
		}
	}
	for _, nodes := range o.Nodes {
		if gpus := nodes * o.GPUsPerNode; guaranteed > gpus {
			notes = append(notes, fmt.Sprintf("The minimums add up to %d GPUs and %d nodes have %d, so a min can go unmet.", guaranteed, nodes, gpus))
		}
	}
	for _, config := range o.Configs {
		if !sim.EnforcesQuotas(config.Settings) {
			notes = append(notes, fmt.Sprintf("Config %s does not enable CapacityScheduling, so no quota applies under it.", config.Name))
		}
	}
	return notes
}
