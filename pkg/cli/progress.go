package cli

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// progress shows a percentage in place, and only on a terminal.
type progress struct {
	out     io.Writer
	percent int
}

func newProgress(out io.Writer) *progress {
	if file, ok := out.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		out = io.Discard
	}
	return &progress{out: out, percent: -1}
}

func (p *progress) show(share float64) {
	if percent := int(100 * share); percent != p.percent {
		p.percent = percent
		fmt.Fprintf(p.out, "\rSimulating: %d%%", percent)
	}
}

func (p *progress) clear() { fmt.Fprint(p.out, "\r\x1b[K") }
