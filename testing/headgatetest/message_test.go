package headgatetest_test

import (
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/watermark"
)

func TestHeldOnGoChannelUntilTheDependencyCommits(t *testing.T) {
	cluster := headgatetest.New(t)
	topic, graph := cluster.Topic(t, 1), cluster.Group(t, "graph")
	gate, pubSub, handled := runService(t, cluster, topic, graph)

	msg := cluster.Message(t, topic, 0, []byte("payment"))
	require.NoError(t, pubSub.Publish(topic, msg))
	headgatetest.AwaitHeld(t, gate, graph, msg)
	require.Empty(t, handled)

	cluster.CommitPast(t, graph, msg)
	require.Eventually(t, func() bool { return len(handled) == 1 }, time.Minute, 10*time.Millisecond)
}

// runService stands for the service under test: a gated router, here on gochannel.
func runService(t *testing.T, cluster *headgatetest.Cluster, topic, dependency string) (*headgate.Gate, message.Publisher, <-chan *message.Message) {
	tracker, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, tracker.Close()) })
	gate, err := headgate.New(headgate.Config{
		Tracker:  tracker,
		Groups:   []string{dependency},
		Position: headgatetest.Position,
	}, nil)
	require.NoError(t, err)

	pubSub, handled := gochannel.NewGoChannel(gochannel.Config{}, nil), make(chan *message.Message, 1)
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(gate.Middleware)
	router.AddConsumerHandler("detector", topic, pubSub, func(msg *message.Message) error {
		handled <- msg
		return nil
	})
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, router.Run(t.Context())) })
	t.Cleanup(running.Wait)
	<-router.Running()
	return gate, pubSub, handled
}

func TestAMessageStandsForARealRecord(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic, group := cluster.Topic(t, 2), cluster.Group(t, "graph")
	cluster.Produce(t, topic, 1, 1)
	msg := cluster.Message(t, topic, 1, []byte("payment"))

	position, ok := headgatetest.Position(msg.Copy())
	require.True(t, ok)
	assert.Equal(t, watermark.Position{Topic: topic, Partition: 1, Offset: 1}, position)
	records := subscribe(t, cluster, "", topic)
	receive(t, records)
	record := receive(t, records)
	assert.Equal(t, msg.UUID, record.UUID)
	assert.Equal(t, msg.Payload, record.Payload)

	cluster.CommitPast(t, group, msg)
	assert.EqualValues(t, 2, cluster.Committed(t, group, topic, 1))

	_, ok = headgatetest.Position(record)
	assert.False(t, ok)
	assert.Contains(t, failure(t, func(t testing.TB) { cluster.CommitPast(t, group, record) }), "has no position")
}
