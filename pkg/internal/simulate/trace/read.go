// Package trace reads traces of GPU jobs, plays them on the simulator, and sums up the waits.
package trace

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Job is a row of a trace. Times are in the trace's seconds.
type Job struct {
	ID, Team            string
	Submitted, Duration float64
	GPUs                int
	Priority            int32
	// TimeLimit is 0 for none.
	TimeLimit float64
}

// The columns.
const (
	columnID        = "job_id"
	columnSubmitted = "submission_time"
	columnDuration  = "duration"
	columnGPUs      = "num_gpu"
	columnPriority  = "priority"
	columnTimeLimit = "time_limit"
)

var required = []string{columnID, columnSubmitted, columnDuration, columnGPUs}

// maxSeconds is 95 years: room for Unix times, and a third of what a time.Duration holds.
const maxSeconds = 3e9

// Read reads each file as a team, which is named after it.
func Read(paths []string) (jobs []Job, err error) {
	stem := func(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
	for _, path := range paths {
		team := stem(path)
		if slices.ContainsFunc(paths, func(other string) bool { return other != path && stem(other) == team }) {
			team = path
		}
		data, err := os.ReadFile(path)
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		}
		if err != nil {
			return nil, err
		}
		own, line, err := parse(data, team)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
		jobs = append(jobs, own...)
	}
	return jobs, nil
}

// layout is how a file is written.
type layout struct {
	separator rune
	names     []string
	// line is the header's, and body what follows it.
	line int
	body []byte
}

func (l layout) missing() []string {
	return slices.DeleteFunc(slices.Clone(required), func(name string) bool { return slices.Contains(l.names, name) })
}

func newReader(data []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(data))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// findHeader takes the line and the separator that give the most columns, since a title may come first.
func findHeader(data []byte) layout {
	const titleLines = 50
	best, normal := layout{line: 1}, strings.NewReplacer(" ", "_", "-", "_", "timelimit", columnTimeLimit)
	for line := 1; line <= titleLines && len(data) > 0 && len(best.missing()) > 0; line++ {
		var text []byte
		text, data, _ = bytes.Cut(data, []byte("\n"))
		for _, separator := range ",;\t|" {
			names, _ := newReader(text, separator).Read() // a title need not be CSV
			for i, name := range names {
				names[i] = normal.Replace(strings.ToLower(strings.TrimSpace(name)))
			}
			if l := (layout{separator, names, line, data}); len(l.missing()) < len(best.missing()) {
				best = l
			}
		}
	}
	return best
}

func (l layout) check() error {
	if missing := l.missing(); len(missing) > 0 {
		return fmt.Errorf("no column is named %s; a trace needs %s", strings.Join(missing, " or "), strings.Join(required, ", "))
	}
	for _, name := range append([]string{columnPriority, columnTimeLimit}, required...) {
		if first := slices.Index(l.names, name); slices.Contains(l.names[first+1:], name) {
			return fmt.Errorf("two columns are named %s", name)
		}
	}
	return nil
}

// parse returns the line of its error.
func parse(data []byte, team string) (jobs []Job, line int, err error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, 1, errors.New("the trace is empty")
	}
	// encoding/csv does not end a line at a lone carriage return, which Excel's "CSV (Macintosh)" writes.
	l := findHeader([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))))
	if err := l.check(); err != nil {
		return nil, l.line, err
	}
	reader := newReader(l.body, l.separator)
	for cells, err := reader.Read(); !errors.Is(err, io.EOF); cells, err = reader.Read() {
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, l.line + malformed.StartLine, malformed.Err
		}
		if blank(cells) {
			continue
		}
		job, err := (&row{layout: l, cells: cells}).job(team)
		if line, _ := reader.FieldPos(0); err != nil {
			return nil, l.line + line, err
		}
		jobs = append(jobs, job)
	}
	if n := len(jobs); n > 0 && sumRow.MatchString(jobs[n-1].ID) {
		jobs = jobs[:n-1]
	}
	if len(jobs) == 0 {
		return nil, l.line, errors.New("the trace is empty: no job follows its header")
	}
	return jobs, 0, nil
}

// sumRow is what a spreadsheet calls a last row that adds up the others.
var sumRow = regexp.MustCompile(`(?i)^((grand )?totals?|sum):?$`)

func blank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

// row keeps the first error of its cells.
type row struct {
	layout
	cells []string
	err   error
}

func (r *row) job(team string) (Job, error) {
	if len(r.cells) > len(r.names) && !blank(r.cells[len(r.names):]) {
		return Job{}, fmt.Errorf("the row has %d cells and the header %d; quote a cell that has a %q", len(r.cells), len(r.names), r.separator)
	}
	job := Job{ID: r.text(columnID), Team: team}
	if job.ID == "" {
		r.refuse(columnID, "must not be empty")
	}
	job.Submitted, job.Duration = r.number(columnSubmitted, 0, maxSeconds), r.number(columnDuration, 0, maxSeconds)
	job.GPUs = int(r.whole(columnGPUs, 0))
	if r.text(columnPriority) != "" {
		job.Priority = r.whole(columnPriority, math.MinInt32)
	}
	if r.text(columnTimeLimit) != "" {
		job.TimeLimit = r.number(columnTimeLimit, 1, maxSeconds)
	}
	return job, r.err
}

func (r *row) text(column string) string {
	if i := slices.Index(r.names, column); i >= 0 && i < len(r.cells) {
		return strings.TrimSpace(r.cells[i])
	}
	return ""
}

func (r *row) refuse(column, rule string) {
	if r.err == nil {
		r.err = fmt.Errorf("%s is %.40q, and %s", column, r.text(column), rule)
	}
}

// grouped matches what is a thousand times more in one country than in another.
var grouped = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)

func (r *row) number(column string, least, most float64) float64 {
	text := r.text(column)
	// Spreadsheets separate cells by semicolons where the comma is the decimal mark.
	if grouped.MatchString(text) && (r.separator == ';' || strings.Contains(text, ",")) {
		r.refuse(column, "could be a fraction or thousands; save the numbers without thousands separators")
	} else if r.separator == ';' {
		text = strings.Replace(text, ",", ".", 1)
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !(value >= least && value <= most) {
		r.refuse(column, fmt.Sprintf("must be a plain number from %.0f to %.0f", least, most))
	}
	return value
}

func (r *row) whole(column string, least float64) int32 {
	value := r.number(column, least, math.MaxInt32)
	if value != math.Trunc(value) {
		r.refuse(column, "must be a whole number")
	}
	return int32(value)
}
