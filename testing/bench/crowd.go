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
func crowded(ctx context.Context, l *lab) error {
	l, err := l.embedded(ctx)
	if err != nil {
		return err
	}
	defer l.close()
	others := crowd{Partitions: sized(l, 2000, 20)}
	others.Topic, _, err = l.backlog(ctx, others.Partitions, 1, 1)
	if err != nil {
		return err
	}
	others.Groups, err = stoppedAt(ctx, l.admin, sized(l, 200, 5), others.Topic, others.Partitions, 0)
	if err != nil {
		return err
	}

	var medians, tails []float64
	for _, c := range []crowd{{}, others} {
		h := l.heat(atRandom, bareTracker)
		h.dependencies = 1
		h.partitions = 1
		h.crowd = c
		h.name = fmt.Sprintf("%s, beside %d stopped groups that hold %d partitions", h.name, len(c.Groups), c.Partitions)
		h.warmUp = sized(l, 5*time.Second, h.warmUp)
		h.length = sized(l, 20*time.Second, h.length)
		scores, _, err := l.scores(ctx, h)
		if err != nil {
			return err
		}
		s := scores[bareTracker]
		medians = append(medians, s.median())
		tails = append(tails, millis(quantile(s.fromCommit, 0.99)))
	}
	l.atMost("a small dependency", "commit to release p50, × a tracker of its own", medians[1]/medians[0], 3)
	l.atMost("a small dependency", "p99, × a tracker of its own", tails[1]/tails[0], 3)
	return nil
}
