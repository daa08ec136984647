package headgatetest_test

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAPaymentWaitsAMinuteAtMost(t *testing.T) {
	headgatetest.Bubble(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		cluster.NamedTopic(t, "payments", 1)
		saramaConfig := cluster.Configure(kafka.DefaultSaramaSubscriberConfig())
		gate, early := runFraud(t, cluster.Brokers(), saramaConfig) // Your service, with ReleaseStaleAfter: time.Minute.

		msg := cluster.Message(t, "payments", 0, []byte("payment"))
		headgatetest.AwaitHeld(t, gate, "graph", msg)
		time.Sleep(59 * time.Second)
		require.Empty(t, early)
		require.Equal(t, watermark.EarlyStale, headgatetest.Receive(t, early).Reason)
	})
}

// runFraud stands for a service that would rather be early than late.
func runFraud(t *testing.T, brokers []string, saramaConfig *sarama.Config) (*headgate.Gate, <-chan headgate.Early) {
	saramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
	config := kafka.SubscriberConfig{
		Brokers: brokers, ConsumerGroup: "fraud", Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: saramaConfig,
	}
	gate, err := headgate.Attach(&config, headgate.Config{Groups: []string{"graph"}, ReleaseStaleAfter: time.Minute}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, gate.Close()) })
	subscriber, err := kafka.NewSubscriber(config, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, subscriber.Close()) })

	marks := make(chan headgate.Early, 1)
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(gate.Middleware)
	router.AddConsumerHandler("detect", "payments", subscriber, func(msg *message.Message) error {
		early, _ := headgate.EarlyFromCtx(msg.Context())
		marks <- early
		return nil
	})
	rig.Run(t, router)
	return gate, marks
}

// A cleanup or a finalizer would run outside the bubble, and crash the process as it touched a channel inside.
func TestAGateInABubbleOutlastsGarbageCollections(t *testing.T) {
	for range 3 {
		headgatetest.Bubble(t, func(t *testing.T) {
			cluster := headgatetest.New(t)
			cluster.NamedTopic(t, "payments", 1)
			gate, early := runFraud(t, cluster.Brokers(), cluster.Configure(kafka.DefaultSaramaSubscriberConfig()))
			msg := cluster.Message(t, "payments", 0, nil)
			headgatetest.AwaitHeld(t, gate, "graph", msg)
			runtime.GC()
			cluster.CommitPast(t, "graph", msg)
			assert.Zero(t, headgatetest.Receive(t, early))
		})
		runtime.GC()
	}
}

// With -race and two threads, this crashes Go 1.26's race detector.
func TestTimersThatAreDueTogetherAllFire(t *testing.T) {
	const goroutines, timers = 8, 5000
	threads := runtime.GOMAXPROCS(0)
	headgatetest.Bubble(t, func(t *testing.T) {
		var fired atomic.Int64
		var running sync.WaitGroup
		for range goroutines {
			running.Go(func() {
				for range timers {
					<-time.After(0)
					fired.Add(1)
				}
			})
		}
		running.Wait()
		assert.EqualValues(t, goroutines*timers, fired.Load())
	})
	assert.Equal(t, threads, runtime.GOMAXPROCS(0), "the other tests have their threads back")
}

func TestABubblesClusterIsEmbeddedAndOnNoSocket(t *testing.T) {
	t.Setenv("HEADGATE_TEST_BROKERS", "not an address")
	headgatetest.Bubble(t, func(t *testing.T) {
		cluster := headgatetest.New(t)
		_, err := watermark.NewTracker(watermark.Config{Brokers: cluster.Brokers()}, nil)
		assert.ErrorContains(t, err, "invalid port")
	})
}

func TestConfigureChangesNothingOutsideABubble(t *testing.T) {
	t.Parallel()
	config := headgatetest.New(t).Configure(sarama.NewConfig())
	assert.False(t, config.Net.Proxy.Enable)
	assert.Equal(t, sarama.NewConfig().Consumer.MaxWaitTime, config.Consumer.MaxWaitTime)
}

// It isn't parallel, since it publishes in a bubble.
func TestWatermillsPublisherWorksInOneBubbleAfterAnotherAndThenOutside(t *testing.T) {
	publish := func(t *testing.T) {
		cluster := headgatetest.New(t)
		config := cluster.Configure(kafka.DefaultSaramaSyncPublisherConfig())
		publisher, err := kafka.NewPublisher(kafka.PublisherConfig{
			Brokers: cluster.Brokers(), Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: config,
		}, nil)
		require.NoError(t, err)
		require.NoError(t, publisher.Publish(cluster.Topic(t, 1), message.NewMessage("payment", nil)))
		require.NoError(t, publisher.Close())
	}
	for range 3 {
		headgatetest.Bubble(t, publish)
		headgatetest.Bubble(t, publish)
		publish(t)
	}
}
