package main

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// askAgainAfter is how long a fetch for every message waits when the answer is no.
const askAgainAfter = 50 * time.Millisecond

// marks is what a rival knows of one dependency's progress.
type marks struct {
	mu      sync.Mutex
	offsets []int64
	moved   []chan struct{} // For each partition.
	waiting int
	began   chan struct{} // Rung when a wait begins.
}

func newMarks(partitions int) *marks {
	m := &marks{offsets: make([]int64, partitions), began: make(chan struct{}, 1)}
	for range partitions {
		m.moved = append(m.moved, make(chan struct{}, 1))
	}
	return m
}

func ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

func (m *marks) raise(partition int32, offset int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if offset > m.offsets[partition] {
		m.offsets[partition] = offset
		ring(m.moved[partition])
	}
}

func (m *marks) await(ctx context.Context, partition int32, offset int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.offsets[partition] <= offset && ctx.Err() == nil {
		m.waiting++
		m.mu.Unlock()
		ring(m.began)
		select {
		case <-m.moved[partition]:
		case <-ctx.Done():
		}
		m.mu.Lock()
		m.waiting--
	}
	return ctx.Err()
}

func (m *marks) idle() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.waiting == 0
}

// reader sends one group's OffsetFetch requests, on a connection of its own.
type reader struct {
	client       sarama.Client
	group, topic string
}

func (r reader) read(partitions ...int32) (map[int32]int64, error) {
	coordinator, err := r.client.Coordinator(r.group)
	if err != nil {
		return nil, err
	}
	request := sarama.NewOffsetFetchRequest(r.client.Config().Version, r.group, map[string][]int32{r.topic: partitions})
	response, err := coordinator.FetchOffset(request)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, p := range partitions {
		if block := response.GetBlock(r.topic, p); block != nil && block.Err == sarama.ErrNoError {
			offsets[p] = block.Offset
		}
	}
	return offsets, nil
}

// follow reads all partitions into m, each time that due returns true.
func (r reader) follow(m *marks, due func() bool) error {
	all := make([]int32, len(m.offsets))
	for p := range all {
		all[p] = int32(p)
	}
	for due() {
		offsets, err := r.read(all...)
		if err != nil {
			return err
		}
		for p, offset := range offsets {
			m.raise(p, offset)
		}
	}
	return nil
}

func (r reader) await(ctx context.Context, partition int32, offset int64) error {
	for {
		if offsets, err := r.read(partition); err != nil || offsets[partition] > offset {
			return err
		}
		if !sleepUntil(ctx, time.Now().Add(askAgainAfter)) {
			return ctx.Err()
		}
	}
}

// polling is due at most once in each pause, and only while a message waits.
func polling(ctx context.Context, m *marks, pause time.Duration) func() bool {
	var next time.Time
	return func() bool {
		for sleepUntil(ctx, next) && m.idle() {
			select {
			case <-m.began:
			case <-ctx.Done():
			}
		}
		// A slow poll would otherwise keep one lucky or unlucky phase to a timer.
		next = time.Now().Add(pause)
		if pause >= 100*time.Millisecond {
			next = next.Add(rand.N(pause/2) - pause/4)
		}
		return ctx.Err() == nil
	}
}

func told(ctx context.Context, committed <-chan struct{}) func() bool {
	return func() bool {
		select {
		case <-committed:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func followProgress(ctx context.Context, j job, t *tap, all []*marks) error {
	client, err := newClient(j.Brokers, kgo.Dialer(t.dialContext), kgo.ConsumeTopics(j.Progress))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			for v := r.Value; len(v) > 0; v = v[12:] {
				all[r.Key[0]].raise(int32(binary.BigEndian.Uint32(v)), int64(binary.BigEndian.Uint64(v[4:])))
			}
		}
	}
}

// rival starts a way to wait other than Headgate's, and returns it as middleware.
func (w *worker) rival(ctx context.Context, loops *errgroup.Group) (message.HandlerMiddleware, error) {
	var all []*marks
	var waits []func(context.Context, int32, int64) error
	for i, group := range w.Groups {
		m := newMarks(w.Partitions)
		all = append(all, m)
		waits = append(waits, m.await)
		if w.Way.Kind == joinKind {
			continue
		}
		client, err := sarama.NewClient(w.Brokers, w.waiting.on(sarama.NewConfig()))
		if err != nil {
			return nil, err
		}
		switch r := (reader{client, group, w.Topic}); w.Way.Kind {
		case floorKind:
			loops.Go(func() error { return r.follow(m, told(ctx, w.committed[i])) })
		case pollKind:
			loops.Go(func() error { return r.follow(m, polling(ctx, m, w.Way.Pause)) })
		default:
			waits[i] = r.await
		}
	}
	if w.Way.Kind == joinKind {
		loops.Go(func() error { return followProgress(ctx, w.job, &w.waiting, all) })
	}
	return func(h message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			partition, offset := position(msg)
			for _, wait := range waits {
				if err := wait(msg.Context(), partition, offset); err != nil {
					return nil, err
				}
			}
			return h(msg)
		}
	}, nil
}
