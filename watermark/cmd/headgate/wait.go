package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/headgate/headgate/watermark"
)

const progressEvery = 250 * time.Millisecond

func newWaitCommand(o *options) *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait DEPENDENCIES",
		Short: "Wait until the groups have passed all that is in their topics now",
		Long: `Wait until the groups have passed all that is in their topics now. It doesn't
wait for what is written later. Progress goes to the standard error.

Exits with 0 once they have, and with 1 at the timeout, naming the blocker.`,
		Example: `  headgate wait -b localhost:9092 payments:graph --timeout 5m && ./start-detector
  headgate wait -b localhost:9092 payments:extractor then edges:graph --json`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if timeout <= 0 && command.Flags().Changed("timeout") {
				return usageError(command, errors.New("--timeout must be above zero: leave it out to wait with no limit"))
			}
			return nil
		},
		RunE: o.answer(func(c *connection, dependencies []watermark.Dependency) (report, error) {
			return wait(c, dependencies, timeout, newDisplay(os.Stderr))
		}),
	}
	command.Flags().DurationVar(&timeout, "timeout", 0, "give up after this `DURATION`, such as 90s or 5m (default: never)")
	return command
}

type waitReport struct {
	ClusterID string        `json:"cluster_id"`
	CaughtUp  bool          `json:"caught_up"`
	Waited    time.Duration `json:"waited_ns"`
	// Error names the blocker.
	Error string `json:"error,omitempty"`
}

func (r *waitReport) describe(p *page) {
	if r.CaughtUp {
		p.linef("Caught up after %s.", r.Waited.Round(time.Millisecond))
	} else {
		p.line("Timed out: " + r.Error)
	}
}

// wait leaves the answer to CatchUp. The watch only shows progress, and tells a cluster that never answers.
func wait(c *connection, dependencies []watermark.Dependency, timeout time.Duration, d display) (*waitReport, error) {
	defer d.clear()
	began, ctx := time.Now(), context.Background()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	stages := stagesOf(dependencies...)
	watch, err := c.tracker.NewWatch(watermark.WatchConfig{Dependencies: direct(stages...)}, nil)
	if err != nil {
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- c.tracker.CatchUp(ctx, dependencies...) }()

	meter, answered := newMeter(dependencies), false
	for {
		select {
		case err := <-done:
			report := &waitReport{ClusterID: c.tracker.ClusterID(), CaughtUp: err == nil, Waited: time.Since(began)}
			if err == nil {
				return report, nil
			}
			// After a short timeout, Kafka may only have been slow.
			s := takeSnapshot(watch)
			_, slow := s.find(func(s watermark.Standing) bool { return s.State == watermark.StateAwaitingReading })
			if silence := s.silence(); silence != nil && !answered && !slow {
				return nil, silence
			}
			// The error's two ends are for Go programs.
			report.Error = strings.TrimSuffix(strings.TrimPrefix(err.Error(), watermark.ErrHeld.Error()+": "), ": "+context.DeadlineExceeded.Error())
			return report, errNo
		case <-time.After(progressEvery):
			s := takeSnapshot(watch)
			if answered = answered || s.silence() == nil; answered {
				d.show(meter.measure(s))
			} else if time.Since(began) > patience {
				return nil, s.silence()
			}
		}
	}
}
