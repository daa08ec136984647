package headgate_test

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
)

// journal records each call of a handler.
type journal struct {
	mu      sync.Mutex
	offsets map[int32][]int64
	early   map[int64]headgate.Early // By offset.
}

func newJournal() *journal {
	return &journal{offsets: map[int32][]int64{}, early: map[int64]headgate.Early{}}
}

func (j *journal) record(ctx context.Context) {
	partition, _ := kafka.MessagePartitionFromCtx(ctx)
	offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.offsets[partition] = append(j.offsets[partition], offset)
	delete(j.early, offset)
	if early, ok := headgate.EarlyFromCtx(ctx); ok {
		j.early[offset] = early
	}
}

func (j *journal) add(partition int32, offset int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.offsets[partition] = append(j.offsets[partition], offset)
}

func (j *journal) handle(msg *message.Message) error {
	j.record(msg.Context())
	return nil
}

func (j *journal) handled(partition int32) []int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.offsets[partition])
}

// reached reports whether the handler has had this offset or a later one.
func (j *journal) reached(partition int32, offset int64) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.offsets[partition], func(o int64) bool { return o >= offset })
}

// wentEarly tells of an offset's latest delivery, on a topic with one partition.
func (j *journal) wentEarly(offset int64) (headgate.Early, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	early, ok := j.early[offset]
	return early, ok
}

// gatedService is a router with one handler, "detect", on the fixture's topic.
// Fill in what differs from the defaults, and give it to fixture.start.
type gatedService struct {
	*journal

	form         rig.Form
	gate         *headgate.Gate
	config       kafka.SubscriberConfig
	outer, inner []message.HandlerMiddleware // Before and after the gate's.
	handler      message.NoPublishHandlerFunc

	fixture *fixture
	stop    func()
}

func (r *fixture) start(s gatedService) *gatedService {
	r.t.Helper()
	s.fixture = r
	if s.journal == nil {
		s.journal = newJournal()
	}
	if s.gate == nil {
		s.gate = r.gate(headgate.Config{})
	}
	if s.config.Brokers == nil {
		s.config = r.subscriberConfig(r.detector)
	}
	router := rig.Router(s.form, s.gate, s.outer...)
	router.AddMiddleware(s.inner...)
	router.AddConsumerHandler("detect", r.topic, rig.Subscriber(r.t, s.form, s.gate, s.config, nil), func(msg *message.Message) error {
		s.record(msg.Context())
		if s.handler != nil {
			return s.handler(msg)
		}
		return nil
	})
	s.stop = rig.Run(r.t, router)
	return &s
}

// untilHeld waits for the gate to hold an offset, and fails if the handler gets
// it. Watermill has one message out for each partition, so by then the journal
// has all that the partition will give.
func (r *fixture) untilHeld(gate *headgate.Gate, j *journal, partition int32, offset int64) {
	r.t.Helper()
	rig.Until(r.t, fmt.Sprintf("partition %d is held at offset %d", partition, offset), func() bool {
		held, ok := heldOffsets(gate)[partition]
		require.False(r.t, j.reached(partition, offset), "offset %d of partition %d went early", offset, partition)
		return ok && held == offset
	})
}

func (r *fixture) untilHandled(j *journal, partition int32, want []int64) {
	r.t.Helper()
	rig.Until(r.t, fmt.Sprintf("partition %d has had %d deliveries", partition, len(want)), func() bool { return len(j.handled(partition)) >= len(want) })
	require.Equal(r.t, want, j.handled(partition), "partition %d", partition)
}

// holds checks, from partition 0 up, that the offset is held and that each below it was handled once, in order.
func (s *gatedService) holds(offsets ...int64) {
	s.fixture.t.Helper()
	for p, offset := range offsets {
		s.fixture.untilHeld(s.gate, s.journal, int32(p), offset)
		s.fixture.untilHandled(s.journal, int32(p), rig.Offsets(0, offset))
	}
}

// finishes checks, from partition 0 up, that each offset below the end is handled once, in order.
func (s *gatedService) finishes(ends ...int64) {
	s.fixture.t.Helper()
	for p, end := range ends {
		s.fixture.untilHandled(s.journal, int32(p), rig.Offsets(0, end))
	}
}
