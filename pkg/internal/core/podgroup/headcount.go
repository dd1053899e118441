package podgroup

// headcount counts the members of a gang, or of one of its roles.
type headcount struct {
	// counts is the number at each stage.
	counts [stageCount]int
	// ready counts the live ones that are ready, and createdWithNode those that no scheduler placed.
	ready, createdWithNode int
}

func (h *headcount) add(mem *member, delta int) {
	h.counts[mem.stage] += delta
	if mem.stage.placed() && mem.createdWithNode {
		h.createdWithNode += delta
	}
	if mem.ready {
		h.ready += delta
	}
}

// waiting counts the members that could be given a node.
func (h *headcount) waiting() int { return h.inAttempt() + h.counts[skipped] + h.counts[rejected] }

// inAttempt counts those that have a node in the attempt, or may yet get one.
func (h *headcount) inAttempt() int { return h.counts[idle] + h.counts[deferred] + h.counts[assumed] }

func (h *headcount) inPermit() int { return h.counts[assumed] }

// alive counts the members that are bound, unfinished and not terminating.
func (h *headcount) alive() int { return h.counts[bound] + h.counts[running] }

// placed counts those, and the ones that are being bound.
func (h *headcount) placed() int { return h.alive() + h.counts[binding] }
