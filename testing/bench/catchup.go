package main

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/watermark"
)

const (
	defaultReadLimit  = 100 // The tracker's MaxReadsPerSecond.
	catchUpPartitions = 12
)

// writer adds records to a topic, and commits each for a group once it is written.
type writer struct {
	*testbed
	watermark.Dependency
}

func (w writer) write(ctx context.Context, n int) error {
	record := &kgo.Record{Topic: w.Topic, Partition: int32(n % catchUpPartitions)}
	if err := w.client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return err
	}
	return commitOffsets(ctx, w.admin, w.Group, w.Topic, map[int32]int64{record.Partition: record.Offset + 1})
}

func catchUp(ctx context.Context, b *testbed) error {
	topic, remove, err := b.backlog(ctx, catchUpPartitions, 1, payloadBytes)
	if err != nil {
		return err
	}
	defer remove()
	groups, err := stoppedAt(ctx, b.admin, 1, topic, catchUpPartitions, 1)
	if err != nil {
		return err
	}
	var wire tap
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: b.brokers, OverwriteSaramaConfig: wire.on(sarama.NewConfig())}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tracker.Close() }()

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	w := writer{b, watermark.Dependency{Topic: topic, Group: groups[0]}}
	if err := w.oneCaller(ctx, tracker); err != nil {
		return err
	}
	return w.manyCallers(ctx, tracker, &wire)
}

// oneCaller has CatchUp and its bare requests take turns, each after a new record and its commit.
func (w writer) oneCaller(ctx context.Context, tracker *watermark.Tracker) error {
	client, err := sarama.NewClient(w.brokers, new(tap).on(sarama.NewConfig()))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	calls := []func() error{
		func() error { return reader{client, w.Group, w.Topic}.caughtUp() },
		func() error { return tracker.CatchUp(ctx, w.Dependency) },
	}
	took := make([][]float64, len(calls))
	for n := range len(calls) * sized(w.testbed, 150, 5) {
		// Calls are far enough apart for MaxReadsPerSecond to delay none.
		sleepUntil(ctx, time.Now().Add(15*ms))
		if err := w.write(ctx, n); err != nil {
			return err
		}
		began := time.Now()
		if err := calls[n%len(calls)](); err != nil {
			return err
		}
		took[n%len(calls)] = append(took[n%len(calls)], millis(time.Since(began)))
	}
	rows := [][]string{{"call", "p50", "p99"}}
	for i, name := range []string{"Metadata, ListOffsets and OffsetFetch in turn", "CatchUp"} {
		rows = append(rows, []string{name, figure(quantile(took[i], 0.5)), figure(quantile(took[i], 0.99))})
	}
	w.table("Behind a group that has caught up (ms)", rows)
	w.atMost("one caller", "p50, × the bare requests", quantile(took[1], 0.5)/quantile(took[0], 0.5), 2)
	return nil
}

// caughtUp sends the least that shows a group to be at the end of a topic: it asks
// for the partitions, their ends and the commits. It fails if the group is behind.
func (r reader) caughtUp() error {
	if err := r.client.RefreshMetadata(r.topic); err != nil {
		return err
	}
	partitions, err := r.client.Partitions(r.topic)
	if err != nil {
		return err
	}
	requests := map[*sarama.Broker]*sarama.OffsetRequest{}
	for _, p := range partitions {
		leader, err := r.client.Leader(r.topic, p)
		if err != nil {
			return err
		}
		if requests[leader] == nil {
			requests[leader] = sarama.NewOffsetRequest(r.client.Config().Version)
		}
		requests[leader].AddBlock(r.topic, p, sarama.OffsetNewest, 1)
	}
	ends := map[int32]int64{}
	for leader, request := range requests {
		response, err := leader.GetAvailableOffsets(request)
		if err != nil {
			return err
		}
		for p, block := range response.Blocks[r.topic] {
			ends[p] = block.Offset
		}
	}
	commits, err := r.read(partitions...)
	if err == nil && !maps.Equal(commits, ends) {
		err = fmt.Errorf("the commits are %v, and the ends %v", commits, ends)
	}
	return err
}

// manyCallers has each caller call again as soon as it returns, while records and commits keep coming.
func (w writer) manyCallers(ctx context.Context, tracker *watermark.Tracker, wire *tap) error {
	callers := sized(w.testbed, 1000, 50)
	measured := window{time.Now(), time.Now().Add(sized(w.testbed, 4*time.Second, 300*ms))}
	var returned atomic.Int64
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() (err error) {
		for n := 0; err == nil && sleepUntil(ctx, time.Now().Add(5*ms)) && measured.has(time.Now()); n++ {
			err = w.write(ctx, n)
		}
		return err
	})
	for range callers {
		parts.Go(func() (err error) {
			for err == nil && measured.has(time.Now()) {
				err = tracker.CatchUp(ctx, w.Dependency)
				returned.Add(1)
			}
			return err
		})
	}
	if err := parts.Wait(); err != nil {
		return err
	}

	requests, _ := wire.seen()
	what := fmt.Sprint(callers, " callers")
	w.note(what, "calls a second", measured.perSecond(int(returned.Load())))
	w.atMost(what, "readings in the busiest second, × MaxReadsPerSecond", float64(busiestSecond(requests, kmsg.OffsetFetch))/defaultReadLimit, 1)
	for _, key := range []kmsg.Key{kmsg.ListOffsets, kmsg.Metadata} {
		w.note(what, key.Name()+" in the busiest second, × MaxReadsPerSecond", float64(busiestSecond(requests, key))/defaultReadLimit)
	}
	return nil
}
