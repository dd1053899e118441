package podgroup

// Totals count what has happened since this process began to lead.
type Totals struct {
	Admitted, Failed, TimedOut, PreemptedGangs, PreemptedPods int
}

// Census is the totals, and the gangs and pods that are parked now, by reason.
type Census struct {
	Totals
	Gangs, Pods map[string]int
}

// Census counts.
func (m *Manager) Census() Census {
	census := Census{Totals: m.totals, Gangs: map[string]int{}, Pods: map[string]int{}}
	for _, g := range m.gangs {
		if !g.state.mayRun() && g.waiting() > 0 {
			reason := g.why().Reason
			census.Gangs[reason]++
			census.Pods[reason] += g.waiting()
		}
	}
	return census
}
