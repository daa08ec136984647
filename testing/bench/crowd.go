package main

import (
	"context"
	"fmt"
	"time"
)

// crowd is a topic whose every partition has a waiter, held by all of the groups.
type crowd struct {
	Topic      string
	Partitions int
	Groups     []string
}

// crowded times a small dependency on a tracker of its own, and then on one that many groups hold.
func crowded(ctx context.Context, b *testbed) error {
	b, err := b.embedded(ctx)
	if err != nil {
		return err
	}
	defer b.close()
	others := crowd{Partitions: sized(b, 2000, 20)}
	others.Topic, _, err = b.backlog(ctx, others.Partitions, 1, 1)
	if err != nil {
		return err
	}
	others.Groups, err = stoppedAt(ctx, b.admin, sized(b, 200, 5), others.Topic, others.Partitions, 0)
	if err != nil {
		return err
	}

	var medians, tails []float64
	for _, c := range []crowd{{}, others} {
		t := b.trial(atRandom, bareTracker)
		t.dependencies = 1
		t.partitions = 1
		t.crowd = c
		t.name = fmt.Sprintf("%s, beside %d stopped groups that hold %d partitions", t.name, len(c.Groups), c.Partitions)
		t.warmUp = sized(b, 5*time.Second, t.warmUp)
		t.length = sized(b, 20*time.Second, t.length)
		scores, _, err := b.scores(ctx, t)
		if err != nil {
			return err
		}
		s := scores[bareTracker]
		medians = append(medians, s.median())
		tails = append(tails, millis(quantile(s.fromCommit, 0.99)))
	}
	b.atMost("a small dependency", "commit to release p50, × a tracker of its own", medians[1]/medians[0], 3)
	b.atMost("a small dependency", "p99, × a tracker of its own", tails[1]/tails[0], 3)
	return nil
}
