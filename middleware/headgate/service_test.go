package headgate_test

import (
	"fmt"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
)

// gatedService is a router with one handler, "detect", on the fixture's topic.
// Fill in what differs from the defaults, and give it to fixture.start.
type gatedService struct {
	*gated.Journal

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
	if s.gate == nil {
		s.gate = r.gate(headgate.Config{})
	}
	if s.config.Brokers == nil {
		s.config = r.subscriberConfig(r.detector)
	}
	running := gated.Start(r.t, gated.Config{
		Form: s.form, Gate: s.gate, Subscriber: s.config, Topic: r.topic,
		Outer: s.outer, Inner: s.inner, Handler: s.handler, Journal: s.Journal,
	})
	s.Journal = running.Journal
	s.stop = running.Stop
	return &s
}

// untilHeld waits for the gate to hold an offset, and fails if the handler gets
// it. Watermill has one message out for each partition, so by then the journal
// has all that the partition will give.
func (r *fixture) untilHeld(gate *headgate.Gate, j *gated.Journal, partition int32, offset int64) {
	r.t.Helper()
	rig.Until(r.t, fmt.Sprintf("partition %d is held at offset %d", partition, offset), func() bool {
		held, ok := heldOffsets(gate)[partition]
		require.False(r.t, j.Reached(partition, offset), "offset %d of partition %d went early", offset, partition)
		return ok && held == offset
	})
}

func (r *fixture) untilHandled(j *gated.Journal, partition int32, want []int64) {
	r.t.Helper()
	rig.Until(r.t, fmt.Sprintf("partition %d has had %d deliveries", partition, len(want)), func() bool { return len(j.Offsets(partition)) >= len(want) })
	require.Equal(r.t, want, j.Offsets(partition), "partition %d", partition)
}

// holds checks, from partition 0 up, that the offset is held and that each below it was handled once, in order.
func (s *gatedService) holds(offsets ...int64) {
	s.fixture.t.Helper()
	for p, offset := range offsets {
		s.fixture.untilHeld(s.gate, s.Journal, int32(p), offset)
		s.fixture.untilHandled(s.Journal, int32(p), rig.Offsets(0, offset))
	}
}

// finishes checks, from partition 0 up, that each offset below the end is handled once, in order.
func (s *gatedService) finishes(ends ...int64) {
	s.fixture.t.Helper()
	for p, end := range ends {
		s.fixture.untilHandled(s.Journal, int32(p), rig.Offsets(0, end))
	}
}
