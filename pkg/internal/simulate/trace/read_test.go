package trace

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const clean = "job_id,submission_time,duration,num_gpu\nbé,10,2.5,8\na,0,30,1\n"

func read(t *testing.T, text string) ([]Job, error) {
	path := filepath.Join(t.TempDir(), "team.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read([]string{path})
}

func TestTraceAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	want := []Job{{ID: "bé", Team: "team", Submitted: 10, Duration: 2.5, GPUs: 8}, {ID: "a", Team: "team", Duration: 30, GPUs: 1}}
	for name, text := range map[string]string{
		"clean":                    clean,
		"a mark and CRLF":          "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"Excel's Unicode text":     utf16,
		"a total":                  clean + "Total,10,32.5,9\n",
		"a decimal comma":          strings.NewReplacer(",", ";", ".", ",").Replace(clean),
		"a title and empty rows":   "Jobs of \"March\",,,\n\n" + strings.ReplaceAll(clean, "8\n", "8\n,,,\n\n"),
		"other and moved columns":  "Num GPU, user, Duration, JOB_ID, submission-time,\n8.0, x, 2.5, \"bé\", 1e1,\n1, y, 30, a, 0,",
		"optional columns, unused": "job_id,submission_time,duration,num_gpu,priority,time_limit\nbé,10,2.5,8,,\na,0,30,1\n",
	} {
		got, err := read(t, text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestBadRowStopsWithItsFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "team.csv:1: the trace is empty",
		"job_id,duration,num_gpu\na,1,1\n":      "team.csv:1: no column is named submission_time",
		"title\n" + strings.Fields(clean)[0]:    "team.csv:2: the trace is empty",
		"duration," + clean:                     "team.csv:1: two columns are named duration",
		clean + "\nc,0,-1,1\n":                  `team.csv:5: duration is "-1"`,
		clean + "c,NaN,1,1\n":                   `team.csv:4: submission_time is "NaN"`,
		clean + "c,0,1,1.5\n":                   `team.csv:4: num_gpu is "1.5", and must be a whole number`,
		clean + "c,0,1\n":                       `team.csv:4: num_gpu is ""`,
		clean + "c,0,1,200,1\n":                 "team.csv:4: the row has 5 cells",
		clean + "c,0,\"1,200\",1\n":             `team.csv:4: duration is "1,200", and could be a fraction or thousands`,
		clean + "\"c\nd\",0,1,1\n\"e,0,1,1\n\n": "team.csv:6: extraneous or missing",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzTrace(f *testing.F) {
	f.Add(clean)
	f.Fuzz(func(t *testing.T, text string) {
		jobs, line, err := parse([]byte(text), "team")
		if err != nil && line < 1 || err == nil && len(jobs) == 0 {
			t.Errorf("got %d jobs, or on line %d: %v", len(jobs), line, err)
		}
		for _, job := range jobs {
			if !(job.Submitted >= 0 && job.Duration >= 0) || job.GPUs < 0 {
				t.Errorf("got %+v", job)
			}
		}
	})
}
