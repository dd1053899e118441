package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// plugin times each command five times through kubectl, over all namespaces.
func plugin(t *trial) (figures, error) {
	const running, waiting, finished = 500, 125, 20_000
	groups, pods := t.gangs("gang", running+waiting, 8)
	if err := t.startWith(append(groups, nodes("gpu", running, 8)...), pods); err != nil {
		return nil, err
	}
	if err := t.requireBindings(8 * running); err != nil {
		return nil, err
	}
	expired, err := t.storeHistory(finished)
	if err := cmp.Or(err, t.awaitExpiry(expired)); err != nil {
		return nil, err
	}
	var results figures
	// Each must print a line for everything that there is.
	for _, c := range []struct {
		command string
		lines   int
	}{{"queue", waiting}, {"top", running}, {"top nodes", running}, {"explain gang-99", 5}} {
		var seconds []float64
		for i := 0; i < 5 && err == nil; i++ {
			start, out := time.Now(), ""
			out, err = t.Kubectl(t.ctx, slices.Concat([]string{"muster"}, strings.Fields(c.command), []string{"-A"})...)
			if seconds = append(seconds, time.Since(start).Seconds()); err == nil && strings.Count(out, "\n") < c.lines {
				err = fmt.Errorf("%s printed only:\n%s", c.command, out)
			}
		}
		results = append(results, figure{strings.TrimSuffix(c.command, " gang-99") + " s", percentile(seconds, 50)})
	}
	return results, err
}
