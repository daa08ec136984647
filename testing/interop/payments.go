package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	partitions = 3
	payments   = 600
	backlog    = 200

	// An unsafe client may be ahead by only the payment that it is working on.
	// Now and then that takes long enough for a commit and a release.
	usualWork = 5 * time.Millisecond
	slowWork  = 700 * time.Millisecond
	slowEvery = 50

	// Padding fills Flink's network buffers, so that its checkpoints meet
	// back pressure.
	padding = 4096

	// A timed scenario goes on with payments that take no work, one at a time.
	timedPayments = 200
	timedInterval = 10 * time.Millisecond

	pollInterval = 20 * time.Millisecond
)

// payment is a record that tells a dependency how long to work on it.
type payment struct {
	id   int
	work time.Duration
	sent time.Time
	// unproven is set on a delivery that the gate has marked so.
	unproven bool
}

func newPayment(id int) payment {
	if id%slowEvery == slowEvery/2 {
		return payment{id: id, work: slowWork, sent: time.Now()}
	}
	return payment{id: id, work: usualWork, sent: time.Now()}
}

func (p payment) record(topic string) *kgo.Record {
	value := fmt.Appendf(nil, "%d %d %d %s", p.id, p.work.Milliseconds(), p.sent.UnixMicro(), strings.Repeat("x", padding))
	return &kgo.Record{Topic: topic, Partition: int32(p.id % partitions), Value: value}
}

func decodePayment(value []byte) (payment, error) {
	var id, milliseconds int
	var sent int64
	if _, err := fmt.Sscanf(string(value), "%d %d %d", &id, &milliseconds, &sent); err != nil {
		return payment{}, fmt.Errorf("not a payment: %w", err)
	}
	return payment{id: id, work: time.Duration(milliseconds) * time.Millisecond, sent: time.UnixMicro(sent)}, nil
}

// feed produces every payment, staying a backlog ahead of the dependency's store.
func feed(ctx context.Context, producer *kgo.Client, topic string, store *store) error {
	for next := 0; next < payments; {
		stored, err := store.count()
		if err != nil {
			return err
		}
		var records []*kgo.Record
		for ; next < min(stored+backlog, payments); next++ {
			records = append(records, newPayment(next).record(topic))
		}
		if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return fmt.Errorf("producing: %w", err)
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// feedSteadily produces the payments from one ID up to another at a steady rate. They take no work.
func feedSteadily(ctx context.Context, producer *kgo.Client, topic string, from, to int) error {
	ticker := time.NewTicker(timedInterval)
	defer ticker.Stop()
	for id := from; id < to; id++ {
		<-ticker.C
		p := payment{id: id, sent: time.Now()}
		if err := producer.ProduceSync(ctx, p.record(topic)).FirstErr(); err != nil {
			return fmt.Errorf("producing: %w", err)
		}
	}
	return nil
}
