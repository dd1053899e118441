package config

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	// MaxSeconds is the longest time span, 100 years. It keeps every sum of times far from overflow.
	MaxSeconds = 100 * 365 * 24 * 3600
	// MaxPrice is the highest price.
	MaxPrice = 1e12
)

// Seconds is a time span in whole seconds.
type Seconds int64

// Duration converts the span.
func (s Seconds) Duration() time.Duration { return time.Duration(s) * time.Second }

// Duration is a time span as Go writes it, such as 90s or 10m. Empty means off.
type Duration string

// UnmarshalJSON takes off and 0 for off, and false, which is how YAML reads a bare off. It keeps any other text, so
// that an error can name the argument.
func (d *Duration) UnmarshalJSON(data []byte) error {
	switch text := string(data); text {
	case "null":
	case "false", "0", `"off"`:
		*d = ""
	default:
		if json.Unmarshal(data, (*string)(d)) != nil {
			*d = Duration(text)
		}
	}
	return nil
}

// Duration converts a span that has been checked.
func (d Duration) Duration() time.Duration {
	span, _ := time.ParseDuration(string(d))
	return span
}

func (d Duration) validate(path string) field.ErrorList {
	if span, err := time.ParseDuration(string(d)); d != "" && (err != nil || span < 0 || span > MaxSeconds*time.Second) {
		return field.ErrorList{field.Invalid(field.NewPath(path), string(d), "must be a duration such as 90s or 10m, or off")}
	}
	return nil
}

// Price is a number, with or without quotes.
type Price string

// UnmarshalJSON keeps the text, so that an error can name the resource.
func (p *Price) UnmarshalJSON(data []byte) error {
	*p = Price(strings.Trim(string(data), `" `))
	return nil
}

// Amount is the number, or NaN if it is none.
func (p Price) Amount() float64 {
	amount, err := strconv.ParseFloat(string(p), 64)
	if err != nil {
		return math.NaN()
	}
	return amount
}
