package headgatetest_test

import (
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
)

const patience = time.Minute

func TestMain(m *testing.M) { rig.Main(m, 8) }

// subscribe reads a topic from its start, in a group, on Watermill's default config.
func subscribe(t *testing.T, cluster *headgatetest.Cluster, group, topic string) <-chan *message.Message {
	config := kafka.DefaultSaramaSubscriberConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	subscriber, err := kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: cluster.Brokers(), ConsumerGroup: group, OverwriteSaramaConfig: config, Unmarshaler: kafka.DefaultMarshaler{},
	}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, subscriber.Close()) })
	messages, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	return messages
}

func receive(t *testing.T, messages <-chan *message.Message) *message.Message {
	t.Helper()
	select {
	case msg := <-messages:
		msg.Ack()
		return msg
	case <-time.After(patience):
		require.FailNow(t, "no message")
		return nil
	}
}

func newClient(t *testing.T, cluster *headgatetest.Cluster) sarama.Client {
	client, err := sarama.NewClient(cluster.Brokers(), kafka.DefaultSaramaSubscriberConfig())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func TestWatermillPublishesConsumesAndCommits(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic, group := cluster.Topic(t, 1), cluster.Group(t, "reader")
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Brokers: cluster.Brokers(), Marshaler: kafka.DefaultMarshaler{}}, nil)
	require.NoError(t, err)
	require.NoError(t, publisher.Publish(topic, message.NewMessage("first", []byte("hello"))))
	require.NoError(t, publisher.Close())
	cluster.Produce(t, topic, 0, 2000)

	messages := subscribe(t, cluster, group, topic)
	assert.Equal(t, "first", receive(t, messages).UUID)
	uuids := map[string]bool{}
	for i := range 2000 {
		msg := receive(t, messages)
		require.Equal(t, fmt.Sprint(i), string(msg.Payload))
		uuids[msg.UUID] = true
	}
	assert.Len(t, uuids, 2000)
	require.Eventually(t, func() bool { return cluster.Committed(t, group, topic, 0) == 2001 }, patience, 50*time.Millisecond)

	assert.Contains(t, failure(t, func(t testing.TB) { cluster.Commit(t, group, topic, 0, 1) }), "has members")
}

func TestCommitMovesEitherWay(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic, group := cluster.Topic(t, 2), cluster.Group(t, "graph")
	assert.True(t, strings.HasPrefix(group, "graph"))
	assert.NotEqual(t, group, cluster.Group(t, "graph"))
	assert.EqualValues(t, -1, cluster.Committed(t, group, topic, 1))

	for _, offset := range []int64{30, 0, 1 << 40} {
		cluster.Commit(t, group, topic, 1, offset)
		assert.Equal(t, offset, cluster.Committed(t, group, topic, 1))
	}
	assert.EqualValues(t, -1, cluster.Committed(t, group, topic, 0))
}

func TestAddedPartitionsWorkAtOnce(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	topic, group := cluster.Topic(t, 1), cluster.Group(t, "graph")
	cluster.Produce(t, topic, 0, 1)

	cluster.AddPartitions(t, topic, 3)
	cluster.Produce(t, topic, 2, 5)
	cluster.Commit(t, group, topic, 2, 4)

	end, err := newClient(t, cluster).GetOffset(topic, 2, sarama.OffsetNewest)
	require.NoError(t, err)
	assert.EqualValues(t, 5, end)
	assert.EqualValues(t, 4, cluster.Committed(t, group, topic, 2))
}

func TestEmbeddedClusterCreatesUnknownTopics(t *testing.T) {
	t.Parallel()
	cluster, err := headgatetest.Start()
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	assert.Len(t, cluster.Brokers(), 3)

	partitions, err := newClient(t, cluster).Partitions("unknown")
	require.NoError(t, err)
	assert.Len(t, partitions, 1)
}

func TestNewUsesTheClusterInTheEnvironmentAndCleansUp(t *testing.T) {
	shared, err := headgatetest.Start()
	require.NoError(t, err)
	t.Cleanup(shared.Close)
	t.Setenv("HEADGATE_TEST_BROKERS", strings.Join(shared.Brokers(), ", "))
	topics := func(t *testing.T) []string {
		names, err := newClient(t, shared).Topics()
		require.NoError(t, err)
		return names
	}

	t.Run("a test", func(t *testing.T) {
		topic := headgatetest.New(t).Topic(t, 1)
		assert.Equal(t, []string{topic}, topics(t))
	})
	assert.Empty(t, topics(t))
}

func TestMistakesNameTheirCause(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	_, err = headgatetest.Connect(listener.Addr().String())
	assert.ErrorContains(t, err, "no broker answers at ["+listener.Addr().String())
	_, err = headgatetest.Connect()
	assert.ErrorContains(t, err, "address is missing")

	cluster := headgatetest.New(t)
	topic := cluster.Topic(t, 1)
	assert.Contains(t, failure(t, func(t testing.TB) { cluster.Topic(t, 0) }), "0 partitions")
	assert.Contains(t, failure(t, func(t testing.TB) { cluster.Produce(t, topic, 7, 1) }), topic+"/7")
	assert.Contains(t, failure(t, func(t testing.TB) { cluster.Commit(t, "graph", topic, 7, 1) }), "no such topic or partition")
}

// failure returns the message with which f fails its test.
func failure(t *testing.T, f func(testing.TB)) string {
	recorder := &fatalRecorder{TB: t}
	var wg sync.WaitGroup
	wg.Go(func() { f(recorder) })
	wg.Wait()
	return recorder.message
}

type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatalf(format string, args ...any) {
	r.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}
