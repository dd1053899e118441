package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/simulate/trace"
)

// parseQuotas reads the values of --quota: TEAM=MIN, TEAM=MIN:MAX or TEAM=:MAX.
func parseQuotas(values []string) (trace.Quotas, error) {
	quotas := trace.Quotas{}
	for _, value := range values {
		// A team is named after a file, which may have any character.
		i := strings.LastIndex(value, "=")
		least, most, _ := strings.Cut(value[i+1:], ":")
		if i < 1 || least+most == "" {
			return nil, fmt.Errorf("--quota is %q, and must be TEAM=MIN, TEAM=MIN:MAX or TEAM=:MAX, in GPUs", value)
		}
		team := value[:i]
		if _, twice := quotas[team]; twice {
			return nil, fmt.Errorf("--quota names %q twice", team)
		}
		minimum, minErr := quotaGPUs("min", least)
		maximum, maxErr := quotaGPUs("max", most)
		if err := cmp.Or(minErr, maxErr); err != nil {
			return nil, fmt.Errorf("--quota of %q: %w", team, err)
		}
		if minimum != nil && maximum != nil && *minimum > *maximum {
			return nil, fmt.Errorf("--quota of %q: the min is %d, which is above its max of %d", team, *minimum, *maximum)
		}
		quotas[team] = trace.Quota{Min: minimum, Max: maximum}
	}
	return quotas, nil
}

// quotaGPUs is nil for no text.
func quotaGPUs(field, text string) (*int, error) {
	const most = 1_000_000_000
	if text == "" {
		return nil, nil
	}
	gpus, err := strconv.Atoi(text)
	if err != nil || gpus < 0 || gpus > most {
		return nil, fmt.Errorf("the %s is %q, and must be a number of GPUs from 0 to %d", field, text, most)
	}
	return &gpus, nil
}
