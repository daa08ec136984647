package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/watermark"
)

// doubtAfter is a little over the 10 s that a message must wait on never_committed before the gate doubts a first commit.
const doubtAfter = 11 * time.Second

// feedBacklog produces the payments that a late dependency never reads, and returns once both detectors have long waited for it.
func (t *trial) feedBacklog(ctx context.Context, detectors []*detector) error {
	var records []*kgo.Record
	for id := range backlog {
		records = append(records, newPayment(id).record(t.topic))
	}
	if err := t.producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("producing: %w", err)
	}
	for _, d := range detectors {
		err := poll(ctx, "the "+string(d.form)+" holds every partition", func() bool { return d.holding(watermark.StateNeverCommitted) == partitions })
		if err != nil {
			return err
		}
	}
	select {
	case <-time.After(doubtAfter):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// feedAfterJoin produces the other payments at a steady rate, once the dependency is a member of its group.
func (t *trial) feedAfterJoin(ctx context.Context) error {
	err := poll(ctx, "the dependency has joined its group", func() bool {
		groups, err := t.admin.DescribeGroups(ctx, t.group)
		return err == nil && groups[t.group].State == "Stable"
	})
	if err != nil {
		return err
	}
	return feedSteadily(ctx, t.producer, t.topic, backlog, payments)
}

// poll waits for a condition.
func poll(ctx context.Context, what string, condition func() bool) error {
	timeout := time.After(patience)
	for !condition() {
		select {
		case <-time.After(5 * pollInterval):
		case <-timeout:
			return fmt.Errorf("gave up waiting until %s", what)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
