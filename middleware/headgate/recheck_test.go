package headgate_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestEachEarlyMessageIsCheckedAgainOnFreshData(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 4)
		r.commit(r.graph, 1)
		gate := r.gate(headgate.Config{})
		var failed atomic.Bool
		s := r.start(gatedService{form: form, gate: gate, handler: func(msg *message.Message) error {
			offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
			assert.Equal(t, offset, r.published(), "the copy comes before the handler, and only for an early message")
			if offset == 2 && !failed.Swap(true) {
				return errors.New("once more")
			}
			return nil
		}})
		s.holds(1)
		require.NoError(t, gate.Waive(r.graph))
		r.AwaitCommit(t, r.detector, r.topic, 0, 4)
		require.Equal(t, []int64{0, 1, 2, 2, 3}, s.Offsets(0))

		c := r.recheck(form, gate, r.rechecker)
		assert.Equal(t, r.rechecker, c.holds(r.at(0, 1)).Held.ConsumerGroup)
		assert.Empty(t, heldOffsets(gate), "a copy shows as a live hold")
		r.commit(r.graph, 3)
		c.holds(r.at(0, 3), r.at(0, 1), r.at(0, 2))
		r.commit(r.graph, 4)
		c.has(r.at(0, 1), r.at(0, 2), r.at(0, 3))
		assert.EqualValues(t, 3, r.producer.calls.Load())
	}, rig.AsMiddleware, rig.AsSubscriber, rig.AsBoth)
}

func TestAStaleMessageIsCheckedAgainButItsCopyNeverGoesStale(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		r.commit(r.graph, 0)
		gate := r.gate(headgate.Config{ReleaseStaleAfter: 10 * time.Millisecond})
		r.start(gatedService{form: form, gate: gate}).finishes(1)
		c := r.recheck(form, gate, r.rechecker)
		c.holds(r.at(0, 0))
		time.Sleep(200 * time.Millisecond)
		assert.Empty(t, c.handled())
		r.commit(r.graph, 1)
		c.has(r.at(0, 0))
	})
}

func TestTheFleetsWaiverMakesCopiesAndReleasesNone(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	config := watermark.Config{Brokers: r.Brokers(), WaiverTopic: r.Topic(t, 1)}
	require.NoError(t, r.tracker.Close())
	r.tracker = rig.Tracker(t, config, r.log)
	gate := r.gate(headgate.Config{Name: "aml"})
	_, err := watermark.WaiveFleet(t.Context(), config, watermark.Waiver{Gate: "aml", Group: r.graph, Author: "test", Reason: "down", Until: time.Now().Add(time.Hour)})
	require.NoError(t, err)
	r.start(gatedService{form: rig.AsSubscriber, gate: gate}).finishes(1)
	c := r.recheck(rig.AsSubscriber, gate, r.rechecker)
	assert.False(t, c.holds(r.at(0, 0)).Waived)
	r.commit(r.graph, 1)
	c.has(r.at(0, 0))
}

func TestACopyWaitsForEveryStageOfAChain(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		edges, origin, extractor := r.Topic(t, 1), r.Topic(t, 1), r.Group(t, "extractor")
		r.Produce(t, edges, 0, 3)
		r.Produce(t, origin, 0, 2)
		r.commit(extractor, 1)
		r.Commit(t, r.graph, edges, 0, 2)
		r.Commit(t, r.aggregates, origin, 0, 2)
		gate := r.gate(headgate.Config{Waived: []string{r.graph, r.aggregates}, Dependencies: []watermark.Dependency{
			{Topic: r.topic, Group: extractor, Then: []watermark.Stage{{Topic: edges, Group: r.graph}}},
			{Topic: r.topic, Origin: origin, Group: r.aggregates},
		}})
		s := r.start(gatedService{form: form, gate: gate})
		s.finishes(1)
		c := r.recheck(form, gate, r.rechecker)
		rig.Until(t, "Then holds the copy", func() bool { return c.holds(r.at(0, 0)).Stage == watermark.Stage{Topic: edges, Group: r.graph} })
		r.Commit(t, r.graph, edges, 0, 3)
		c.has(r.at(0, 0))

		r.Produce(t, origin, 0, 1)
		r.commit(extractor, 1)
		r.Produce(t, r.topic, 0, 1)
		r.commit(extractor, 2)
		s.finishes(2)
		rig.Until(t, "Origin holds the copy", func() bool {
			return c.holds(r.at(0, 1), r.at(0, 0)).Stage == watermark.Stage{Topic: origin, Group: r.aggregates}
		})
		r.Commit(t, r.aggregates, origin, 0, 3)
		c.has(r.at(0, 0), r.at(0, 1))
	})
}

