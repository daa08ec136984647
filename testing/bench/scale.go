package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const scaleGroups = 10

// cost is what the tracker takes to follow ten groups, with a message waiting on every partition.
type cost struct {
	requests float64 // A second, for each group.
	cpu      float64 // Of one core.
	reading  float64 // CPU milliseconds for each reading, with all that it sets off.
	heap     int64   // The least of the samples. The others include readings under way.
	mostHeap int64
	releases float64 // A second.
}

// scale always uses the embedded broker, since one small Apache Kafka can't serve 10,000 partitions.
func scale(ctx context.Context, l *lab) error {
	embedded, err := openLab(ctx, "embedded", l.options, io.Discard)
	if err != nil {
		return err
	}
	defer embedded.close()

	sizes, period := sized(l, []int{10, 1000, 10_000}, []int{10, 100}), sized(l, time.Second, 100*ms)
	rows := [][]string{{"partitions", "releases/s", "requests/s for each group", "CPU", "CPU ms a reading", "least heap MiB", "most"}}
	var before cost
	for i, partitions := range sizes {
		c, err := embedded.follow(ctx, partitions, period)
		if err != nil {
			return err
		}
		rows = append(rows, []string{
			fmt.Sprint(partitions), figure(c.releases), figure(c.requests), figure(100*c.cpu) + "%", figure(c.reading),
			figure(mebibytes(c.heap)), figure(mebibytes(c.mostHeap)),
		})
		if i > 0 {
			what, growth := fmt.Sprintf("%d partitions against %d", partitions, sizes[i-1]), float64(partitions/sizes[i-1])
			l.atMost(what, "requests, ×", c.requests/before.requests, 1.2)
			l.atMost(what, "CPU time for each reading, ×", c.reading/before.reading, growth)
			l.atMost(what, "heap, ×", float64(c.heap)/float64(before.heap), growth)
			l.atMost(fmt.Sprint(partitions, " partitions"), "heap bytes for each group and partition", float64(c.heap)/float64(scaleGroups*partitions), 1024)
		}
		before = c
	}
	l.table(fmt.Sprintf("%d groups that commit every partition every %s, on the embedded broker", scaleGroups, period), rows)
	return nil
}

func (l *lab) follow(ctx context.Context, partitions int, period time.Duration) (cost, error) {
	learning, measuring := 8, sized(l, 10, 4)
	commits := learning + measuring + 1
	topic, remove, err := l.backlog(ctx, partitions, commits, 1)
	if err != nil {
		return cost{}, err
	}
	defer remove()
	j := job{Way: way{Kind: trackerKind}, Topic: topic, Partitions: partitions, Samples: 7}
	if j.Groups, err = stoppedAt(ctx, l.admin, scaleGroups, topic, partitions, 0); err != nil {
		return cost{}, err
	}
	start := time.Now()
	j.Measured.From = start.Add(time.Duration(learning) * period)
	j.Measured.To = j.Measured.From.Add(time.Duration(measuring) * period)

	parts, ctx := errgroup.WithContext(ctx)
	for g, group := range j.Groups {
		parts.Go(func() (err error) {
			at := start.Add(period * time.Duration(g) / scaleGroups)
			for offset := 1; err == nil && offset <= commits && sleepUntil(ctx, at); offset++ {
				at, err = at.Add(period), commitOffsets(ctx, l.admin, group, topic, level(partitions, offset))
			}
			return err
		})
	}
	var o outcome
	parts.Go(func() (err error) {
		o, err = l.do(ctx, j)
		return err
	})
	if err := parts.Wait(); err != nil {
		return cost{}, err
	}

	return cost{
		requests: j.Measured.perSecond(j.Measured.count(o.Waiting)) / scaleGroups,
		cpu:      j.Measured.perSecond(1) * o.CPU.Seconds(),
		reading:  millis(o.CPU) / float64(j.Measured.count(o.Waiting, kmsg.OffsetFetch)),
		heap:     slices.Min(o.Heap),
		mostHeap: slices.Max(o.Heap),
		releases: j.Measured.perSecond(o.Handled.within(j.Measured)),
	}, nil
}
