package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// clientOptions make a client write idempotently with acks=all, never give a
// record up, and quickly notice a new leader or partition.
func clientOptions(addrs []string, more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(addrs...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.UnknownTopicRetries(-1),
		kgo.ProducerLinger(0),
		kgo.ProduceRequestTimeout(2 * time.Second),
		kgo.RequestTimeoutOverhead(2 * time.Second),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(3 * time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }),
	}, more...)
}

// produce writes the payments at a steady rate. While one partition has no
// leader, the others go on. It slows down when it is far ahead of the gated
// groups, since a gate that is deep in a backlog has nothing to hold.
//
// The faults end with the payments. So while the run has gaps it writes more, a second's worth at a time.
func produce(ctx context.Context, client *kgo.Client, j *journal, o options, p *progress) error {
	const ticksPerSecond, farAheadSeconds, slowdown = 20, 6, 4
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	acknowledged := func(r *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("producing a payment: %w", err))
			return
		}
		j.record(entryFor(produced, brokers, r.Value, r.Partition, r.Offset))
	}

	random := rand.New(rand.NewPCG(o.seed, 0))
	wanted := o.messages
	for sent, due := 0, 0.0; sent < wanted && sleep(ctx, time.Second/ticksPerSecond); {
		step := float64(o.rate) / ticksPerSecond
		if sent-int(p.through.Load()) > farAheadSeconds*o.rate {
			step /= slowdown
		}
		due += step
		for ; sent < min(int(due), wanted); sent++ {
			account := []byte{byte(random.Uint32())}
			client.Produce(ctx, &kgo.Record{Topic: paymentsTopic, Key: account, Value: payload(uint32(sent), 0)}, acknowledged)
		}
		if sent == wanted && !p.proven.Load() {
			wanted = min(wanted+o.rate, o.mostMessages())
			p.wanted.Store(int64(wanted))
		}
	}
	_ = client.Flush(ctx) // It fails only if ctx has ended.
	return context.Cause(ctx)
}
