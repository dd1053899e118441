package capacity

import (
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// hugeExponent passes the CRD's pattern, and can take ParseQuantity hours.
var hugeExponent = regexp.MustCompile(`[eE][+-]?0*[1-9]\d{2,}`)

// ParseAmount reads a quantity of a custom resource, which nobody has validated. An error continues "the amount ...".
func ParseAmount(text string) (resource.Quantity, error) {
	const longest = 64
	if len(text) > longest || hugeExponent.MatchString(text) {
		return resource.Quantity{}, fmt.Errorf("is %.64q, which is out of range", text)
	}
	amount, err := resource.ParseQuantity(text)
	if err != nil {
		return amount, fmt.Errorf("is %q, which is not a quantity", text)
	}
	if amount.Sign() < 0 {
		return amount, fmt.Errorf("is %s, and must not be negative", text)
	}
	return amount, nil
}
