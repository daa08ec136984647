// Package output writes a report as text that is safe for a terminal, or as JSON.
package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrNo is a command's answer, which it has printed, and not a failure to give one.
var ErrNo = errors.New("the answer is no")

// ScreenRows is how many rows a report may have before it is shortened.
const ScreenRows = 16

// Report is a command's answer. Its exported fields are its JSON form.
type Report interface {
	// WriteText puts the text form on a page.
	WriteText(*Page)
}

// Print writes a report as text or as JSON.
func Print(w io.Writer, r Report, asJSON bool) error {
	if asJSON {
		return printJSON(w, r)
	}
	var p Page
	r.WriteText(&p)
	_, err := p.text.WriteTo(w)
	return err
}

// printJSON writes a report as JSON. It also escapes the characters that JSON allows but a terminal obeys.
func printJSON(w io.Writer, r Report) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	var text bytes.Buffer
	for _, c := range string(encoded) + "\n" {
		if c == '\n' || strconv.IsPrint(c) {
			text.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	_, err = text.WriteTo(w)
	return err
}

// Page is text for a terminal. All that is put on it is made printable.
type Page struct{ text bytes.Buffer }

// Line adds a line.
func (p *Page) Line(text string) { p.text.WriteString(Printable(text) + "\n") }

// Linef adds a formatted line.
func (p *Page) Linef(format string, args ...any) { p.Line(fmt.Sprintf(format, args...)) }

// Table adds rows in columns.
func (p *Page) Table(rows [][]string) {
	columns := tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Printable(cell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // A buffer doesn't fail.
	}
	_ = columns.Flush()
}

// Printable writes as a Go escape each character that could move the cursor or hide text.
func Printable(text string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r != utf8.RuneError && strconv.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}
