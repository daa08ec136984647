package derived_test

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// This test needs ACLs, so it always has an embedded cluster of its own.
func TestOnlyAChainNeedsRead(t *testing.T) {
	t.Parallel()
	cluster := rig.NewSecured(t)
	cluster.CreateTopic(t, "payments", 1, nil)
	cluster.CreateTopic(t, "edges", 1, nil)
	cluster.Grant(t, rig.Right(kadm.OpDescribe).Topics("payments", "edges").Groups("extractor", "graph"))
	cluster.Begin(t).Write("payments", 0, 1, nil).Write("edges", 0, 1, nil).End(kgo.TryCommit)
	cluster.Commit(t, "extractor", "payments", 0, 1)
	cluster.Commit(t, "graph", "edges", 0, 1)

	tracker := rig.Tracker(t, cluster.TrackerConfig(), nil)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()

	last := watermark.Stage{Topic: "edges", Group: "graph"}
	d := newDetector(t, headgate.Config{
		Tracker:      tracker,
		Dependencies: []watermark.Dependency{{Topic: "payments", Group: "extractor", Then: []watermark.Stage{last}}},
		Position:     func(*message.Message) (watermark.Position, bool) { return watermark.Position{Topic: "payments"}, true },
	})
	msg := message.NewMessageWithContext(ctx, "payment", nil)
	go func() {
		_, _ = d.gate.Middleware(func(msg *message.Message) ([]*message.Message, error) { return nil, d.Handle(msg) })(msg)
	}()
	blocker := d.explains(hold{0, watermark.StateNotAuthorized, last, 0})
	assert.Contains(t, blocker.Detail, `needs Read on topic "edges"`)

	// The same tracker, groups and topics.
	assert.NoError(t, tracker.Wait(ctx, watermark.Position{Topic: "payments"}, watermark.Dependency{Topic: "payments", Group: "extractor"}))
	assert.NoError(t, tracker.Wait(ctx, watermark.Position{Topic: "edges"}, watermark.Dependency{Topic: "edges", Group: "graph"}))

	cluster.Grant(t, rig.Right(kadm.OpRead).Topics("edges"))
	d.released(1)
}
