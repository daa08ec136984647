package faults_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// replaceTopic deletes the topic and at once creates it again, empty.
func (p *pipeline) replaceTopic() {
	p.t.Helper()
	admin := rig.NewOperator(p.t, p.kafka.Brokers())
	admin.DeleteTopic(p.t, p.topic)
	admin.CreateTopic(p.t, p.topic, len(p.ends), nil)
	// Until the broker has acted on that, a record would go to the old topic.
	rig.Insist(p.t, func(ctx context.Context) error {
		ends, err := admin.Admin.ListEndOffsets(ctx, p.topic)
		if end, ok := ends.Lookup(p.topic, 0); !ok || end.Offset != 0 {
			return errors.Join(err, errors.New("the new topic is not there yet"))
		}
		return nil
	})
	p.startOver()
}

func (p *pipeline) startOver() {
	for partition := range p.ends {
		p.ends[partition] = 0
		p.done[partition].Store(0)
	}
	for _, s := range p.services {
		s.Forget()
	}
}

func TestTheTopicIsRecreated(t *testing.T) {
	onEmbedded(t, topicIsRecreated)
}

func topicIsRecreated(p *pipeline, f rig.Form) {
	p.produce(0, 30)
	p.serve(f, setup{})
	p.finish()

	p.replaceTopic()
	p.produce(0, 10)
	p.holds(0, 0, watermark.StateNeverCommitted)
	p.advance(5)
	p.finish()
}

// Apache Kafka shows the old commit for a moment. Here it shows it until the dependency commits again.
func TestTheTopicIsRecreatedAndTheOldCommitLingers(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		p.produce(0, 30)
		p.serve(f, setup{})
		p.finish()

		// With no word of the new topic's ID, only the offset's fall can give it away.
		oldID := cluster.TopicInfo(p.topic).TopicID
		rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.MetadataResponse) error {
			for i := range reply.Topics {
				reply.Topics[i].TopicID = oldID
			}
			return nil
		})
		rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.OffsetFetchResponse) error {
			if commit := &reply.Topics[0].Partitions[0]; commit.Offset < 0 {
				commit.Offset, commit.ErrorCode = 50, 0
			}
			return nil
		})
		p.replaceTopic()
		p.produce(0, 10)
		p.holds(0, 0, watermark.StateBeyondEnd)
		p.advance(5)
		p.finish()
	})
}

func TestTheTopicIsDeleted(t *testing.T) {
	onEmbedded(t, topicIsDeleted)
}

// The brokers create topics on demand, and the tracker's config allows it. The consumer's doesn't.
func topicIsDeleted(p *pipeline, f rig.Form) {
	t, admin := p.t, rig.NewOperator(p.t, p.kafka.Brokers())
	s := p.serve(f, setup{})
	p.finish()

	admin.DeleteTopic(t, p.topic)
	p.shows(0, watermark.StateTopicMissing, rig.Patience)
	require.Eventually(t, func() bool {
		return slices.ContainsFunc(s.log.Captured()[watermill.ErrorLogLevel], func(line watermill.CapturedMessage) bool {
			return line.Msg == "A dependency's topic does not exist" && line.Fields["topic"] == p.topic
		})
	}, rig.Patience, rig.Tick)
	time.Sleep(3 * time.Second)
	topics, err := admin.Admin.ListTopics(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, topics.Names(), p.topic)

	p.startOver()
	admin.CreateTopic(t, p.topic, 1, nil)
	p.produce(0, 10)
	p.holds(0, 0, watermark.StateNeverCommitted)
	p.finish()
}

// A broker that lags behind the controller, as one does after a restart, may not know the topic.
func TestTheTopicSeemsMissingForAMoment(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		p.serve(f, setup{})
		p.advance(5)

		caughtUp := rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.MetadataResponse) error {
			for i, topic := range reply.Topics {
				reply.Topics[i] = kmsg.MetadataResponseTopic{Topic: topic.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code}
			}
			return nil
		})
		p.holds(0, 5, watermark.StateTopicMissing)
		p.commit(0, 10)
		p.withholds(0, 5, 2*time.Second)
		caughtUp()
		p.releasesBy(0, 9, time.Now().Add(rig.Promptly))
		p.finish()
	})
}

// The middleware has no such test: nothing ends its wait for a message of the old topic.
func TestTheTopicIsRecreatedSmallerWhileTheSubscriberHolds(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		_, p := embedded(t, 3)
		s := p.serve(rig.AsSubscriber, setup{})
		p.advance(5)
		for partition := range int32(3) {
			p.awaitCommit(s, partition, 5)
		}

		p.ends = p.ends[:1]
		p.replaceTopic()
		p.produce(0, 10)
		p.holds(0, 0, watermark.StateNeverCommitted)
		p.finish()
		require.Eventually(t, func() bool { return len(s.gate.Status().Partitions) == 1 }, rig.Patience, rig.Tick)
	})
}
