// Package wait waits until some dependencies have passed all that is in their topics, and shows
// the progress. It also counts what Kafka deleted before they were seen to pass it.
package wait

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

const progressEvery, lookEvery = 250 * time.Millisecond, time.Second

// Options say how to wait.
type Options struct {
	// Timeout is zero for no limit.
	Timeout time.Duration
	// Since, if set, makes the count of deletions begin then, and not with the wait.
	Since         *Baseline
	FailOnDeleted bool
	Progress      *os.File
}

// Report says how a wait ended.
type Report struct {
	ClusterID string        `json:"cluster_id"`
	CaughtUp  bool          `json:"caught_up"`
	Waited    time.Duration `json:"waited_ns"`
	// Error names the blocker.
	Error   string     `json:"error,omitempty"`
	Deleted []deletion `json:"deleted,omitempty"`
	// DeletedError says why there may be more than that.
	DeletedError string `json:"deleted_error,omitempty"`

	failOnDeleted bool
}

// Describe begins with the outcome.
func (r *Report) Describe(p *output.Page) {
	switch waited := r.Waited.Round(time.Millisecond); {
	case !r.CaughtUp:
		p.Line("Timed out: " + r.Error)
	case len(r.Deleted) == 0:
		p.Linef("Caught up after %s.", waited)
	case r.failOnDeleted:
		p.Line("Failed: nothing is left to wait for, but Kafka has deleted offsets first.")
	default:
		p.Linef("Caught up after %s, but only with what Kafka still has.", waited)
	}
	for _, d := range r.Deleted {
		d.describe(p)
	}
	if r.DeletedError != "" {
		p.Line("Whether offsets were deleted unread is unknown: " + r.DeletedError)
	}
}

// Run returns output.ErrNo with the report at the timeout, and for a deletion if the options say so.
func Run(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options) (*Report, error) {
	if err := o.Since.checkCluster(c.ClusterID()); err != nil {
		return nil, err
	}
	named, deletions := stages.Of(dependencies...), newAccount(o.Since)
	report, err := catchUp(ctx, c, dependencies, o, deletions)
	if err != nil {
		return nil, err
	}
	if report.CaughtUp {
		last := takeLook(ctx, c, named)
		if deletions.add(last); last.err != nil && o.FailOnDeleted {
			return nil, fmt.Errorf("cannot tell whether offsets were deleted unread: %w", last.err)
		} else if last.err != nil {
			report.DeletedError = last.err.Error()
		}
	}
	report.Deleted, report.failOnDeleted = deletions.of(named), o.FailOnDeleted
	if !report.CaughtUp || o.FailOnDeleted && len(report.Deleted) > 0 {
		return report, output.ErrNo
	}
	return report, nil
}

// catchUp leaves the answer to the tracker. The watch only shows progress, and tells a cluster that never answers.
func catchUp(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options, deletions *account) (*Report, error) {
	d := newDisplay(o.Progress)
	defer d.clear()
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(o.Timeout, math.MaxInt64))
	defer cancel()
	named := stages.Of(dependencies...)
	watch, err := c.Tracker.NewWatch(watermark.WatchConfig{Dependencies: stages.Direct(named...)}, nil)
	if err != nil {
		return nil, err
	}
	done, looks := make(chan error, 1), make(chan look)
	go func() { done <- c.Tracker.CatchUp(ctx, dependencies...) }()
	go keepLooking(ctx, c, named, looks)

	meter, answered, looked := newMeter(dependencies), false, false
	for tick := time.Tick(progressEvery); ; {
		select {
		case l := <-looks:
			deletions.add(l)
			looked = true
		case err := <-done:
			report := &Report{ClusterID: c.ClusterID(), CaughtUp: err == nil, Waited: time.Since(began)}
			if err == nil {
				return report, nil
			}
			// After a short timeout, Kafka may only have been slow.
			s := kafka.TakeSnapshot(watch)
			_, slow := s.Find(func(s watermark.Standing) bool { return s.State == watermark.StateAwaitingReading })
			if silence := s.Silence(); silence != nil && !answered && !slow {
				return nil, silence
			}
			// The error's two ends are for Go programs.
			report.Error = output.Short(strings.TrimSuffix(strings.TrimPrefix(err.Error(), watermark.ErrHeld.Error()+": "), ": "+context.DeadlineExceeded.Error()))
			return report, nil
		case <-tick:
			s := kafka.TakeSnapshot(watch)
			if answered = answered || s.Silence() == nil; !answered && time.Since(began) > c.Patience() {
				return nil, s.Silence()
			}
			// Until the first look, a partition that retention has emptied seems to have records.
			if answered && (looked || time.Since(began) > lookEvery) {
				d.show(meter.measure(s, deletions))
			}
		}
	}
}

func keepLooking(ctx context.Context, c *kafka.Connection, named []watermark.Stage, looks chan<- look) {
	for ctx.Err() == nil {
		select {
		case looks <- takeLook(ctx, c, named):
			time.Sleep(lookEvery)
		case <-ctx.Done():
		}
	}
}
