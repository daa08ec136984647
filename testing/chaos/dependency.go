package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// runPlain is a member of a dependency's group: it polls a batch, waits, does and
// records the work, and commits. So each commit is exact, and the record that it
// points at stays undone for long enough to show a gate that is off by one.
func runPlain(ctx context.Context, s spec, j *journal) error {
	client, err := kgo.NewClient(consumerOptions(s, kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll())...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()

	for {
		done, err := work(ctx, client, s, poll(ctx, client, s))
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		j.record(done...)
		if err := client.CommitUncommittedOffsets(ctx); err != nil {
			log.Println("committing:", err)
		}
		client.AllowRebalance()
	}
}

func consumerOptions(s spec, more ...kgo.Opt) []kgo.Opt {
	return append(clientOptions(s.Brokers,
		kgo.ConsumerGroup(s.Group.String()), kgo.ConsumeTopics(s.Group.topic()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval), kgo.RebalanceTimeout(rebalanceTimeout),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, func() string { return time.Now().Format("15:04:05.000 ") })),
	), more...)
}

// poll returns a batch, or none after a second, so that a failed commit is tried again.
func poll(ctx context.Context, client *kgo.Client, s spec) []*kgo.Record {
	outageOf(s.Group, s.Journal).sitOut(ctx)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return client.PollRecords(ctx, 1+rand.IntN(30_000)).Records()
}

// work spends some time on a batch, writes its edges if this is the extractor, and
// returns what the journal is to say of it.
func work(ctx context.Context, client *kgo.Client, s spec, records []*kgo.Record) ([]entry, error) {
	if !sleep(ctx, between(rand.Int64N, 20*time.Millisecond, 200*time.Millisecond)) {
		return nil, ctx.Err()
	}
	done := make([]entry, len(records))
	for i, r := range records {
		done[i] = entryFor(worked, s.Group, r.Value, r.Partition, r.Offset)
	}
	if s.Group == extractor {
		if err := client.ProduceSync(ctx, extract(s.Seed, done)...).FirstErr(); err != nil {
			return nil, fmt.Errorf("producing edges: %w", err)
		}
	}
	return done, nil
}

// extract returns the payments' edges, and notes in each entry how many it has.
// Half have none and the others up to three, each with a key of its own. A
// payment that is extracted again gives the same edges.
func extract(seed uint64, payments []entry) []*kgo.Record {
	var edges []*kgo.Record
	for i := range payments {
		p := &payments[i]
		random := rand.New(rand.NewPCG(seed, uint64(p.payment)))
		p.detail = uint8(max(random.IntN(6)-2, 0))
		for edge := range p.detail {
			edges = append(edges, &kgo.Record{Topic: edgesTopic, Key: []byte{byte(random.Uint32())}, Value: payload(p.payment, edge)})
		}
	}
	return edges
}
