package headgate_test

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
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

// gatedService is a router with one handler, "detect", on the rig's topic.
// Fill in what differs from the defaults, and give it to rig.start.
type gatedService struct {
	*journal

	form         gateForm
	gate         *headgate.Gate
	config       kafka.SubscriberConfig
	outer, inner []message.HandlerMiddleware // Before and after the gate's.
	handler      message.NoPublishHandlerFunc

	rig  *rig
	stop func()
}

func (r *rig) start(s gatedService) *gatedService {
	r.t.Helper()
	s.rig = r
	if s.journal == nil {
		s.journal = newJournal()
	}
	if s.gate == nil {
		s.gate = r.gate(headgate.Config{})
	}
	if s.config.Brokers == nil {
		s.config = r.subscriberConfig(r.detector)
	}
	router := r.router(s.form, s.gate, s.outer...)
	router.AddMiddleware(s.inner...)
	router.AddConsumerHandler("detect", r.topic, r.subscriber(s.form, s.gate, s.config), func(msg *message.Message) error {
		s.record(msg.Context())
		if s.handler != nil {
			return s.handler(msg)
		}
		return nil
	})
	s.stop = r.run(router)
	return &s
}

// router has the outer middleware, and then the gate's if the form has it.
func (r *rig) router(form gateForm, gate *headgate.Gate, outer ...message.HandlerMiddleware) *message.Router {
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(outer...)
	if form.middleware {
		router.AddMiddleware(gate.Middleware)
	}
	return router
}

// subscriber is the gate's if the form has it, and else Watermill's own.
func (r *rig) subscriber(form gateForm, gate *headgate.Gate, config kafka.SubscriberConfig) (subscriber message.Subscriber) {
	r.t.Helper()
	var err error
	if form.subscriber {
		subscriber, err = gate.NewSubscriber(config, nil)
	} else {
		subscriber, err = kafka.NewSubscriber(config, nil)
	}
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, subscriber.Close()) })
	return subscriber
}

// run starts a router. Stopping it fails the test if it runs into its CloseTimeout.
func (r *rig) run(router *message.Router) (stop func()) {
	r.t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	select {
	case <-router.Running():
	case err := <-ended:
		r.t.Fatalf("the router did not start: %v", err)
	}
	stop = sync.OnceFunc(func() {
		assert.NoError(r.t, router.Close())
		assert.NoError(r.t, <-ended)
	})
	r.t.Cleanup(stop)
	return stop
}

// untilHeld waits for the gate to hold an offset, and fails if the handler gets
// it. Watermill has one message out for each partition, so by then the journal
// has all that the partition will give.
func (r *rig) untilHeld(gate *headgate.Gate, j *journal, partition int32, offset int64) {
	r.t.Helper()
	r.until(fmt.Sprintf("partition %d is held at offset %d", partition, offset), func() bool {
		held, ok := heldOffsets(gate)[partition]
		require.False(r.t, j.reached(partition, offset), "offset %d of partition %d went early", offset, partition)
		return ok && held == offset
	})
}

func (r *rig) untilHandled(j *journal, partition int32, want []int64) {
	r.t.Helper()
	r.until(fmt.Sprintf("partition %d has had %d deliveries", partition, len(want)), func() bool { return len(j.handled(partition)) >= len(want) })
	require.Equal(r.t, want, j.handled(partition), "partition %d", partition)
}

// holds checks, from partition 0 up, that the offset is held and that each below it was handled once, in order.
func (s *gatedService) holds(offsets ...int64) {
	s.rig.t.Helper()
	for p, offset := range offsets {
		s.rig.untilHeld(s.gate, s.journal, int32(p), offset)
		s.rig.untilHandled(s.journal, int32(p), offsetRange(0, offset))
	}
}

// finishes checks, from partition 0 up, that each offset below the end is handled once, in order.
func (s *gatedService) finishes(ends ...int64) {
	s.rig.t.Helper()
	for p, end := range ends {
		s.rig.untilHandled(s.journal, int32(p), offsetRange(0, end))
	}
}
