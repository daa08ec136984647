package headgate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/promptcommit"
	"github.com/headgate/headgate/testing/support/gated"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// deployment is how a dependency is set up.
type deployment struct {
	wrapped bool
	initial int64
}

// deploy runs the graph as a Watermill service on a topic, and returns once it is reading.
func (r *fixture) deploy(topic string, d deployment) {
	r.t.Helper()
	config := r.subscriberConfig(r.graph)
	config.OverwriteSaramaConfig.Consumer.Offsets.Initial = d.initial
	// A commit at the same fake instant as a fetch could land in the middle of that batch.
	config.OverwriteSaramaConfig.Consumer.Offsets.AutoCommit.Interval = rig.FetchPause + time.Microsecond
	if d.wrapped {
		var err error
		config, err = promptcommit.Wrap(config, promptcommit.Config{}, nil)
		require.NoError(r.t, err)
	}
	subscriber, err := kafka.NewSubscriber(config, nil)
	require.NoError(r.t, err)
	router := message.NewDefaultRouter(nil)
	router.AddConsumerHandler("graph", topic, subscriber, func(*message.Message) error { return nil })
	rig.Run(r.t, router)
	time.Sleep(5 * time.Second) // sarama doesn't say when it has chosen its offset.
}

// alone returns the fixture with a tracker of its own, as a new process has.
func (r *fixture) alone() *fixture {
	process := *r
	process.tracker = rig.Tracker(r.t, watermark.Config{Brokers: r.Brokers()}, r.log)
	return &process
}

// marks waits for an offset of partition 0 to be handled, and describes the runs of messages that were marked.
func (r *fixture) marks(j *gated.Journal, last int64) string {
	r.t.Helper()
	rig.Until(r.t, fmt.Sprint("offset ", last, " is handled"), func() bool { return j.Reached(0, last) })
	var runs []string
	var first int64
	var previous watermark.EarlyReason
	for offset := range last + 2 {
		early, _ := j.WentEarly(offset)
		assert.Equal(r.t, early.Reason == watermark.EarlySkipped, early.Lacks(r.graph), "offset %d", offset)
		if early.Reason == previous {
			continue
		}
		if previous != "" {
			runs = append(runs, fmt.Sprintf("%d-%d %s", first, offset-1, previous))
		}
		first = offset
		previous = early.Reason
	}
	return strings.Join(runs, ", ")
}

// stopAt returns a handler that doesn't get past an offset until its subscription ends.
func stopAt(offset int64) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		if got, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context()); got < offset {
			return nil
		}
		<-msg.Context().Done()
		return msg.Context().Err()
	}
}

func TestWhatADependencyDeployedLateNeverReadIsMarked(t *testing.T) {
	for name, c := range map[string]struct {
		deployment
		want string
	}{
		"wrapped, at the newest":   {deployment{true, sarama.OffsetNewest}, "0-199 skipped"},
		"wrapped, at the oldest":   {deployment{true, sarama.OffsetOldest}, ""},
		"unwrapped, at the newest": {deployment{false, sarama.OffsetNewest}, "0-239 unproven"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.InBubbles(t, func(t *testing.T, form rig.Form) {
				r := newFixture(t, 200)
				s := r.start(gatedService{form: form})
				s.holds(0)
				time.Sleep(10 * time.Second)
				r.deploy(r.topic, c.deployment)
				r.Produce(t, r.topic, 0, 40)

				assert.Equal(t, c.want, r.marks(s.Journal, 239))
				if !c.wrapped {
					time.Sleep(time.Minute)
					assert.EqualValues(t, 240, s.gate.Status().Totals[0].EarlyUnproven)
					lines := r.log.Lines(watermill.ErrorLogLevel, "Releasing messages that a dependency may not have read")
					require.Len(t, lines, 1)
					assert.Subset(t, lines[0].Fields, watermill.LogFields{"group": r.graph, "first_unproven": int64(0), "last_unproven": int64(239)})
				}
			})
		})
	}
}

func TestWhatALaterStageDeployedLateNeverReadIsMarked(t *testing.T) {
	for name, c := range map[string]struct {
		deployment
		want string
	}{
		"wrapped, at the newest":   {deployment{true, sarama.OffsetNewest}, "0-19 skipped"},
		"wrapped, at the oldest":   {deployment{true, sarama.OffsetOldest}, ""},
		"unwrapped, at the newest": {deployment{false, sarama.OffsetNewest}, "0-19 unproven"},
	} {
		rig.Case(t, name, func(t *testing.T) {
			r := newFixture(t, 20)
			edges := r.TopicWith(t, 50)
			r.commit(r.aggregates, 20)
			chain := watermark.Dependency{Topic: r.topic, Group: r.aggregates, Then: []watermark.Stage{{Topic: edges, Group: r.graph}}}
			s := r.start(gatedService{form: rig.AsSubscriber, gate: r.gate(headgate.Config{Dependencies: []watermark.Dependency{chain}})})
			s.holds(0)
			time.Sleep(10 * time.Second)
			r.deploy(edges, c.deployment)
			r.Produce(t, edges, 0, 1)
			time.Sleep(5 * time.Second)
			r.Produce(t, r.topic, 0, 5)
			r.commit(r.aggregates, 25)
			assert.Equal(t, c.want, r.marks(s.Journal, 24))
		})
	}
}

