package headgatetest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestAnOutageOfTheGraph(t *testing.T) {
	cluster := headgatetest.New(t)
	for _, topic := range []string{"payments", "payments.recheck", "waivers"} {
		cluster.NamedTopic(t, topic, 1)
	}
	var graphIsUp atomic.Bool
	gate, checks := runAML(t, cluster.Brokers(), &graphIsUp) // Your service, with a fake of the graph's API.

	// The graph committed a payment, and died.
	msg := cluster.Message(t, "payments", 0, []byte("payment"))
	cluster.CommitPast(t, "graph", msg)
	headgatetest.AwaitUnavailable(t, gate, "graph", msg)

	cluster.Waive(t, gate, "graph")
	require.Equal(t, "without the graph", headgatetest.Receive(t, checks))
	headgatetest.AwaitCopyHeld(t, gate, "graph", msg)

	graphIsUp.Store(true)
	require.Equal(t, "in full", headgatetest.Receive(t, checks))
	cluster.Enforce(t, gate, "graph")
}

// runAML stands for a service that is prepared for an outage.
func runAML(t *testing.T, brokers []string, graphIsUp *atomic.Bool) (*headgate.Gate, <-chan string) {
	config := rig.SubscriberConfig(brokers, "aml")
	gate, err := headgate.Attach(&config, headgate.Config{
		Name: "aml", Groups: []string{"graph"}, WaiverTopic: "waivers", Recheck: &headgate.Recheck{Topic: "payments.recheck"},
	}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, gate.Close()) })
	subscriber, err := kafka.NewSubscriber(config, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, subscriber.Close()) })

	checks := make(chan string, 10)
	detect := func(msg *message.Message) error {
		switch early, _ := headgate.EarlyFromCtx(msg.Context()); {
		case early.Lacks("graph"):
			checks <- "without the graph"
		case graphIsUp.Load():
			checks <- "in full"
		default:
			return headgate.Unavailable(msg.Context(), "graph", errors.New("connection refused"))
		}
		return nil
	}
	router := message.NewDefaultRouter(nil)
	router.AddMiddleware(gate.Middleware)
	router.AddConsumerHandler("detect", "payments", subscriber, detect)
	router.AddConsumerHandler("detect again", "payments.recheck", subscriber, detect)
	rig.Run(t, router)
	return gate, checks
}

// newGate depends on graph. The waiver topic may be empty.
func newGate(t *testing.T, cluster *headgatetest.Cluster, waiverTopic string, recheck *headgate.Recheck) *headgate.Gate {
	tracker := rig.Tracker(t, watermark.Config{Brokers: cluster.Brokers(), WaiverTopic: waiverTopic}, nil)
	gate, err := headgate.New(headgate.Config{
		Tracker: tracker, Name: "aml", Groups: []string{"graph"}, Position: headgatetest.Position, Recheck: recheck,
	}, nil)
	require.NoError(t, err)
	return gate
}

func TestWaiveAndEnforceReturnOnceTheGateFollows(t *testing.T) {
	t.Parallel()
	cluster := headgatetest.New(t)
	gate := newGate(t, cluster, cluster.Topic(t, 1), nil)
	cluster.Waive(t, gate, "graph")
	assert.True(t, gate.Status().Groups[0].Waived)
	cluster.Enforce(t, gate, "graph")
	assert.False(t, gate.Status().Groups[0].Waived)
}

func TestAMistakeInTheSetUpFailsWithNoWait(t *testing.T) {
	t.Setenv("HEADGATE_TEST_TIMEOUT", "1h")
	cluster := headgatetest.New(t)
	gate, msg := newGate(t, cluster, "", nil), cluster.Message(t, cluster.Topic(t, 1), 0, nil)
	noTopic := newGate(t, cluster, cluster.Group(t, "missing"), nil)
	closed := make(chan int)
	close(closed)
	for want, mistake := range map[string]func(testing.TB){
		`depends only on ["graph"]`: func(t testing.TB) { headgatetest.AwaitHeld(t, gate, "grpah", msg) },
		`can't waive group "grpah"`: func(t testing.TB) { cluster.Waive(t, gate, "grpah") },
		"set Config.WaiverTopic":    func(t testing.TB) { cluster.Enforce(t, gate, "graph") },
		`waiver topic "missing`:     func(t testing.TB) { cluster.Waive(t, noTopic, "graph") },
		"set Config.Recheck":        func(t testing.TB) { headgatetest.AwaitCopyHeld(t, gate, "graph", msg) },
		"the channel is closed":     func(t testing.TB) { headgatetest.Receive(t, closed) },
	} {
		assert.Contains(t, failure(t, mistake), want)
	}
	t.Setenv("HEADGATE_TEST_TIMEOUT", "soon")
	assert.Contains(t, failure(t, func(t testing.TB) { headgatetest.Receive(t, closed) }), `HEADGATE_TEST_TIMEOUT is "soon"`)
}

func TestAnOrdinaryHoldIsNeitherUnavailableNorACopys(t *testing.T) {
	cluster := headgatetest.New(t)
	gate := newGate(t, cluster, "", &headgate.Recheck{Topic: cluster.Topic(t, 1)})
	msg := cluster.Message(t, cluster.Topic(t, 1), 0, nil)
	rig.Go(t, func(ctx context.Context) error {
		delivery := msg.Copy()
		delivery.SetContext(ctx)
		_, err := gate.Middleware(message.PassthroughHandler)(delivery)
		return err
	})
	headgatetest.AwaitHeld(t, gate, "graph", msg)

	t.Setenv("HEADGATE_TEST_TIMEOUT", "200ms")
	assert.Regexp(t, `hold offset 0 of \S+ as unavailable; .*never_committed`, failure(t, func(t testing.TB) { headgatetest.AwaitUnavailable(t, gate, "graph", msg) }))
	assert.Contains(t, failure(t, func(t testing.TB) { headgatetest.AwaitCopyHeld(t, gate, "graph", msg) }), "hold the copy of offset 0")
	assert.Contains(t, failure(t, func(t testing.TB) { headgatetest.Receive(t, make(chan int)) }), "nothing was received")
}

func TestAWaitFailsAfterTenSeconds(t *testing.T) {
	t.Setenv("HEADGATE_TEST_BROKERS", "")
	t.Setenv("HEADGATE_TEST_TIMEOUT", "")
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		assert.NotEmpty(t, failure(t, func(t testing.TB) { headgatetest.Receive(t, make(chan int)) }))
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}