func TestCopiesOutOfOrderAndOfSeveralTopicsEachWaitForTheirOwn(t *testing.T) {
	t.Parallel()
	for name, grouped := range map[string]bool{"in a group": true, "with no group": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRecheckFixture(t, 9, 9)
			if !grouped {
				r.rechecker = ""
			}
			refund := watermark.Position{Topic: r.Topic(t, 1), Offset: 1}
			r.Produce(t, refund.Topic, 0, 2)
			r.commit(r.graph, 8, 2)
			all := []watermark.Position{r.at(0, 7), r.at(0, 3), r.at(0, 3), r.at(1, 2), refund, r.at(0, 8)}
			r.writeCopies(all...)

			c := r.recheck(rig.AsSubscriber, r.waivedGate(), r.rechecker)
			c.holds(all[3], all[:3]...)
			r.commit(r.graph, 8, 3)
			c.holds(all[4], all[:4]...)
			r.Commit(t, r.graph, refund.Topic, 0, 2)
			c.holds(all[5], all[:5]...)
			r.commit(r.graph, 9)
			c.has(all...)

			c.stop()
			rig.Until(t, "the originals' topics are forgotten", func() bool { return len(c.gate.Status().Recheck.Partitions) == 0 })
			assert.Zero(t, r.producer.calls.Load())
		})
	}
}

func TestANackedCopyIsJudgedAgainOnAFreshReading(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	r.commit(r.graph, 1)
	r.writeCopies(r.at(0, 0))
	var failed atomic.Bool
	c := r.recheck(rig.AsBoth, r.waivedGate(), r.rechecker, func(*message.Message) error {
		if failed.Swap(true) {
			return nil
		}
		r.commit(r.graph, 0)
		return errors.New("once more")
	})
	rig.Until(t, "the copy has failed", failed.Load)
	rig.Until(t, "the resend is held", func() bool { return c.holds(r.at(0, 0), r.at(0, 0)).State == watermark.StateRewound })
	r.commit(r.graph, 1)
	c.has(r.at(0, 0), r.at(0, 0))
	assert.Zero(t, r.producer.calls.Load())
}

func TestWaitingCopiesDelayNeitherLiveMessagesNorARebalance(t *testing.T) {
	inEitherProtocol(t, rig.AsSubscriber, func(t *testing.T, m *team) {
		r := m.withRecheck(kafka.DefaultMarshaler{})
		r.commit(r.graph, 0, 0, 0, 0)
		// One subscriber, and so one group, has both topics.
		join := func(j *gated.Journal) *headgate.Gate {
			gate := r.waivedGate()
			subscriber, router := rig.Subscriber(t, rig.AsSubscriber, gate, m.config(), nil), rig.Router(rig.AsSubscriber, gate)
			router.AddConsumerHandler("detect", r.topic, subscriber, j.Handle)
			router.AddConsumerHandler("recheck", r.copies, subscriber, m.Journal.Handle)
			rig.Run(t, router)
			return gate
		}
		first, second := &gated.Journal{}, &gated.Journal{}
		gate := join(first)
		r.Produce(t, r.topic, 0, 1)
		(&rechecker{fixture: r, gate: gate}).holds(r.at(0, 0))
		r.Produce(t, r.topic, 0, 20)
		r.AwaitCommit(t, r.detector, r.topic, 0, 21)

		join(second)
		rig.Until(t, "the second member handles live messages", func() bool {
			m.produce(1)
			return len(second.Offsets(0))+len(second.Offsets(1))+len(second.Offsets(2))+len(second.Offsets(3)) > 0
		})
		assert.Empty(t, m.Journal.Offsets(0), "a copy went early")
		assert.LessOrEqual(t, r.Committed(t, r.detector, r.copies, 0), int64(0), "a copy was committed unhandled")
	})
}

func TestAWaitingCopyIsLoggedButNotAsAnError(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	r.commit(r.graph, 1)
	gate := r.gate(headgate.Config{Dependencies: []watermark.Dependency{{Topic: r.topic, Group: r.graph}}, Waived: []string{r.graph}})
	rig.Until(t, "the commit is read", func() bool { return gate.Status().Recheck.Partitions[0].Watermark == 1 })
	r.commit(r.graph, 0) // For a live message, a rewind is an error after 2 s.
	rig.Until(t, "the fall is read", func() bool { return gate.Status().Recheck.Partitions[0].Watermark < 1 })
	r.writeCopies(r.at(0, 0))
	r.recheck(rig.AsSubscriber, gate, r.rechecker)
	line := r.log.Await(watermill.InfoLogLevel, "Recheck: Holding messages")
	assert.Equal(t, r.copies, line.Fields["recheck_topic"])
	assert.Contains(t, line.Fields["cause"], "rewound")
	assert.Empty(t, r.log.Lines(watermill.ErrorLogLevel, "Holding messages"))
}

