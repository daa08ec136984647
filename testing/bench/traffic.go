package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const payloadBytes = 100

// stamps has a time, in Unix nanoseconds, for each partition and offset. Zero means never.
type stamps [][]int64

func (s stamps) set(partition int32, offset, value int64) {
	for int64(len(s[partition])) <= offset {
		s[partition] = append(s[partition], 0)
	}
	s[partition][offset] = value
}

func (s stamps) get(partition, offset int) int64 {
	if offset >= len(s[partition]) {
		return 0
	}
	return s[partition][offset]
}

func (s stamps) within(w window) (n int) {
	for _, times := range s {
		for _, at := range times {
			if w.has(time.Unix(0, at)) {
				n++
			}
		}
	}
	return n
}

// flow produces to a new topic until the given time: rate messages a second, at
// random times and to random partitions, the same in every run.
func (b *testbed) flow(ctx context.Context, topic string, partitions int, rate float64, until time.Time) (stamps, error) {
	random := rand.New(rand.NewPCG(1, 1))
	produced := make(stamps, partitions)
	payload := make([]byte, payloadBytes)
	sent := kgo.AbortingFirstErrPromise(b.client)
	for at := time.Now(); at.Before(until); at = at.Add(time.Duration(random.ExpFloat64() / rate * float64(time.Second))) {
		if time.Until(at) > 0 && !sleepUntil(ctx, at) {
			break
		}
		p := random.IntN(partitions)
		produced[p] = append(produced[p], time.Now().UnixNano())
		b.client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(p), Value: payload}, sent.Promise())
	}
	return produced, sent.Err()
}

// backlog creates a topic with the same number of records in each partition.
func (b *testbed) backlog(ctx context.Context, partitions, each, bytes int) (topic string, remove func(), err error) {
	topic, remove, err = b.topic(ctx, partitions)
	if err != nil {
		return "", nil, err
	}
	// Batches as large as a Java producer's, so that a small fetch can be small.
	client, err := newClient(b.brokers, kgo.ProducerBatchMaxBytes(16<<10), kgo.ProducerLinger(20*time.Millisecond))
	if err == nil {
		defer client.Close()
		sent := kgo.AbortingFirstErrPromise(client)
		payload := make([]byte, bytes)
		for i := range partitions * each {
			client.Produce(ctx, &kgo.Record{Topic: topic, Partition: int32(i / each), Value: payload}, sent.Promise())
		}
		err = sent.Err()
	}
	if err != nil {
		remove()
		return "", nil, err
	}
	return topic, remove, nil
}

// stoppedAt returns new groups that have committed the same offset on every partition.
func stoppedAt(ctx context.Context, admin *kadm.Client, n int, topic string, partitions, offset int) ([]string, error) {
	groups := make([]string, n)
	for i := range groups {
		groups[i] = unique("group")
		if err := commitOffsets(ctx, admin, groups[i], topic, level(partitions, offset)); err != nil {
			return nil, err
		}
	}
	return groups, nil
}
