package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// report is a command's answer. Its exported fields are its JSON form.
type report interface{ describe(*page) }

func (o *options) print(w io.Writer, r report) error {
	if o.json {
		return printJSON(w, r)
	}
	var p page
	r.describe(&p)
	_, err := p.text.WriteTo(w)
	return err
}

// printJSON also escapes the characters that JSON allows but a terminal obeys.
func printJSON(w io.Writer, r report) error {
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

// page is text for a terminal. All that is put on it is made printable.
type page struct{ text bytes.Buffer }

func (p *page) line(text string) { p.text.WriteString(printable(text) + "\n") }

func (p *page) linef(format string, args ...any) { p.line(fmt.Sprintf(format, args...)) }

func (p *page) table(rows [][]string) {
	columns := tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // A buffer doesn't fail.
	}
	_ = columns.Flush()
}

// printable writes as a Go escape each character that could move the cursor or hide text.
func printable(text string) string {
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

// groupName quotes a name if the text of dependencies would need it, so that it can be pasted there.
func groupName(group string) string {
	if quoted := strconv.Quote(group); quoted[1:len(quoted)-1] != group || strings.ContainsAny(group, " ,") {
		return quoted
	}
	return group
}

// number writes an offset or a count, which may be unknown.
func number(n int64) string {
	if n == unknown {
		return "-"
	}
	return strconv.FormatInt(n, 10)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// list joins the items, or the first few of them unless all is set.
func list[T any](items []T, text func(T) string, all bool) string {
	const few = 8
	var texts []string
	for i, item := range items {
		if i == few && !all {
			return fmt.Sprintf("%s and %d more (see --all)", strings.Join(texts, ", "), len(items)-few)
		}
		texts = append(texts, text(item))
	}
	return strings.Join(texts, ", ")
}