func TestOnHoldEndCanTellACopy(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 0, 3)
	r.writeCopies(r.at(1, 2))
	var ended atomic.Bool
	c := r.recheck(rig.AsSubscriber, r.gate(headgate.Config{OnHoldEnd: func(ctx context.Context, hold headgate.Hold) {
		original, _ := headgate.RecheckFromCtx(ctx)
		assert.Equal(t, r.at(1, 2), original)
		assert.Equal(t, r.at(1, 2), hold.Position)
		ended.Store(true)
	}}), r.rechecker)
	c.holds(r.at(1, 2))
	r.commit(r.graph, 0, 3)
	c.has(r.at(1, 2))
	assert.True(t, ended.Load())
}

func TestAClosedGateHoldsCopiesToo(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	r.commit(r.graph, 1)
	r.writeCopies(r.at(0, 0))
	gate := r.waivedGate()
	require.NoError(t, gate.Close())
	assert.Equal(t, watermark.StateClosed, r.recheck(rig.AsSubscriber, gate, r.rechecker).holds(r.at(0, 0)).State)
}

func TestMistakesInRecheckAreRefusedBeforeKafkaIsAsked(t *testing.T) {
	t.Parallel()
	for want, recheck := range map[string]headgate.Recheck{
		"in Recheck: a topic is empty":                        {},
		`in Recheck: topic "copies " has space around it`:     {Topic: "copies "},
		`in Recheck: no topic can be named "a/b"`:             {Topic: "a/b"},
		`in Recheck: topic "rates" is in Ungated too`:         {Topic: "rates"},
		`in Recheck: topic "payments" is in Dependencies too`: {Topic: "payments"},
	} {
		_, err := headgate.NewSubscriber(kafka.SubscriberConfig{Brokers: []string{"no port"}, Unmarshaler: kafka.DefaultMarshaler{}}, headgate.Config{
			Dependencies: []watermark.Dependency{{Topic: "payments", Group: "graph"}}, Ungated: []string{"rates"}, Recheck: &recheck,
		}, nil)
		assert.ErrorContains(t, err, want)
	}
}

func TestCopiesOfOnePartitionKeepTheirKeyAndTheirOrder(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 0)
		r.AddPartitions(t, r.copies, 6)
		var originals []watermark.Position
		for offset := range int64(30) {
			// The order is the partition's, and so holds across keys.
			r.write(&kgo.Record{Key: fmt.Append(nil, "account ", offset/20)})
			originals = append(originals, r.at(0, offset))
		}
		gate := r.waivedGate()
		r.start(gatedService{form: form, gate: gate}).finishes(30)
		r.commit(r.graph, 30)
		c := r.recheck(form, gate, r.rechecker)
		c.has(originals...)
		assert.EqualValues(t, 30, r.published(), "all are on one partition")
		for offset, msg := range c.messages {
			key, _ := kafka.MessageKeyFromCtx(msg.Context())
			assert.Equal(t, fmt.Sprint("account ", offset/20), string(key))
		}
	})
}

func TestACopyNeverOvertakesItsOriginal(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 1)
		gate := r.waivedGate()
		finish := make(chan struct{})
		s := r.start(gatedService{form: form, gate: gate, handler: func(*message.Message) error {
			select {
			case <-finish:
			case <-t.Context().Done():
			}
			return nil
		}})
		s.finishes(1)
		r.commit(r.graph, 1)

		c := r.recheck(form, gate, r.rechecker)
		rig.Until(t, "the service's own group holds the copy", func() bool {
			require.Empty(t, c.handled(), "the copy came while its original was in the handler")
			return slices.ContainsFunc(gate.Status().Recheck.Partitions, func(p watermark.PartitionStatus) bool {
				own := p.Dependencies[len(p.Dependencies)-1]
				return own.Stage.Group == r.detector && own.Holding && own.State == watermark.StateBehind && len(p.Held) == 1
			})
		})
		close(finish)
		c.has(r.at(0, 0))
	})
}

// result is what a projection keeps for a user, with the offset of the event that it came from.
type result struct {
	offset int64
	value  string
}

