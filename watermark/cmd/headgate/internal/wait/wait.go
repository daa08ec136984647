// Package wait waits until some dependencies have passed all that is in their topics, and shows the progress.
package wait

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/stages"
)

const progressEvery = 250 * time.Millisecond

// Report says how a wait ended.
type Report struct {
	ClusterID string        `json:"cluster_id"`
	CaughtUp  bool          `json:"caught_up"`
	Waited    time.Duration `json:"waited_ns"`
	// Error names the blocker.
	Error string `json:"error,omitempty"`
}

func (r *Report) Describe(p *output.Page) {
	if r.CaughtUp {
		p.Linef("Caught up after %s.", r.Waited.Round(time.Millisecond))
	} else {
		p.Line("Timed out: " + r.Error)
	}
}

// Run leaves the answer to CatchUp. The watch only shows progress, and tells a cluster that never answers.
func Run(c *kafka.Connection, dependencies []watermark.Dependency, timeout time.Duration, progress *os.File) (*Report, error) {
	d := newDisplay(progress)
	defer d.clear()
	began, ctx := time.Now(), context.Background()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	named := stages.Of(dependencies...)
	watch, err := c.Tracker.NewWatch(watermark.WatchConfig{Dependencies: stages.Direct(named...)}, nil)
	if err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- c.Tracker.CatchUp(ctx, dependencies...) }()

	meter, answered := newMeter(dependencies), false
	for {
		select {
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
			report.Error = strings.TrimSuffix(strings.TrimPrefix(err.Error(), watermark.ErrHeld.Error()+": "), ": "+context.DeadlineExceeded.Error())
			return report, output.ErrNo
		case <-time.After(progressEvery):
			s := kafka.TakeSnapshot(watch)
			if answered = answered || s.Silence() == nil; answered {
				d.show(meter.measure(s))
			} else if time.Since(began) > c.Patience() {
				return nil, s.Silence()
			}
		}
	}
}
