package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const scaleGroups = 10

// cost is what the tracker takes to follow ten groups, with messages waiting.
type cost struct {
	requests float64 // A second, for each group.
	cpu      float64 // Of one core.
	reading  float64 // CPU milliseconds for each reading, with all that it sets off.
	bytes    float64 // Of the median reading's request.
	heap     []int64 // The least is the tracker's own. The others include readings under way.
	releases float64 // A second.
}

// spread says where messages wait: on the first few of a topic's partitions, or on all.
type spread struct {
	partitions, waiters int
	samples             int // Of the heap. Each forces a collection, which counts as CPU.
}

func scale(ctx context.Context, b *testbed) error {
	embedded, err := b.embedded(ctx)
	if err != nil {
		return err
	}
	defer embedded.close()

	sizes := sized(b, []int{10, 1000, 10_000}, []int{10, 100})
	period := sized(b, time.Second, 100*ms)
	rows := [][]string{{"partitions", "releases/s", "requests/s for each group", "CPU", "CPU ms a reading", "least heap MiB", "most"}}
	var before cost
	for i, partitions := range sizes {
		c, err := embedded.follow(ctx, spread{partitions, partitions, 7}, period)
		if err != nil {
			return err
		}
		rows = append(rows, []string{
			fmt.Sprint(partitions), figure(c.releases), figure(c.requests), figure(100*c.cpu) + "%", figure(c.reading),
			figure(mebibytes(slices.Min(c.heap))), figure(mebibytes(slices.Max(c.heap))),
		})
		if i > 0 {
			what := fmt.Sprintf("%d partitions against %d", partitions, sizes[i-1])
			growth := float64(partitions / sizes[i-1])
			b.atMost(what, "requests, ×", c.requests/before.requests, 1.2)
			b.atMost(what, "CPU time for each reading, ×", c.reading/before.reading, growth)
			heap := float64(slices.Min(c.heap))
			b.atMost(what, "heap, ×", heap/float64(slices.Min(before.heap)), growth)
			b.atMost(fmt.Sprint(partitions, " partitions"), "heap bytes for each group and partition", heap/float64(scaleGroups*partitions), 1024)
		}
		before = c
	}
	b.atMost(fmt.Sprint(sizes[len(sizes)-1], " partitions"), "CPU, × one core", before.cpu, 0.35)
	b.table(fmt.Sprintf("%d groups that commit every partition every %s, on the embedded broker", scaleGroups, period), rows)
	return nil
}

// fewWaiters runs both topics at once, each with a tracker and a broker of its own.
func fewWaiters(ctx context.Context, b *testbed) error {
	const waiters = 10
	sizes := []int{waiters, sized(b, 10_000, 100)}
	period := sized(b, time.Second, 100*ms)
	costs := make([]cost, len(sizes))
	both, ctx := errgroup.WithContext(ctx)
	for i, partitions := range sizes {
		both.Go(func() error {
			embedded, err := b.embedded(ctx)
			if err != nil {
				return err
			}
			defer embedded.close()
			costs[i], err = embedded.follow(ctx, spread{partitions: partitions, waiters: waiters}, period)
			return err
		})
	}
	if err := both.Wait(); err != nil {
		return err
	}

	rows := [][]string{{"partitions", "releases/s", "requests/s for each group", "CPU", "bytes of the median reading"}}
	for i, c := range costs {
		rows = append(rows, []string{fmt.Sprint(sizes[i]), figure(c.releases), figure(c.requests), figure(100*c.cpu) + "%", figure(c.bytes)})
	}
	b.table(fmt.Sprintf("%d waiters, behind %d groups that commit every partition every %s, on the embedded broker", waiters, scaleGroups, period), rows)
	what := fmt.Sprintf("%d partitions against %d", sizes[1], sizes[0])
	b.atMost(what, "CPU, ×", costs[1].cpu/costs[0].cpu, 2)
	b.atMost(what, "bytes of the median reading, ×", costs[1].bytes/costs[0].bytes, 1)
	return nil
}

func (b *testbed) follow(ctx context.Context, s spread, period time.Duration) (cost, error) {
	partitions := s.partitions
	learning := 8
	measuring := sized(b, 10, 4)
	commits := learning + measuring + 1
	topic, remove, err := b.backlog(ctx, partitions, commits, 1)
	if err != nil {
		return cost{}, err
	}
	defer remove()
	j := job{Way: bareTracker, Topic: topic, Partitions: s.waiters, Samples: s.samples}
	j.Groups, err = stoppedAt(ctx, b.admin, scaleGroups, topic, partitions, 0)
	if err != nil {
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
				at = at.Add(period)
				err = commitOffsets(ctx, b.admin, group, topic, level(partitions, offset))
			}
			return err
		})
	}
	var o outcome
	parts.Go(func() (err error) {
		o, err = b.do(ctx, j)
		return err
	})
	if err := parts.Wait(); err != nil {
		return cost{}, err
	}

	var sizes []int
	for _, r := range o.Waiting {
		if r.Key == kmsg.OffsetFetch && j.Measured.has(r.At) {
			sizes = append(sizes, r.Bytes)
		}
	}
	if len(sizes) == 0 {
		return cost{}, errors.New("no reading was taken in the time measured: is the machine overloaded?")
	}
	return cost{
		requests: j.Measured.perSecond(j.Measured.count(o.Waiting)) / scaleGroups,
		cpu:      j.Measured.perSecond(1) * o.CPU.Seconds(),
		reading:  millis(o.CPU) / float64(len(sizes)),
		bytes:    float64(quantile(sizes, 0.5)),
		heap:     o.Heap,
		releases: j.Measured.perSecond(o.Handled.within(j.Measured)),
	}, nil
}
