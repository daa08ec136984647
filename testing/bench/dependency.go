package main

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/middleware/promptcommit"
)

// commitStyle is how a dependency commits.
type commitStyle struct {
	name    string
	period  time.Duration // Zero means after each message.
	members int           // The default is 1.

	// watermill makes it real Watermill subscribers, with this Consumer.MaxWaitTime.
	// Otherwise it commits on a connection of its own, exactly when it means to.
	watermill time.Duration
	// prompt gives those subscribers prompt commits, with this MaxCommitsPerSecond or its default.
	prompt              bool
	maxCommitsPerSecond int

	// Of exact dependencies alone:
	wander          time.Duration // Each commit is up to this early or late.
	random          bool          // Pauses are exponential, and period is their mean.
	promptPartition bool          // Partition 0 has a member of its own, which commits after each message.
	// When measuring begins, the timers restart after this pause, at this period.
	thenPause, thenPeriod time.Duration
}

// ticks returns one member's commit times, one with each call.
func (style commitStyle) ticks(random *rand.Rand, measured window) func() time.Time {
	period := style.period
	changed := false
	at := time.Now().Add(time.Duration(random.Float64() * float64(period)))
	return func() time.Time {
		pause := period
		if style.random {
			pause = time.Duration(random.ExpFloat64() * float64(period))
		}
		if style.thenPeriod > 0 && !changed && at.Add(pause).After(measured.From) {
			pause = latest(at.Add(style.thenPause), measured.From).Sub(at)
			period = style.thenPeriod
			changed = true
		}
		at = at.Add(pause)
		return at.Add(time.Duration((2*random.Float64() - 1) * float64(style.wander)))
	}
}

// dependency is a consumer group with an empty handler.
type dependency struct {
	commitStyle

	index int // Among the trial's dependencies.
	group string
	job   job
	tap   tap
	// With a join in the trial, it also publishes what it has processed.
	progress *kgo.Client
}

func (d *dependency) run(ctx context.Context) (err error) {
	if d.job.Progress != "" {
		acks := kgo.LeaderAck()
		if d.job.AcksAll {
			acks = kgo.AllISRAcks()
		}
		// A progress record that comes twice or late does no harm, so a tuned join has many in flight.
		d.progress, err = newClient(d.job.Brokers, kgo.Dialer(d.tap.dialContext),
			kgo.DisableIdempotentWrite(), kgo.RequiredAcks(acks), kgo.MaxProduceRequestsInflightPerBroker(5))
		if err != nil {
			return err
		}
		defer d.progress.Close()
	}
	members, running := errgroup.WithContext(ctx)
	first := 0
	n := max(d.members, 1)
	if d.promptPartition {
		first = 1
		members.Go(func() error { return d.exactMember(running, commitStyle{}, 0, d.job.Partitions) })
	}
	for m := range n {
		members.Go(func() error {
			if d.watermill > 0 {
				return d.watermillMember(running)
			}
			return d.exactMember(running, d.commitStyle, first+m, n)
		})
	}
	if err := members.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (d *dependency) watermillMember(ctx context.Context) (err error) {
	config := d.tap.on(consumerConfig())
	config.Consumer.MaxWaitTime = d.watermill
	config.Consumer.Offsets.AutoCommit.Enable = d.period > 0
	if d.period > 0 {
		config.Consumer.Offsets.AutoCommit.Interval = d.period
	}
	member := subscriberConfig(d.job.Brokers, d.group, config)
	if d.prompt {
		member, err = promptcommit.Wrap(member, promptcommit.Config{MaxCommitsPerSecond: d.maxCommitsPerSecond}, nil)
		if err != nil {
			return err
		}
	}
	subscriber, err := kafka.NewSubscriber(member, nil)
	if err != nil {
		return err
	}
	messages, err := subscriber.Subscribe(ctx, d.job.Topic)
	if err != nil {
		return err
	}
	for msg := range messages {
		partition, offset := position(msg)
		d.publish(ctx, map[int32]int64{partition: offset + 1})
		msg.Ack()
	}
	return subscriber.Close()
}

// exactMember owns the partition first, and each that is a multiple of stride after it.
func (d *dependency) exactMember(ctx context.Context, style commitStyle, first, stride int) error {
	owned := map[int32]kgo.Offset{}
	for p := first; p < d.job.Partitions; p += stride {
		owned[int32(p)] = kgo.NewOffset().At(0)
	}
	client, err := newClient(d.job.Brokers, kgo.Dialer(d.tap.dialContext),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{d.job.Topic: owned}))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	processed := make([]atomic.Int64, d.job.Partitions)

	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error {
		for {
			fetches := client.PollFetches(ctx)
			batch := map[int32]int64{}
			if err := fetches.Err(); err != nil {
				return err
			}
			for r := range fetches.RecordsAll() {
				batch[r.Partition] = r.Offset + 1
				processed[r.Partition].Store(r.Offset + 1)
			}
			d.publish(ctx, batch)
			if style.period == 0 {
				if err := commitOffsets(ctx, admin, d.group, d.job.Topic, batch); err != nil {
					return err
				}
			}
		}
	})
	loops.Go(func() error {
		next := style.ticks(rand.New(rand.NewPCG(uint64(d.index), uint64(first))), d.job.Measured)
		for style.period > 0 && sleepUntil(ctx, next()) {
			offsets := map[int32]int64{}
			for p := range owned {
				offsets[p] = processed[p].Load()
			}
			if err := commitOffsets(ctx, admin, d.group, d.job.Topic, offsets); err != nil {
				return err
			}
		}
		return nil
	})
	return loops.Wait()
}

// publish sends one progress record for a whole batch, and doesn't wait for it.
func (d *dependency) publish(ctx context.Context, batch map[int32]int64) {
	if d.progress == nil {
		return
	}
	var value []byte
	for partition, offset := range batch {
		value = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(value, uint32(partition)), uint64(offset))
	}
	d.progress.Produce(ctx, &kgo.Record{Topic: d.job.Progress, Key: []byte{byte(d.index)}, Value: value}, nil)
}
