package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// runDependency is a member of a dependency's group: it polls a batch, waits,
// does and records the work, and commits. So each commit is exact, and the record
// that it points at stays undone for long enough to show a gate that is off by one.
func runDependency(ctx context.Context, s spec, j *journal) error {
	client, err := newClient(s.Brokers,
		kgo.ConsumerGroup(s.Group.String()), kgo.ConsumeTopics(s.Group.topic()),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval), kgo.RebalanceTimeout(rebalanceTimeout),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, func() string { return time.Now().Format("15:04:05.000 ") })),
	)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()

	for {
		poll, cancel := context.WithTimeout(ctx, time.Second) // So that a failed commit is tried again.
		records := client.PollRecords(poll, 1+rand.IntN(30_000)).Records()
		cancel()
		if !sleep(ctx, between(rand.Int64N, 20*time.Millisecond, 200*time.Millisecond)) {
			return nil
		}

		done := make([]entry, len(records))
		for i, r := range records {
			done[i] = entryFor(worked, s.Group, r.Value, r.Partition, r.Offset)
		}
		if s.Group == extractor {
			if err := client.ProduceSync(ctx, extract(s.Seed, done)...).FirstErr(); ctx.Err() != nil {
				return nil
			} else if err != nil {
				return fmt.Errorf("producing edges: %w", err)
			}
		}
		j.record(done...)
		if err := client.CommitUncommittedOffsets(ctx); err != nil {
			fmt.Fprintln(os.Stderr, "committing:", err)
		}
		client.AllowRebalance()
	}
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