func TestAllThatFollowsTwoDeletedRecordsIsMarked(t *testing.T) {
	for name, c := range map[string]struct {
		wrapped bool
		want    string
	}{
		"unwrapped": {false, "10-200 skipped"},
		"wrapped":   {true, "10-11 skipped"},
	} {
		rig.Case(t, name, func(t *testing.T) {
			r := newFixture(t, 200)
			r.commit(r.graph, 10)
			s := r.start(gatedService{form: rig.AsSubscriber})
			s.holds(10)
			r.DeleteBelow(t, r.topic, 0, 12)
			r.untilStatusHolds(s.gate.Status, watermark.StateDeletedUnread)
			r.deploy(r.topic, deployment{c.wrapped, sarama.OffsetNewest})
			r.Produce(t, r.topic, 0, 1)
			assert.Equal(t, c.want, r.marks(s.Journal, 200))
		})
	}
}

func TestASkipIsMarkedThoughTheHandlerWasBusy(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 111)
		r.commit(r.graph, 10)
		s := r.start(gatedService{form: form, handler: func(msg *message.Message) error {
			if offset, _ := kafka.MessagePartitionOffsetFromCtx(msg.Context()); offset == 9 {
				time.Sleep(15 * time.Second)
			}
			return nil
		}})
		s.finishes(10)
		time.Sleep(5 * time.Second)
		r.DeleteBelow(t, r.topic, 0, 60)
		time.Sleep(5 * time.Second)
		r.commit(r.graph, 111)
		assert.Equal(t, "10-110 skipped", r.marks(s.Journal, 110))
	})
}

func TestAMarkedRangeOutlivesARestart(t *testing.T) {
	for name, stopsAt := range map[string]int64{"part of the way through": 61, "before its first message": 9} {
		t.Run(name, func(t *testing.T) {
			rig.InBubbles(t, func(t *testing.T, form rig.Form) {
				r := newFixture(t, 210)
				r.commit(r.graph, 10)
				before := r.start(gatedService{form: form, handler: stopAt(stopsAt)})
				before.finishes(10)
				r.DeleteBelow(t, r.topic, 0, 13)
				time.Sleep(3 * time.Second)
				r.commit(r.graph, 200)
				time.Sleep(3 * time.Second)
				r.commit(r.graph, 210)
				before.stop()

				after := r.alone().start(gatedService{form: form})
				assert.Equal(t, fmt.Sprint(max(stopsAt, 13), "-199 skipped"), r.marks(after.Journal, 209))
				r.AwaitCommit(t, r.detector, r.topic, 0, 210)
				assert.NotContains(t, r.metadata(r.detector, r.topic), "skipped", "a range goes once it has been passed")
			})
		})
	}
}

func TestAnUnprovenRangeOfAChainOutlivesARestart(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, form rig.Form) {
		r := newFixture(t, 20)
		edges := r.TopicWith(t, 50)
		r.commit(r.aggregates, 20)
		config := headgate.Config{Dependencies: []watermark.Dependency{
			{Topic: r.topic, Group: r.aggregates, Then: []watermark.Stage{{Topic: edges, Group: r.graph}}},
		}}
		before := r.start(gatedService{form: form, gate: r.gate(config), handler: stopAt(5)})
		time.Sleep(15 * time.Second)
		r.Commit(t, r.graph, edges, 0, 50)
		before.finishes(6)
		before.stop()

		r.Produce(t, r.topic, 0, 5)
		r.commit(r.aggregates, 25)
		after := r.start(gatedService{form: form, gate: r.alone().gate(config)})
		assert.Equal(t, "5-19 unproven", r.marks(after.Journal, 24))
	})
}

// metadata returns that of a group's commit on partition 0.
func (r *fixture) metadata(group, topic string) string {
	r.t.Helper()
	commits, err := r.Admin.FetchOffsets(r.t.Context(), group)
	require.NoError(r.t, err)
	commit, _ := commits.Lookup(topic, 0)
	return commit.Metadata
}

func TestTheMarksOfCopiesOutliveARestart(t *testing.T) {
	rig.InForms(t, func(t *testing.T, form rig.Form) {
		r := newRecheckFixture(t, 10, 10)
		r.commit(r.graph, 2, 2)
		for partition := range int32(2) {
			for offset := int64(2); offset < 10; offset++ {
				r.writeCopies(r.at(partition, offset))
			}
		}
		read := func(process *fixture, handler message.NoPublishHandlerFunc) *gatedService {
			gate := process.gate(headgate.Config{Recheck: &headgate.Recheck{Topic: r.copies}})
			reader := *process
			reader.topic = r.copies
			return reader.start(gatedService{form: form, gate: gate, config: r.subscriberConfig(r.rechecker), handler: handler})
		}

		before := read(r.fixture, stopAt(2))
		r.DeleteBelow(t, r.topic, 0, 6)
		r.DeleteBelow(t, r.topic, 1, 6)
		rig.Eventually(t, func(c *assert.CollectT) {
			partitions := before.gate.Status().Recheck.Partitions
			require.Len(c, partitions, 2)
			for _, p := range partitions {
				assert.Equal(c, watermark.StateDeletedUnread, p.Dependencies[0].State)
			}
		})
		r.commit(r.graph, 7, 6)
		before.finishes(3)
		rig.Until(t, "the range of the partition whose copies are yet to come is stored", func() bool {
			return strings.Contains(r.metadata(r.rechecker, r.copies), "/1/skipped=2-5")
		})
		before.stop()

		r.commit(r.graph, 10, 10)
		after := read(r.alone(), nil)
		assert.Equal(t, "2-4 skipped, 8-11 skipped", r.marks(after.Journal, 15))
		r.AwaitCommit(t, r.rechecker, r.copies, 0, 16)
		assert.NotContains(t, r.metadata(r.rechecker, r.copies), "skipped", "the ranges go with the last copy")
	})
}
