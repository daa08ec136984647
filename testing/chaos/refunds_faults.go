package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	refundPartitions = 2
	refundsPerSecond = 24
	// unreadAtLeast is how many refunds of each partition come before a deletion while the dependencies
	// are down, and how many come after it.
	unreadAtLeast = 6
)

// produceRefunds writes refunds until done is closed, and returns once Kafka has them all.
// It slows down while many are waiting, since the ledger takes a round trip for each.
func produceRefunds(ctx context.Context, addrs []string, j *journal, waiting *atomic.Int64, done <-chan struct{}) error {
	client, err := kgo.NewClient(clientOptions(addrs)...) // On the payments' client, the refunds would keep its Flush from ending.
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	acknowledged := func(r *kgo.Record, err error) {
		if err != nil {
			fail(fmt.Errorf("producing a refund: %w", err))
			return
		}
		j.record(entryFor(produced, refunder, r.Value, r.Partition, r.Offset))
	}
	pause := func() time.Duration {
		const farAheadSeconds, slowdown = 10, 4
		if waiting.Load() > farAheadSeconds*refundsPerSecond {
			return slowdown * time.Second / refundsPerSecond
		}
		return time.Second / refundsPerSecond
	}
	for id := uint32(0); sleep(ctx, pause()); id++ {
		select {
		case <-done:
			_ = client.Flush(ctx) // It fails only if ctx has ended.
			return context.Cause(ctx)
		default:
		}
		client.Produce(ctx, &kgo.Record{Topic: refundsTopic, Key: []byte{byte(id)}, Value: payload(id, 0)}, acknowledged)
	}
	return context.Cause(ctx)
}

// retention is the series of faults on the refunds. No other series touches their processes.
type retention struct {
	*saboteur

	admin   *kadm.Client
	members map[group]*member
}

// run deploys the ledger late, so that it never reads the first refunds. Then it has retention overtake
// the ledger and the archive, at least once, and again for as long as the traffic lasts.
func (r retention) run(ctx context.Context) error {
	first := plus(make([]int64, refundPartitions), unreadAtLeast)
	r.awaitEnds(ctx, first)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	log.Printf("deploy %s", ledger)
	if err := r.members[ledger].start(); err != nil {
		return err
	}
	awaitCommits(ctx, r.admin, refunder, first)
	for again := true; again; again = r.rest(8*time.Second, 16*time.Second) {
		if err := r.overtake(ctx); err != nil {
			return err
		}
	}
	return nil
}

// overtake kills the two dependencies, deletes refunds that they have not read, and starts them again.
// The ledger resumes at the oldest refund and says so. The archive resumes at the newest and says nothing,
// so it stays down until the gate has seen that it was overtaken. The gate is killed among those that it skipped.
func (r retention) overtake(ctx context.Context) error {
	for _, g := range []group{ledger, archive} {
		r.note(kill, g, r.members[g].name)
		r.members[g].kill()
	}
	starts := plus(r.awaitEnds(ctx, nil), unreadAtLeast)
	r.awaitEnds(ctx, plus(starts, unreadAtLeast))
	seen := r.overtakings.Load()
	r.deleteBelow(ctx, starts)
	if err := r.members[ledger].start(); err != nil {
		return err
	}
	reach(ctx, &r.overtakings, seen+refundPartitions)
	if err := r.members[archive].start(); err != nil {
		return err
	}
	awaitCommits(ctx, r.admin, refunder, plus(starts, 1))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return r.harass(ctx, r.members[refunder], kill)
}

func (r retention) deleteBelow(ctx context.Context, starts []int64) {
	log.Printf("delete the refunds below %v", starts)
	var offsets kadm.Offsets
	for p, start := range starts {
		r.journal.record(entry{event: deleted, group: refunder, partition: uint8(p), offset: start})
		offsets.AddOffset(refundsTopic, int32(p), start, -1)
	}
	insist(ctx, func(ctx context.Context) bool {
		responses, err := r.admin.DeleteRecords(ctx, offsets)
		return errors.Join(err, responses.Error()) == nil
	})
}

// awaitEnds returns where the partitions end, once that is at or above the given offsets.
func (r retention) awaitEnds(ctx context.Context, least []int64) []int64 {
	ends := make([]int64, refundPartitions)
	insist(ctx, func(ctx context.Context) bool {
		listed, err := r.admin.ListEndOffsets(ctx, refundsTopic)
		for p := range ends {
			end, found := listed.Lookup(refundsTopic, int32(p))
			if err != nil || !found || end.Err != nil {
				return false
			}
			ends[p] = end.Offset
		}
		return reaches(ends, least)
	})
	return ends
}

func plus(offsets []int64, n int64) []int64 {
	sums := make([]int64, len(offsets))
	for p, offset := range offsets {
		sums[p] = offset + n
	}
	return sums
}