// newProjection returns a handler that follows the manual's advice. The manual quotes it.
func newProjection(mu *sync.Mutex, results map[string]result) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		user := msg.Metadata.Get("user")
		value := string(msg.Payload)
		if _, early := headgate.EarlyFromCtx(msg.Context()); early {
			value += ", unchecked"
		}

		offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context())
		if original, isCopy := headgate.RecheckFromCtx(msg.Context()); isCopy {
			offset = original.Offset
		}
		mu.Lock() // In SQL, put the comparison in the UPDATE's WHERE.
		defer mu.Unlock()
		if offset >= results[user].offset {
			results[user] = result{offset: offset, value: value}
		}
		return nil
	}
}

func TestAResultThatGoesByItsOriginalsOffsetNeverReplacesALaterOne(t *testing.T) {
	rig.FastForwardInForms(t, func(t *testing.T, form rig.Form) {
		const users = 200
		r := newRecheckFixture(t, 0)
		send := func(event string, users int) {
			var records []*kgo.Record
			for user := range users {
				records = append(records, &kgo.Record{Value: []byte(event), Headers: []kgo.RecordHeader{{Key: "user", Value: fmt.Append(nil, user)}}})
			}
			r.write(records...)
		}
		var mu sync.Mutex
		results := map[string]result{}
		project := newProjection(&mu, results)
		gate := r.waivedGate()
		r.start(gatedService{form: form, gate: gate, handler: project})
		send("subscribed", users+1) // The last user stays.
		r.AwaitCommit(t, r.detector, r.topic, 0, users+1)

		require.NoError(t, gate.Enforce(r.graph))
		send("unsubscribed", users)
		r.commit(r.graph, 2*users+1)
		r.AwaitCommit(t, r.detector, r.topic, 0, 2*users+1)
		r.recheck(form, gate, r.rechecker, project)
		r.AwaitCommit(t, r.rechecker, r.copies, 0, users+1)

		mu.Lock()
		defer mu.Unlock()
		for user := range users {
			require.Equal(t, "unsubscribed", results[fmt.Sprint(user)].value)
		}
		assert.Equal(t, result{offset: users, value: "subscribed"}, results[fmt.Sprint(users)])
	})
}

// seenKeys is a Deduplicator's store, whose keys expire when the test says so. It drops
// only copies, since the join of their handler may make the original come again.
type seenKeys struct {
	sync.Map

	copies string // It is the recheck topic.
}

func (s *seenKeys) IsDuplicate(ctx context.Context, key string) (bool, error) {
	_, seen := s.LoadOrStore(key, true)
	return seen && message.SubscribeTopicFromCtx(ctx) == s.copies, nil
}

func TestACopyThatADeduplicatorDropsComesAgainUntilItReachesTheGate(t *testing.T) {
	t.Parallel()
	r := newRecheckFixture(t, 1)
	gate := r.waivedGate()
	seen := &seenKeys{copies: r.copies}
	// Each handler would write its defaults into the Deduplicator, with no lock, so all fields are set.
	deduplicator := &middleware.Deduplicator{
		KeyFactory: middleware.NewMessageHasherAdler32(math.MaxInt64),
		Repository: seen,
		Timeout:    time.Minute,
	}
	router := rig.Router(rig.AsMiddleware, gate, deduplicator.Middleware)
	subscriber := rig.Subscriber(t, rig.AsMiddleware, gate, r.subscriberConfig(r.detector), nil)
	copies := &gated.Journal{}
	router.AddConsumerHandler("detect", r.topic, subscriber, new(gated.Journal).Handle)
	router.AddConsumerHandler("detect again", r.copies, subscriber, copies.Handle)
	rig.Run(t, router)
	r.AwaitCommit(t, r.detector, r.topic, 0, 1)
	r.commit(r.graph, 1)

	rig.Until(t, "the gate notices the ack", func() bool {
		require.LessOrEqual(t, r.Committed(t, r.detector, r.copies, 0), int64(0), "the copy was committed unchecked")
		return slices.ContainsFunc(gate.Status().OwnHolds, func(h watermark.OwnHold) bool {
			return h.Topic == r.copies && h.State == watermark.StateAckedWhileHeld && strings.Contains(h.Detail, "Deduplicator")
		})
	})
	seen.Clear()
	r.untilHandled(copies, 0, []int64{0})
	r.AwaitCommit(t, r.detector, r.copies, 0, 1)
	r.untilOwnHolds(gate, watermark.StateAckedWhileHeld, 0)
}
