package neighbors_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// noGate is the form of a service that has none.
const noGate rig.Form = "none"

var errRefused = errors.New("connection refused")

// service is a detector behind the group graph, whose commits and API the test plays.
type service struct {
	*rig.Kafka

	t                      *testing.T
	topic, graph, detector string
	partitions             int32
	end                    int64 // Every partition has so many records.

	graphAt     atomic.Int64 // It is never below the graph's commit.
	apiDown     atomic.Bool
	failedCalls atomic.Int64
	deadLetters deadLetters
	// work, if set, is what the handler does besides calling the API.
	work func(context.Context) error

	journal gated.Journal
	early   atomic.Int64 // It counts the messages that came before the graph had them, with no mark.
}

func newService(t *testing.T, partitions int32) *service {
	k := rig.New(t)
	return &service{
		Kafka: k, t: t, partitions: partitions, topic: k.Topic(t, int(partitions)),
		graph: k.Group(t, "graph"), detector: k.Group(t, "detector"),
	}
}

// handle is the service's handler, as the journal records it.
func (s *service) handle(msg *message.Message) error { return s.journal.Recording(s.detect)(msg) }

func (s *service) detect(msg *message.Message) error {
	ctx := msg.Context()
	offset, _ := kafka.MessagePartitionOffsetFromCtx(ctx)
	early, marked := headgate.EarlyFromCtx(ctx)
	if s.apiDown.Load() && !early.Lacks(s.graph) {
		s.failedCalls.Add(1)
		return headgate.Unavailable(ctx, s.graph, errRefused)
	}
	if s.work != nil {
		if err := s.work(ctx); err != nil {
			return err
		}
	}
	if !marked && offset >= s.graphAt.Load() {
		s.early.Add(1)
	}
	return nil
}

// instance is one process of the service.
type instance struct {
	gate *headgate.Gate
	log  *rig.Log
	stop func()
}

// setup says how an instance differs from one with the attached middleware alone.
type setup struct {
	form            rig.Form
	outside, inside []message.HandlerMiddleware
	config          func(*kafka.SubscriberConfig)
	gate            headgate.Config
}

func (s *service) start(with setup) *instance {
	s.t.Helper()
	config := rig.SubscriberConfig(s.Brokers(), s.detector)
	if with.config != nil {
		with.config(&config)
	}
	if with.gate.Groups == nil {
		with.gate.Groups = []string{s.graph}
	}
	in := &instance{log: rig.NewLog(s.t)}
	var subscriber message.Subscriber
	var err error
	switch with.form {
	case noGate:
		subscriber, err = kafka.NewSubscriber(config, nil)
	case rig.AsSubscriber, rig.AsBoth:
		var own *headgate.Subscriber
		own, err = headgate.NewSubscriber(config, with.gate, in.log)
		require.NoError(s.t, err)
		subscriber = own
		in.gate = own.Gate()
	default:
		in.gate, err = headgate.Attach(&config, with.gate, in.log)
		require.NoError(s.t, err)
		subscriber, err = kafka.NewSubscriber(config, nil)
	}
	require.NoError(s.t, err)

	router := message.NewDefaultRouter(nil)
	draining := &drainingSubscriber{Subscriber: subscriber}
	router.AddMiddleware(draining.count)
	router.AddMiddleware(with.outside...)
	if with.form != noGate && with.form != rig.AsSubscriber {
		router.AddMiddleware(in.gate.Middleware)
	}
	router.AddMiddleware(with.inside...)
	router.AddConsumerHandler("detect", s.topic, draining, s.handle)
	stopRouter := rig.Run(s.t, router)
	in.stop = func() {
		stopRouter()
		require.NoError(s.t, subscriber.Close())
		if in.gate != nil {
			require.NoError(s.t, in.gate.Close())
		}
	}
	s.t.Cleanup(in.stop)
	return in
}

// held returns how many partitions the instance holds for the graph.
func (in *instance) held() (n int) {
	for _, p := range in.gate.Status().Partitions {
		if slices.ContainsFunc(p.Dependencies, func(d watermark.Standing) bool { return d.Holding && d.State != watermark.StateAwaitingReading }) {
			n++
		}
	}
	return n
}

// shows reports whether the status has the state anywhere.
func (in *instance) shows(state watermark.State) bool {
	status := in.gate.Status()
	for _, p := range status.Partitions {
		if slices.ContainsFunc(p.Dependencies, func(d watermark.Standing) bool { return d.State == state }) {
			return true
		}
	}
	return slices.ContainsFunc(status.OwnHolds, func(h watermark.OwnHold) bool { return h.State == state })
}

// produce adds so many records to each partition.
func (s *service) produce(n int) {
	for p := range s.partitions {
		s.Produce(s.t, s.topic, p, n)
	}
	s.end += int64(n)
}

func (s *service) graphCommits(offset int64) {
	s.graphAt.Store(offset)
	s.CommitEach(s.t, s.graph, s.topic, slices.Repeat([]int64{offset}, int(s.partitions))...)
}

// settle waits until the service has committed every record, and fails if it is stuck.
func (s *service) settle() {
	s.t.Helper()
	for p := range s.partitions {
		s.within(3*time.Minute, "the service has committed every record", func() bool { return s.Committed(s.t, s.detector, s.topic, p) == s.end })
	}
}

func (s *service) within(limit time.Duration, what string, condition func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(100 * time.Millisecond) {
		require.True(s.t, time.Now().Before(deadline), "gave up after %s waiting until %s", limit, what)
	}
}

// unhandled counts the records from an offset on that the handler has not finished.
func (s *service) unhandled(from int64) (n int) {
	for p := range s.partitions {
		handledAt := s.journal.Handled(p)
		for offset := from; offset < s.end; offset++ {
			if handledAt[offset].IsZero() {
				n++
			}
		}
	}
	return n
}

func (s *service) counts() (deliveries, early int) {
	return int(s.journal.Count()), int(s.early.Load())
}

// handlesAll checks that every record from an offset on is handled, and that none is early or dead-lettered.
func (s *service) handlesAll(from int64) {
	s.t.Helper()
	s.settle()
	_, early := s.counts()
	require.Zero(s.t, early, "early")
	require.Zero(s.t, s.unhandled(from), "lost")
	require.Zero(s.t, s.deadLetters.Load(), "dead-lettered")
}
