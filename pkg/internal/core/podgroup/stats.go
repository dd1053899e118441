package podgroup

// Totals count what has happened since this process began to lead.
type Totals struct {
	Admitted, Failed, TimedOut, Parked, PreemptedGangs, PreemptedPods int
}

// Stats is the totals, and the gangs and pods that are gated now, by reason.
type Stats struct {
	Totals
	Gangs, Pods map[string]int
	// ByNamespace counts the same gangs.
	ByNamespace map[string]int
}

// Stats counts.
func (m *Manager) Stats() Stats {
	stats := Stats{Totals: m.totals, Gangs: map[string]int{}, Pods: map[string]int{}, ByNamespace: map[string]int{}}
	for _, g := range m.gangs {
		if !g.state.mayRun() && g.waiting() > 0 {
			reason := g.why().Reason
			stats.Gangs[reason]++
			stats.ByNamespace[g.key.Namespace]++
			stats.Pods[reason] += g.waiting()
		}
	}
	return stats
}
