package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
)

const (
	timeForms     = "a date in UTC such as 2026-11-01, a time such as 2026-11-01T00:00:00+01:00, or how long ago, such as 30d or 12h"
	defaultPeriod = 30 * 24 * time.Hour
)

// parsePeriod reads --since and --until, either of which may be empty.
func parsePeriod(since, until string, now time.Time) (period usage.Period, err error) {
	now = now.Truncate(time.Second)
	if until != "" {
		if period.Until, err = parseTime("--until", until, now); err != nil {
			return period, err
		}
	}
	if period.Since = cmp.Or(period.Until, now).Add(-defaultPeriod); since != "" {
		if period.Since, err = parseTime("--since", since, now); err != nil {
			return period, err
		}
	}
	if until != "" && !period.Since.Before(period.Until) {
		return period, fmt.Errorf("--since is %s, and must be before --until, which is %s; a date means the start of that day", formatTime(period.Since), formatTime(period.Until))
	}
	return period, nil
}

func parseTime(flag, text string, now time.Time) (time.Time, error) {
	if ago, err := model.ParseDuration(text); err == nil {
		return now.Add(-time.Duration(ago)).Truncate(time.Second), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		// The zero time would mean no edge.
		if t, err := time.Parse(layout, text); err == nil && t.Year() > 1 {
			return t.Truncate(time.Second), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is %q, and must be %s", flag, text, timeForms)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
