package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franzConsumer is a franz-go consumer that commits in the background after each batch.
func franzConsumer(ctx context.Context, t *trial) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(t.brokers...), kgo.ConsumerGroup(t.group), kgo.ConsumeTopics(t.topic),
		kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
	)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	process := func(record *kgo.Record) error {
		p, err := decodePayment(record.Value)
		if err != nil {
			return err
		}
		return t.process(p)
	}

	inFlight := make(chan struct{}, 1)
	for ctx.Err() == nil {
		poll, cancel := context.WithTimeout(ctx, time.Second)
		records := client.PollRecords(poll, 100).Records()
		cancel()
		for _, record := range records {
			if err := process(record); err != nil {
				return err
			}
		}
		inFlight <- struct{}{}
		client.CommitOffsets(ctx, client.UncommittedOffsets(),
			func(*kgo.Client, *kmsg.OffsetCommitRequest, *kmsg.OffsetCommitResponse, error) { <-inFlight })
		client.AllowRebalance()
	}
	return nil
}
