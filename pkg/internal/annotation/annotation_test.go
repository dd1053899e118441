package annotation

import (
	"math/big"
	"strings"
	"testing"
	"unicode"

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
	})
	want := []string{
		"unknown annotation muster.dev/max-parralle-task; did you mean muster.dev/max-parallel-tasks?",
		"label muster.dev/max-concurrent-runs has no effect; it must be an annotation",
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
