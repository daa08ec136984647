package derived_test

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

var errTryLater = errors.New("try later")

func TestRecipeForTheGatedServicesOwnRetryTopic(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	payments, retries, graph := b.Topic(t, 1), b.Topic(t, 1), b.Group(t, "graph")
	dependencies := []watermark.Dependency{
		{Topic: payments, Group: graph},
		{Topic: retries, Origin: payments, Group: graph},
	}
	d := newDetector(t, headgate.Config{Tracker: b.tracker(), Dependencies: dependencies})

	var attempts atomic.Int64
	fail := make(chan struct{})
	detect := func(msg *message.Message) error {
		if attempts.Add(1) > 1 {
			return d.Handle(msg)
		}
		select {
		case <-fail:
		case <-msg.Context().Done():
		}
		return errTryLater
	}
	gate := d.gate
	publisher := rig.Publisher(b.t, b.Brokers())
	subscriber := b.gatedSubscriber(rig.AsMiddleware, gate)
	retrySubscriber := b.gatedSubscriber(rig.AsMiddleware, gate)
	b.serve(func(router *message.Router) {
		toRetries, err := middleware.PoisonQueue(publisher, retries)
		require.NoError(t, err)
		router.AddConsumerHandler("detect", payments, subscriber, detect).AddMiddleware(toRetries, gate.Middleware)
		router.AddConsumerHandler("detect again", retries, retrySubscriber, detect).AddMiddleware(gate.Middleware)
	})
	b.Produce(t, payments, 0, 1)
	b.Commit(t, graph, payments, 0, 1)
	require.Eventually(t, func() bool { return attempts.Load() == 1 }, rig.Patience, rig.Tick)

	// The graph starts to rebuild between the two attempts.
	b.Commit(t, graph, payments, 0, 0)
	close(fail)
	blocker := d.explains(hold{0, watermark.StateRewound, watermark.Stage{Topic: payments, Group: graph}, 0})
	assert.Equal(t, retries, blocker.Dependency.Topic)
	b.Commit(t, graph, payments, 0, 1)
	d.released(1)
}

func TestRecipeForADependencyWithARetryTopic(t *testing.T) {
	rig.InForms(t, func(t *testing.T, f rig.Form) {
		b := newBroker(t)
		payments, retries := b.Topic(t, 1), b.Topic(t, 2)
		graph, graphRetries := b.Group(t, "graph"), b.Group(t, "graph-retries")
		var recovered atomic.Bool
		var stored atomic.Int64
		addToGraph := func(msg *message.Message) error {
			if string(msg.Payload) == "1" && !recovered.Load() {
				return errTryLater
			}
			stored.Add(1)
			return nil
		}
		publisher, plain, plainRetries := rig.Publisher(b.t, b.Brokers()), b.subscriber(graph), b.subscriber(graphRetries)
		b.serve(func(router *message.Router) {
			toRetries, err := middleware.PoisonQueue(publisher, retries)
			require.NoError(t, err)
			router.AddConsumerHandler("add", payments, plain, addToGraph).AddMiddleware(toRetries)
			router.AddConsumerHandler("add again", retries, plainRetries, addToGraph)
		})
		dependencies := []watermark.Dependency{
			{Topic: payments, Group: graph, Then: []watermark.Stage{{Topic: retries, Group: graphRetries}}},
		}
		tracker := b.tracker()
		d := b.detect(f, tracker, func(msg *message.Message) {
			assert.True(t, string(msg.Payload) != "1" || stored.Load() == 3, "released while the payment waited to be retried")
		}, dependencies...)
		control := b.detect(f, tracker, nil, watermark.Dependency{Topic: payments, Group: graph})

		require.NoError(t, publisher.Publish(payments, newMessage("0")))
		d.released(1)
		require.NoError(t, publisher.Publish(payments, newMessage("1"), newMessage("2")))
		control.released(3)
		rig.Eventually(t, func(c *assert.CollectT) {
			blockers := d.blockers()
			require.Len(c, blockers, 1)
			assert.Equal(c, watermark.StateNeverCommitted, blockers[0].State)
			assert.Equal(c, dependencies[0].Then[0], blockers[0].Stage)
		})
		assert.EqualValues(t, 1, d.Count())

		recovered.Store(true)
		d.released(3)
	})
}

func TestTheManualsRecipesAreTheseTests(t *testing.T) {
	t.Parallel()
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	_, recipes, _ := strings.Cut(read("../../../docs/derived-topics.md"), "## Retry topics")
	tested := read("retry_test.go") + read("../../support/rig/router.go")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(recipes, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		for line := range strings.Lines(block[1]) {
			assert.True(t, strings.Contains(tested, strings.TrimSpace(line)), "not tested: %s", line)
		}
	}
}
