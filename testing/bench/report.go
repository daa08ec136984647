package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// report prints Markdown tables as they come, and keeps each measure that has a target for the end.
type report struct {
	out    io.Writer
	judge  bool // A quick run is too short to meet or miss anything.
	checks [][]string
	missed int
}

func (r *report) heading(text string) { _, _ = fmt.Fprintf(r.out, "\n## %s\n", text) }

// table takes the columns' names as its first row.
func (r *report) table(title string, rows [][]string) {
	rule := slices.Repeat([]string{"---"}, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			rule[i] = strings.Repeat("-", max(len(rule[i]), utf8.RuneCountInString(cell)))
		}
	}
	_, _ = fmt.Fprintf(r.out, "\n%s\n\n", title)
	for _, row := range slices.Concat(rows[:1], [][]string{rule}, rows[1:]) {
		for i, cell := range row {
			_, _ = fmt.Fprintf(r.out, "| %-*s ", len(rule[i]), cell)
		}
		_, _ = fmt.Fprintln(r.out, "|")
	}
}

// note keeps a measure that has no target.
func (r *report) note(what, measure string, value float64) {
	r.checks = append(r.checks, []string{what, measure, figure(value), "none", ""})
}

func (r *report) atMost(what, measure string, value, limit float64) {
	r.check(what, measure, value, "≤ "+figure(limit), value <= limit)
}

func (r *report) atLeast(what, measure string, value, limit float64) {
	r.check(what, measure, value, "≥ "+figure(limit), value >= limit)
}

func (r *report) check(what, measure string, value float64, target string, met bool) {
	verdict := "met"
	switch {
	case !r.judge:
		verdict = ""
	case !met:
		verdict = "MISSED"
		r.missed++
	}
	r.checks = append(r.checks, []string{what, measure, figure(value), target, verdict})
}

// conclude prints the measures since it was last called.
func (r *report) conclude(name string, took time.Duration) {
	if len(r.checks) > 0 {
		r.table("Targets: "+name, append([][]string{{"case", "measure", "value", "target", ""}}, r.checks...))
	}
	r.checks = nil
	_, _ = fmt.Fprintf(r.out, "\nThe case took %.0f s.\n", took.Seconds())
}

// figure keeps two or three significant digits. NaN stands for what could not be measured.
func figure(v float64) string {
	decimals := 0
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return "unknown"
	case size < 2:
		decimals = 2
	case size < 100:
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
