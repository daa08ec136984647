package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

// report prints tables as they come, and keeps each measure that has a target for the end.
type report struct {
	out    io.Writer
	judge  bool // A quick run is too short to meet or miss anything.
	checks [][]string
	missed int
}

func (r *report) table(title string, rows [][]string) {
	_, _ = fmt.Fprintf(r.out, "\n%s\n", title)
	w := tabwriter.NewWriter(r.out, 0, 0, 1, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintf(w, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	_ = w.Flush()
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
func (r *report) conclude(name string) {
	if len(r.checks) > 0 {
		r.table("Targets: "+name, append([][]string{{"case", "measure", "value", "target", ""}}, r.checks...))
	}
	r.checks = nil
}

// figure keeps two or three significant digits.
func figure(v float64) string {
	decimals := 0
	switch size := math.Abs(v); {
	case size < 2:
		decimals = 2
	case size < 100:
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
