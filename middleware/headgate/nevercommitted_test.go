package headgate_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

const neverCommittedLine = "A dependency has never committed on a topic that has records"

// subscribeLogged gives the subscriber the fixture's log. Its group has handled all there is, so no message is held.
func (r *fixture) subscribeLogged(config headgate.Config, ends ...int64) {
	r.commit(r.detector, ends...)
	config.Tracker = r.tracker
	subscriber, err := headgate.NewSubscriber(r.subscriberConfig(r.detector), config, r.log)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, subscriber.Close()) })
	_, err = subscriber.Subscribe(r.t.Context(), r.topic)
	require.NoError(r.t, err)
}

func TestSubscribeLogsOnlyTheDependencyThatNeverCommitted(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 3, 0, 3)
		r.commit(r.graph, 1) // One partition is enough to show that it isn't misspelt.
		r.subscribeLogged(headgate.Config{Groups: []string{r.graph, r.aggregates, "retired"}, Waived: []string{"retired"}}, 3, 0, 3)

		line := r.log.Await(watermill.ErrorLogLevel, neverCommittedLine)
		assert.Equal(t, r.aggregates, line.Fields["group"])
		assert.Equal(t, r.topic, line.Fields["topic"])
		time.Sleep(time.Second)
		assert.Len(t, r.log.Lines(watermill.ErrorLogLevel, neverCommittedLine), 1)
	})
}

func TestSubscribeLogsALaterStageThatNeverCommitted(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 3)
		edges := r.Topic(t, 2)
		r.Produce(t, edges, 1, 3)
		r.commit(r.aggregates, 3)
		r.subscribeLogged(headgate.Config{Dependencies: []watermark.Dependency{
			{Topic: r.topic, Group: r.aggregates, Then: []watermark.Stage{{Topic: edges, Group: r.graph}}},
		}}, 3)

		line := r.log.Await(watermill.ErrorLogLevel, neverCommittedLine)
		assert.Equal(t, r.graph, line.Fields["group"])
		assert.Equal(t, edges, line.Fields["topic"])
	})
}

func TestSubscribeLogsNothingForAnEmptyTopic(t *testing.T) {
	rig.FastForward(t, func(t *testing.T) {
		r := newFixture(t, 0, 0)
		r.subscribeLogged(headgate.Config{Groups: []string{r.graph}}, 0, 0)
		time.Sleep(2 * time.Second)
		assert.Empty(t, r.log.Lines(watermill.ErrorLogLevel, neverCommittedLine))
	})
}
