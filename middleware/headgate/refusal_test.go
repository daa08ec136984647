package headgate_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// gochannel resends a Nacked message at once, so the pace is the gate's.
func TestARefusedMessageComesBackAtAGentlePace(t *testing.T) {
	t.Parallel()
	r := newFixture(t, 1)
	at := func(position watermark.Position) func(*message.Message) (watermark.Position, bool) {
		return func(*message.Message) (watermark.Position, bool) { return position, true }
	}
	for cause, position := range map[string]func(*message.Message) (watermark.Position, bool){
		"has no Kafka position":     nil,
		"no dependency names topic": at(watermark.Position{Topic: "uncovered"}),
		"offset -1":                 at(watermark.Position{Topic: r.topic, Offset: -1}),
	} {
		t.Run(cause, func(t *testing.T) {
			gate := r.gate(headgate.Config{Dependencies: []watermark.Dependency{{Topic: r.topic, Group: r.graph}}, Position: position})
			bus, errs := gochannel.NewGoChannel(gochannel.Config{}, nil), make(chan error)
			router := rig.Router(rig.AsMiddleware, gate, reportErrors(errs))
			router.AddConsumerHandler("gated", r.topic, bus, newJournal().handle)
			defer rig.Run(t, router)()

			began := time.Now()
			require.NoError(t, bus.Publish(r.topic, message.NewMessage("uuid-1", nil)))
			for range 3 {
				assert.ErrorContains(t, <-errs, cause)
			}
			assert.Greater(t, time.Since(began), 300*time.Millisecond, "three deliveries")
		})
	}
}

func TestARefusalDoesNotDelayAShutdown(t *testing.T) {
	t.Parallel()
	gate := newFixture(t, 0).gate(headgate.Config{})
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		began := time.Now()
		assert.ErrorContains(t, passThrough(ctx, t, gate), "has no Kafka position")
		assert.Equal(t, time.Millisecond, time.Since(began))
	})
}
