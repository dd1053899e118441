package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/simulate/tasks"
	"github.com/muster-scheduler/muster/pkg/internal/simulate/trace"
)

// printer writes a command's result.
type printer struct {
	format   string
	out, err io.Writer
	// width is that of the terminal, and 0 if the output is not one.
	width int
	// warnings follow the result, on standard error.
	warnings []string
}

func (p *printer) warn(text string) {
	if !slices.Contains(p.warnings, text) {
		p.warnings = append(p.warnings, text)
	}
}

func (p *printer) printWarnings() {
	for _, text := range p.warnings {
		fmt.Fprintln(p.err, "Warning:", plain(text))
	}
	p.warnings = nil
}

func (p *printer) attach(out, err io.Writer) {
	p.out, p.err = out, err
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		width, _, _ := term.GetSize(int(file.Fd()))
		p.width = max(width, 60)
	}
}

// ANSI colours.
const (
	red    = 31
	green  = 32
	yellow = 33
)

func (p *printer) paint(colour int, text string) string {
	if p.width == 0 || os.Getenv("NO_COLOR") != "" || text == "" {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, text)
}

// plain spells out what a terminal would act on, so that users' text stays text.
func plain(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// result is anything that a command prints.
type result interface {
	[]queueEntry | explanation | []limitRow | []quotaRow | usageReport | []bar | []finding | recordChange | []consumer | []nodeUse | *trace.Report | *tasks.Report
}

// structured prints the value if JSON or YAML is asked for, and reports whether it was.
func structured[T result](p *printer, value T) (bool, error) {
	var data []byte
	var err error
	switch p.format {
	case "json":
		data, err = json.MarshalIndent(value, "", "  ")
		data = append(data, '\n')
	case "yaml":
		data, err = yaml.Marshal(value)
	default:
		return false, nil
	}
	if err == nil {
		_, err = p.out.Write(data)
	}
	return true, err
}

// table prints rows under a header, without the hidden columns. With no rows it prints the note instead.
func (p *printer) table(header []string, rows [][]string, hidden map[string]bool, ifEmpty string) error {
	if len(rows) == 0 {
		_, err := fmt.Fprintln(p.err, ifEmpty)
		return err
	}
	w := tabwriter.NewWriter(p.out, 0, 0, 3, ' ', 0)
	for _, row := range slices.Insert(rows, 0, header) {
		var cells []string
		for i, cell := range row {
			if !hidden[header[i]] {
				cells = append(cells, cmp.Or(plain(cell), "-"))
			}
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

func span(d time.Duration) string { return duration.HumanDuration(max(0, d)) }

// list names the first few of many.
func list(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// scope says where a command looked.
func (e *env) scope() string {
	if e.namespace == "" {
		return "in any namespace"
	}
	return "in namespace " + e.namespace
}

// shown is how many names a list shows.
func (e *env) shown() int {
	if e.format == "wide" {
		return math.MaxInt
	}
	return 5
}
