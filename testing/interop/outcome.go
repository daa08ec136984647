package main

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
)

var forms = []form{asMiddleware, asSubscriber}

// outcome is what a trial found.
type outcome struct {
	scenario scenario
	tallies  map[form]tally
	took     time.Duration
	err      error // the trial could not be finished
}

// failure returns why the outcome is wrong, or nil if it is right.
func (o outcome) failure() error {
	errs := []error{o.err}
	for _, form := range forms {
		tally := o.tallies[form]
		if tally.released < payments {
			errs = append(errs, fmt.Errorf("the %s never released %d payments", form, payments-tally.released))
		}
		if !o.scenario.control && tally.early > 0 {
			errs = append(errs, fmt.Errorf("the %s released %d payments early", form, tally.early))
		}
		if o.scenario.control && tally.early == 0 {
			errs = append(errs, fmt.Errorf("the control was not caught behind the %s", form))
		}
	}
	return errors.Join(errs...)
}

func (o outcome) verdict() string {
	switch {
	case o.failure() != nil:
		return "FAILED"
	case o.scenario.control:
		return "ok, caught"
	default:
		return "ok, safe"
	}
}

func table(outcomes []outcome) string {
	var rows strings.Builder
	rows.WriteString("scenario\treleased\tunder backlog\tearly\tlost\tverdict\n")
	for _, o := range outcomes {
		m, s := o.tallies[asMiddleware], o.tallies[asSubscriber]
		fmt.Fprintf(&rows, "%s\t%d/%d\t%d/%d\t%d/%d\t%d/%d\t%s\n", o.scenario.name, m.released, s.released,
			m.underBacklog, s.underBacklog, m.early, s.early, payments-m.released, payments-s.released, o.verdict())
	}

	var out strings.Builder
	fmt.Fprintf(&out, "Of %d payments, through the middleware/the subscriber:\n\n", payments)
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = columns.Write([]byte(rows.String())) // A strings.Builder never fails.
	_ = columns.Flush()
	return out.String()
}
