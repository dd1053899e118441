package cli

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"

	"github.com/muster-scheduler/muster/pkg/internal/page"
)

// report is the result of a simulation.
type report interface {
	result
	Page() page.Page
	Rows(text func(string) string) [][]string
}

func printReport[T report](p *printer, r T, assumptions []string) error {
	if done, err := structured(p, r); done {
		return err
	}
	switch p.format {
	case "csv":
		// The rows have no place for them.
		printNotes(p.err, "Assumptions", assumptions)
		return csv.NewWriter(p.out).WriteAll(r.Rows(inert))
	case "html":
		return r.Page().WriteHTML(p.out)
	}
	return p.printPage(r.Page())
}

// printPage leaves out the charts.
func (p *printer) printPage(content page.Page) error {
	gap := ""
	for _, section := range content.Sections {
		if len(section.Table)+len(section.Notes) == 0 {
			continue
		}
		fmt.Fprint(p.out, gap)
		printNotes(p.out, section.Heading, section.Notes)
		if gap = "\n"; len(section.Table) == 0 {
			continue
		}
		var header []string
		for _, name := range section.Table[0] {
			header = append(header, strings.ToUpper(name))
		}
		if err := p.table(header, section.Table[1:], nil, ""); err != nil {
			return err
		}
	}
	return nil
}

func printNotes(out io.Writer, heading string, notes []string) {
	fmt.Fprintf(out, "%s:\n", plain(heading))
	for _, note := range notes {
		fmt.Fprintln(out, " ", plain(note))
	}
}
