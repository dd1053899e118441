package annotation

import (
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func FuzzCount(f *testing.F) {
	for _, seed := range []string{"5", " 5\r\n", "0", "-1", "x", "", "1.0", "1e3", "0x10", "010", "2147483648", "５"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := Count(map[string]string{"key": text}, "key")
		want, valid := new(big.Int).SetString(strings.TrimSpace(text), 10)
		valid = valid && want.Sign() >= 0 && want.BitLen() < 32
		if valid != got.Set || valid && int64(got.V) != want.Int64() || valid != (err == nil) {
			t.Errorf("got %+v, %v", got, err)
		}
		if err != nil && (!strings.Contains(err.Error(), "key") || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
			t.Errorf("the error is %q", err)
		}
	})
}

func TestUnknownKeysGetTheNearestKnownOne(t *testing.T) {
	got := Unknown(&metav1.ObjectMeta{
		Annotations: map[string]string{"muster.dev/max-parralle-task": "1", "muster.dev/exempt": "true", "other.dev/x": ""},
		Labels:      map[string]string{"muster.dev/max-concurrent-runs": "1"},
	}, OnPod)
	want := []string{
		"unknown annotation muster.dev/max-parralle-task; did you mean muster.dev/max-parallel-tasks?",
		"label muster.dev/max-concurrent-runs has no effect; it must be an annotation",
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMisplacedKeysAreToldWhereToGo(t *testing.T) {
	object := &metav1.ObjectMeta{Annotations: map[string]string{"muster.dev/backoff-base": "1s", "muster.dev/gang": "true", "muster.dev/max-parallel-tasks": "1"}}
	for on, want := range map[Place][]string{
		OnPod:      {"backoff-base has no effect here; put it on the PodGroup"},
		OnWorkload: {"gang has no effect here; put it on the pod template", "max-parallel-tasks has no effect here; put it on the pod template"},
		OnRun:      {"backoff-base has no effect here", "gang has no effect here"},
	} {
		if got := Unknown(object, on); !slices.EqualFunc(got, want, strings.Contains) {
			t.Errorf("on %d: got %q, want %q", on, got, want)
		}
	}
}

func TestThousandsOfUnknownKeysAreSummedUp(t *testing.T) {
	object := &metav1.ObjectMeta{Annotations: map[string]string{}, Labels: map[string]string{"muster.dev/x": ""}}
	for i := range 5000 {
		object.Annotations["muster.dev/key"+strconv.Itoa(i)] = ""
	}
	if got := Unknown(object, OnPod); len(got) != 5 || got[4] != "4997 more keys have no effect" {
		t.Errorf("got %q", got)
	}
}

// FuzzOtherValues checks that a value is either usable, or an error that is one line and names its key.
func FuzzOtherValues(f *testing.F) {
	for _, seed := range []string{" True\n", "falſe", "5m", "-0s", "876001h", "1e3s", "deploy-prod", "a\x1b[2J", "\xff", "\u00a0", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entries, trimmed := map[string]string{"key": text}, strings.TrimSpace(text)
		flag, flagErr := Flag(entries, "key")
		if flag.Set && !strings.EqualFold(trimmed, strconv.FormatBool(flag.V)) {
			t.Errorf("the flag is %+v", flag)
		}
		name, nameErr := Name(entries, "key")
		if name.Set && (name.V != trimmed || name.V == "" || len(name.V) > 253 || !printable(name.V)) {
			t.Errorf("the name is %+v", name)
		}
		duration, durationErr := Duration(entries, "key")
		if now := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC); duration.Set && (now.Add(duration.V).Before(now) || 2*duration.V < 0) {
			t.Errorf("the duration is %+v", duration)
		}
		for i, err := range []error{flagErr, nameErr, durationErr} {
			if set := []bool{flag.Set, name.Set, duration.Set}[i]; set != (err == nil) || err != nil && (!strings.Contains(err.Error(), "key") || !printable(err.Error())) {
				t.Errorf("value %d is set: %t, with the error %q", i, set, err)
			}
		}
	})
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}
