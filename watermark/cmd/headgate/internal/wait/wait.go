// Package wait waits until some dependencies have passed all that is in their topics, and shows
// the progress. It also counts what Kafka deleted before they were seen to pass it, and what they skipped.
package wait

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

const (
	// progressEvery is the time between two updates of the display.
	progressEvery = 250 * time.Millisecond
	// lookEvery is the time between two looks for deletions.
	lookEvery = time.Second
)

// Options say how to wait.
type Options struct {
	// Timeout is zero for no limit.
	Timeout time.Duration
	// Since, if set, makes the count of deletions begin then, and not with the wait.
	Since *Baseline
	// FailOnDeleted fails the wait for offsets that a group never read, whether Kafka deleted them or it skipped them.
	FailOnDeleted bool
	Progress      io.Writer
}

// Run waits. It returns output.ErrNo with the report at the timeout, and for what a group never read if the options say so.
func Run(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options) (output.Report, error) {
	if err := o.Since.checkCluster(c.ClusterID()); err != nil {
		return nil, err
	}
	named := stages.Of(dependencies...)
	t := newTally(o.Since, named)
	r, err := catchUp(ctx, c, dependencies, o, t)
	if err != nil {
		return nil, err
	}
	if r.CaughtUp {
		last := takeLook(ctx, c, named)
		t.add(last)
		if last.err != nil && o.FailOnDeleted {
			return nil, fmt.Errorf("cannot tell whether offsets were deleted unread: %w", last.err)
		}
		if last.err != nil {
			r.DeletedError = last.err.Error()
		}
	}
	r.addTally(t, named)
	r.failOnUnread = o.FailOnDeleted
	if r.failed() {
		return r, output.ErrNo
	}
	return r, nil
}

// catchUp waits, and adds each look to the tally. It leaves the answer
// to the tracker. The watch only shows progress, and tells a cluster that never answers.
func catchUp(ctx context.Context, c *kafka.Connection, dependencies []watermark.Dependency, o Options, t tally) (*report, error) {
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
	done := make(chan error, 1)
	looks := make(chan look)
	go func() { done <- c.Tracker.CatchUp(ctx, dependencies...) }()
	go keepLooking(ctx, c, named, looks)

	meter := newMeter(dependencies)
	answered := false // Kafka has answered for some dependency.
	looked := false
	tick := time.Tick(progressEvery)
	for {
		select {
		case l := <-looks:
			t.add(l)
			looked = true
		case err := <-done:
			r := &report{ClusterID: c.ClusterID(), CaughtUp: err == nil, Waited: time.Since(began)}
			if err == nil {
				return r, nil
			}
			// After a short timeout, Kafka may only have been slow.
			s := kafka.TakeSnapshot(watch)
			_, slow := s.Find(func(s watermark.Standing) bool { return s.State == watermark.StateAwaitingReading })
			if silence := s.Silence(); silence != nil && !answered && !slow {
				return nil, silence
			}
			r.Error = blocker(err)
			return r, nil
		case <-tick:
			s := kafka.TakeSnapshot(watch)
			answered = answered || s.Silence() == nil
			if !answered && time.Since(began) > c.StepTimeout() {
				return nil, s.Silence()
			}
			// Until the first look, a partition that retention has emptied seems to have records.
			if answered && (looked || time.Since(began) > lookEvery) {
				d.show(meter.measure(s, t))
			}
		}
	}
}

// blocker returns the part of CatchUp's error that is for an operator. Its two ends are for Go programs.
func blocker(err error) string {
	text := strings.TrimPrefix(err.Error(), watermark.ErrHeld.Error()+": ")
	text = strings.TrimSuffix(text, ": "+context.DeadlineExceeded.Error())
	return output.Short(text)
}
