package soak

import (
	"fmt"
	"slices"
	"strings"
)

// mostCauses keeps a verdict within the last lines of output, which are all that CI shows.
const mostCauses = 8

// fail is T.Error, with the cause kept for the verdict.
func (s *soak) fail(cause string) {
	s.T.Helper()
	s.causes = append(s.causes, cause)
	s.T.Error(cause)
}

// Must is the scenario's, with the error kept for the verdict.
func (s *soak) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.fail(err.Error())
		s.T.FailNow()
	}
}

// diagnose lists what is wrong, most telling first. It must run before the work is deleted.
func (s *soak) diagnose() []string {
	causes := slices.Concat(s.causes, s.Checker.Violations())
	if s.awaited == "" {
		return causes
	}
	causes = slices.Insert(causes, 0, fmt.Sprintf("it never came to be that %s; unfinished: %v", s.awaited, s.pending))
	for _, pod := range s.unfinished() {
		if !slices.ContainsFunc(s.hopeless, func(g *gang) bool { return strings.HasPrefix(pod.Name, g.group.Name+"-") }) {
			causes = append(causes, "left: "+describe(pod))
		}
	}
	return causes
}

func verdict(seed uint64, causes []string) string {
	lines := slices.Clone(causes[:min(len(causes), mostCauses)])
	if more := len(causes) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("\nseed %d failed; repeat it with: make soak SEED=%[1]d SEEDS=1\n  %s", seed, strings.Join(lines, "\n  "))
}
