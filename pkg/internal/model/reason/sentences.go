package reason

import (
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// The sentences that have facts are written and read here and nowhere else. Reading is for what has no record, such as
// a plain pod, whose condition is all there is.

// Title is how messages name a limit.
func Title(limit v1alpha1.LimitReference) string {
	title := limit.Kind + " " + limit.Name
	if limit.Kind == v1alpha1.KindMaxParallelTasks || limit.Kind == v1alpha1.KindMaxConcurrentRuns {
		title = limit.Kind + " of " + limit.Name
	}
	if limit.Key != "" {
		title += " for " + limit.Key
	}
	return title
}

// ForSlots is the wait of a pod, or of a gang's quorum, for so many slots of a limit that counts the given unit. It
// gives no number that changes meanwhile: each change is a write, and for Tekton two.
func ForSlots(limit v1alpha1.LimitReference, maximum int, unit, gang string, slots int) Wait {
	wait := Wait{Reason: v1alpha1.ReasonConcurrencyLimited, Facts: Facts{Limit: limit, Oversized: maximum > 0 && slots > maximum}}
	switch title := Title(limit); {
	case maximum == 0:
		return wait.Prefixf("paused by %s, which allows 0 %s", title, unit)
	case wait.Oversized:
		return wait.Prefixf("gang %s %s: it needs %d slots, and %s allows %d", gang, oversized, slots, title, maximum)
	case slots > 1:
		return wait.Prefixf("gang %s waits for %d slots at once of the %d that %s allows", gang, slots, maximum, title)
	default:
		return wait.Prefixf("waiting for a slot: %d of %[1]d %s are taken under %s", maximum, unit, title)
	}
}

// Paused reports whether the wait is for a limit of 0.
func (w Wait) Paused() bool { return strings.HasPrefix(w.Message, "paused by ") }

// Withheld turns a wait for slots into that of a pod which has found no node, and may not ask for one.
func Withheld(wait Wait) Wait {
	wait.Message = Clip(wait.Message + "; those that wait for a node count too")
	return wait
}

// ForReservedSlots is the wait for slots that are kept for a gang as they come free.
func ForReservedSlots(limit v1alpha1.LimitReference, gang string) Wait {
	wait := Wait{Reason: v1alpha1.ReasonConcurrencyLimited, Facts: Lacking(nil, []string{gang})}
	wait.Limit = limit
	return wait.Prefixf("waiting for a slot: those that come free under %s are held for gang %s", Title(limit), gang)
}

const oversized = "is larger than its limit and cannot start"

// OverQuota is the wait of a pod, or of a gang's quorum, that asks for an amount of a resource which its quota's max does
// not leave. With tooLarge it never does. It gives no number that changes meanwhile.
func OverQuota(quota string, resource v1.ResourceName, asked, maximum string, tooLarge bool) Wait {
	wait := Wait{Reason: v1alpha1.ReasonQuotaExceeded, Facts: Lacking([]v1.ResourceName{resource}, nil)}
	if wait.Oversized = tooLarge; tooLarge {
		return wait.Prefixf("it needs %s %s, %s of %s in ElasticQuota %s", asked, resource, aboveQuota, maximum, quota)
	}
	return wait.Prefixf("it needs %s %s, which would take the namespace above the max of %s in ElasticQuota %s", asked, resource, maximum, quota)
}

const aboveQuota = "which is more than the whole max"

// InvalidQuota is the wait of a pod that asks for a resource whose amounts in its quota make no sense.
func InvalidQuota(quota string, resource v1.ResourceName, problem string) Wait {
	wait := Wait{Reason: v1alpha1.ReasonQuotaExceeded, Facts: Lacking([]v1.ResourceName{resource}, nil)}
	return wait.Prefixf("it needs %s, and ElasticQuota %s makes no sense: %s", resource, quota, problem)
}

// Reclaims ends the message of an eviction by which a gang or a pod takes its quota's min back.
const Reclaims = "is within its quota's min, and reclaims what this namespace has borrowed"

// IsReclaim reports whether an eviction's message says so.
func IsReclaim(message string) bool { return strings.Contains(message, Reclaims) }

// ShortOf says which resources the nodes lack.
func ShortOf(resources ...v1.ResourceName) string {
	return "short of " + strings.Join(split[string](join(resources)), " and ")
}

// ReservedFor is why a node with a gang's reservation is refused.
func ReservedFor(gang string) string { return "node(s) had room held for gang " + gang }

var (
	slotsSentence = regexp.MustCompile(`^(?:paused by|gang \S+ (` + oversized + `): it needs \d+ slots, and|gang \S+ waits for \d+ slots at once of the \d+ that|waiting for a slot: (?:\d+ of \d+ \w+ are taken|those that come free) under) ` +
		`(?:(max-\S+) of (key "(?:[^"\\]|\\.)*"|\S+ [^\s,;]+)|(\S+) ([^\s,;]+))(?: for ([^\s;]*[^\s,;]))?(?: are held for gang ([^\s;]+))?`)
	quotaSentence  = regexp.MustCompile(`it needs (?:\S+ )?(\S+), (` + aboveQuota + `)?`)
	shortOfClause  = regexp.MustCompile(`short of ([^\s;:,]+(?: and [^\s;:,]+)*)`)
	insufficient   = regexp.MustCompile(`Insufficient ([^\s;,]*[^\s;,.])`)
	reservedClause = regexp.MustCompile(regexp.QuoteMeta(ReservedFor("")) + `([^\s;,]*[^\s;,.])`)
)

// Parsed returns the wait with the facts of its message, be that Muster's or kube-scheduler's.
func (w Wait) Parsed() Wait {
	if m := slotsSentence.FindStringSubmatch(w.Message); m != nil {
		w.Facts = Lacking(nil, strings.Fields(m[7]))
		w.Limit, w.Oversized = v1alpha1.LimitReference{Kind: m[2] + m[4], Name: m[3] + m[5], Key: m[6]}, m[1] != ""
		return w
	}
	if m := quotaSentence.FindStringSubmatch(w.Message); m != nil && w.Reason == v1alpha1.ReasonQuotaExceeded {
		w.Facts = Facts{resources: join(m[1:2]), Oversized: m[2] != ""}
		return w
	}
	// kube-scheduler's list is in no order of importance. Devices, which matter most, sort last.
	resources := captured(insufficient, w.Message)
	slices.Sort(resources)
	slices.Reverse(resources)
	if m := shortOfClause.FindStringSubmatch(w.Message); m != nil {
		resources = strings.Split(m[1], " and ")
	}
	w.Facts = Facts{resources: join(slices.Compact(resources)), reservedFor: join(captured(reservedClause, w.Message))}
	return w
}

func captured(pattern *regexp.Regexp, message string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(message, -1) {
		found = append(found, match[1])
	}
	return found
}
