// Package page writes tables and charts as one HTML file, which has no script and loads nothing.
package page

import (
	_ "embed"
	"html/template"
	"io"
	"time"
)

// Page is a report. All its strings are text.
type Page struct {
	Title    string
	Sections []Section
}

// Section has any of a table, whose first row is the header, a chart and a list of notes.
type Section struct {
	Heading string
	Table   [][]string
	Chart   Chart
	Notes   []string
}

//go:embed page.html
var source string

// WriteHTML writes the page.
func (p Page) WriteHTML(out io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{"draw": Chart.draw}).Parse(source)
	if err != nil {
		return err
	}
	return t.Execute(out, p)
}

// Duration spells out some seconds, as in 1m30s.
func Duration(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond).String()
}
