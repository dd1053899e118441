package config

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

func raw(text string) runtime.Object { return &runtime.Unknown{Raw: []byte(text)} }

func TestUpstreamArgumentsLoad(t *testing.T) {
	args, err := DecodeCoschedulingArgs(raw(`{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "CoschedulingArgs",
		"permitWaitingTimeSeconds": 0, "podGroupBackoffSeconds": 120, "podGroupRejectPercentage": 10}`))
	if err != nil || args.PermitWaitingTimeSeconds != 60 || args.PodGroupMaxBackoffSeconds != 120 {
		t.Errorf("got %+v, %v", args, err)
	}
}

func TestTimeoutsCanBeOff(t *testing.T) {
	// YAML reads a bare off as false.
	for text, want := range map[string]time.Duration{`false`: 0, `"off"`: 0, `0`: 0, `"0"`: 0, `""`: 0, `null`: 0, `"90s"`: 90 * time.Second} {
		args, err := DecodeCoschedulingArgs(raw(`{"podsReady": {"timeout": ` + text + `, "recoveryTimeout": ` + text + `}}`))
		if ready := args.PodsReady; err != nil || ready.Timeout.Duration() != want || ready.RecoveryTimeout.Duration() != want {
			t.Errorf("%s: got %+v, %v", text, ready, err)
		}
	}
}

func TestBadArgumentIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"permitWaitingTime": 1}`:                                          `unknown field "permitWaitingTime"`,
		`{"PermitWaitingTimeSeconds": 1}`:                                   `unknown field "PermitWaitingTimeSeconds"`,
		`{"permitWaitingTimeSeconds": "soon"}`:                              "permitWaitingTimeSeconds",
		`{"permitWaitingTimeSeconds": 9223372036854775807}`:                 "permitWaitingTimeSeconds",
		`{"podGroupBackoffSeconds": 9, "podGroupMaxBackoffSeconds": 3}`:     "podGroupMaxBackoffSeconds",
		`{"podsReady": {"timeout": "soon"}}`:                                "podsReady.timeout",
		`{"podsReady": {"timeout": 30}}`:                                    "podsReady.timeout",
		`{"podsReady": {"recoveryTimeout": true}}`:                          "podsReady.recoveryTimeout",
		`{"podsReady": {"timestamp": "Never"}}`:                             "podsReady.timestamp",
		`{"usage": {"prices": {"cpu": "NaN"}}}`:                             "usage.prices[cpu]",
		`{"topologyLevels": ["rack", "rack"]}`:                              "topologyLevels[1]: Duplicate",
		`{"topologyLevels": ["a rack"]}`:                                    "topologyLevels[0]: Invalid",
		`{"topologyLevels": ["kubernetes.io/hostname", "rack"]}`:            "must be the last",
		`{"topologyLevels": ["a", "b", "c", "d", "e", "f", "g", "h", "i"]}`: "at most 8",
		`{"podGroupRejectPercentage": 101}`:                                 "podGroupRejectPercentage",
	} {
		if _, err := DecodeCoschedulingArgs(raw(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that names %s", text, err, want)
		}
	}
}
