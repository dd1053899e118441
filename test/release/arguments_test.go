package release

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/apis/config"
)

// argument is the path of one in the chart's values.
type argument []string

func argumentsOf(t reflect.Type, path ...string) []argument {
	switch t.Kind() {
	case reflect.Struct:
		var all []argument
		for f := range t.Fields() {
			if !f.Anonymous {
				all = append(all, argumentsOf(f.Type, append(slices.Clone(path), f.Tag.Get("json"))...)...)
			}
		}
		return all
	case reflect.Map:
		return []argument{append(path, "cpu")}
	default:
		return []argument{path}
	}
}

// setTo is the JSON of an object in which each of the arguments has the value.
func setTo(value string, arguments ...argument) string {
	below := map[string][]argument{}
	for _, a := range arguments {
		if len(a) == 0 {
			return value
		}
		below[a[0]] = append(below[a[0]], a[1:])
	}
	var members []string
	for key, rest := range below {
		members = append(members, fmt.Sprintf("%q: %s", key, setTo(value, rest...)))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// decode is the scheduler's verdict on the arguments under a key of the values.
func decode(key string, args runtime.Object) (err error) {
	switch key {
	case "coscheduling":
		_, err = config.DecodeCoschedulingArgs(args)
	case "concurrencyLimit":
		_, err = config.DecodeConcurrencyLimitArgs(args)
	default:
		_, err = config.DecodePackingArgs(args)
	}
	return err
}

// Helm lists all that the schema refuses, so one run can try a value on every argument.
func TestChartAndSchedulerAgreeOnEveryArgument(t *testing.T) {
	t.Parallel()
	arguments := slices.Concat(
		argumentsOf(reflect.TypeFor[config.CoschedulingArgs](), "coscheduling"),
		argumentsOf(reflect.TypeFor[config.ConcurrencyLimitArgs](), "concurrencyLimit"),
		argumentsOf(reflect.TypeFor[config.PackingArgs](), "packing"),
	)
	for _, value := range strings.Fields(`null true false -1 0 100 101 1.5 2147483648 3153600000 3153600001 1000000000001 "" "0" "off" "true" "2.5" "1e3" "1e13"
		"NaN" "1h30m" "0s" "-1s" "1d" "876000h" "876001h" "9999999999h" "Creation" [] ["a.io/b"] ["a/b/c"] [null] {}`) {
		var good, bad []argument
		for _, a := range arguments {
			if decode(a[0], &runtime.Unknown{Raw: []byte(setTo(value, a[1:]))}) == nil {
				good = append(good, a)
			} else {
				bad = append(bad, a)
			}
		}
		r := mustRender(t, setTo(value, good...))
		for key, plugin := range map[string]string{"coscheduling": config.CoschedulingName, "concurrencyLimit": config.ConcurrencyLimitName, "packing": config.PackingName} {
			if err := decode(key, r.args(plugin)); err != nil {
				t.Errorf("with %s, the chart writes what stops the scheduler: %v", value, err)
			}
		}
		_, refusal := render(t, chart, setTo(value, bad...))
		for _, a := range bad {
			if strings.Contains(fmt.Sprint(refusal), "'/"+strings.Join(a, "/")) {
				continue
			}
			// The templates check the rest, and stop at the first.
			if _, err := render(t, chart, setTo(value, a)); err == nil || !strings.Contains(err.Error(), a[len(a)-1]) {
				t.Errorf("%s stops the scheduler, and Helm gave %v", setTo(value, a), err)
			}
		}
	}
}
