package main

import (
	"errors"
	"fmt"
	"slices"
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
		if lost := o.lost(form); lost > 0 {
			errs = append(errs, fmt.Errorf("the %s never released %d payments", form, lost))
		}
		errs = append(errs, o.scenario.judge(form, tally))
	}
	return errors.Join(errs...)
}

// judge returns an error unless a detector's early payments are what the scenario should give.
func (s scenario) judge(f form, t tally) error {
	switch {
	case s.control && t.early == 0:
		return fmt.Errorf("the control was not caught behind the %s", f)
	case s.late && t.early < backlog:
		return fmt.Errorf("the dependency read some of the backlog behind the %s, so it did not start at the newest offset", f)
	case s.late && t.earlyUnproven < t.early:
		return fmt.Errorf("the %s released %d payments that the dependency never read, with no mark", f, t.early-t.earlyUnproven)
	case s.late && t.unproven == t.released:
		return fmt.Errorf("the %s never stopped marking", f)
	case !s.control && !s.late && t.early > 0:
		return fmt.Errorf("the %s released %d payments early", f, t.early)
	default:
		return nil
	}
}

func (o outcome) lost(f form) int { return o.scenario.payments() - o.tallies[f].released }

// delay gives the median and the 99th percentile over both forms, in milliseconds.
func (o outcome) delay() string {
	delays := slices.Concat(o.tallies[asMiddleware].delays, o.tallies[asSubscriber].delays)
	if len(delays) == 0 {
		return ""
	}
	slices.Sort(delays)
	percentile := func(p int) float64 { return delays[len(delays)*p/100].Seconds() * 1000 }
	return fmt.Sprintf("%.1f, %.1f", percentile(50), percentile(99))
}

func (o outcome) verdict() string {
	switch {
	case o.failure() != nil:
		return "FAILED"
	case o.scenario.control:
		return "ok, caught"
	case o.scenario.late:
		return "ok, marked"
	default:
		return "ok, safe"
	}
}

func table(outcomes []outcome) string {
	var rows strings.Builder
	rows.WriteString("scenario\treleased\tunder backlog\tearly\tunproven\tlost\tdelay p50, p99 (ms)\tverdict\n")
	for _, o := range outcomes {
		m, s := o.tallies[asMiddleware], o.tallies[asSubscriber]
		fmt.Fprintf(&rows, "%s\t%d/%d\t%d/%d\t%d/%d\t%d/%d\t%d/%d\t%s\t%s\n", o.scenario.name, m.released, s.released,
			m.underBacklog, s.underBacklog, m.early, s.early, m.unproven, s.unproven, o.lost(asMiddleware), o.lost(asSubscriber), o.delay(), o.verdict())
	}

	var out strings.Builder
	out.WriteString("Payments through the middleware/the subscriber:\n\n")
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = columns.Write([]byte(rows.String())) // A strings.Builder never fails.
	_ = columns.Flush()
	return out.String()
}
