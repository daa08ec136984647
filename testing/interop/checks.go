package main

import (
	"bytes"
	"context"
	"errors"
	"os"
)

// wasPurged checks that Kafka Streams did delete from its repartition topic
// while the gate was reading it.
func wasPurged(ctx context.Context, t *trial) error {
	starts, err := t.admin.ListStartOffsets(ctx, t.repartition())
	if err != nil {
		return err
	}
	for _, start := range starts[t.repartition()] {
		if start.Offset > 0 {
			return nil
		}
	}
	return errors.New("the repartition topic was never purged")
}

// threw checks that the Java consumer's loop did throw.
func threw(_ context.Context, t *trial) error {
	log, err := os.ReadFile(t.logPath(t.group))
	if err == nil && !bytes.Contains(log, []byte("threw in mid-batch")) {
		return errors.New("the loop never threw")
	}
	return err
}

// skippedWork checks that the Java consumer threw, and then went on past payments that it had not done.
func skippedWork(ctx context.Context, t *trial) error {
	stored, err := t.store.count()
	if err == nil && stored == payments {
		return errors.New("the dependency did every payment")
	}
	return errors.Join(err, threw(ctx, t))
}
