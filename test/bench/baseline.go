package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const baselineName = "baseline"

// findBaseline checks -baseline before any workload has taken its minutes, and returns the path, or none. The path is
// absolute, since a scheduler runs in its cluster's folder.
func findBaseline() (string, error) {
	if *baseline == "" {
		if slices.ContainsFunc(strings.Split(*onlyWho, ","), func(name string) bool { return strings.HasPrefix(name, baselineName) }) {
			return "", errors.New("-schedulers names a baseline, and -baseline gives none")
		}
		return "", nil
	}
	path, err := filepath.Abs(*baseline)
	if err == nil {
		_, err = exec.LookPath(path)
	}
	if err != nil {
		return "", fmt.Errorf("-baseline: %w", err)
	}
	return path, nil
}

// withBaselines puts after each Muster a contender that differs only in its binary, if there is one.
func withBaselines(contenders []contender, binary string) []contender {
	var all []contender
	for _, c := range contenders {
		all = append(all, c)
		if binary != "" && c.scheduler == muster.scheduler {
			c.name, c.baselineOf, c.binary = strings.Replace(c.name, muster.name, baselineName, 1), c.name, binary
			all = append(all, c)
		}
	}
	return all
}

// ratios is the row of Muster's medians over those of its baseline.
func (t table) ratios(base contender) []string {
	row := []string{base.baselineOf + "/" + base.name}
	for _, f := range t[base.name][0] {
		ours, theirs := t.median(base.baselineOf, f.name), t.median(base.name, f.name)
		ratio := ours / theirs
		if ours == theirs {
			ratio = 1 // also for none against none
		}
		row = append(row, fmt.Sprintf("%.3f", ratio))
	}
	return row
}
