package headgatetest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// AwaitHeld returns once the gate, a *headgate.Gate, has read the group's commit
// and holds msg because of it. The message must come from [Cluster.Publish] or
// [Cluster.Message], and be the first on its partition that is held.
//
// It fails the test after a minute, or when the test's context ends. So unlike a
// check that nothing was handled, it can't pass with no gate, with the wrong
// group, or because the service is slow to start.
func AwaitHeld(t testing.TB, gate interface{ Status() watermark.Status }, group string, msg *message.Message) {
	t.Helper()
	at := mustPosition(t, msg)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		var standings []watermark.Standing
		for _, p := range gate.Status().Partitions {
			if p.Topic == at.Topic && p.Partition == at.Partition {
				standings = p.Dependencies
			}
		}
		if slices.ContainsFunc(standings, func(s watermark.Standing) bool {
			return s.Holding && s.Held.Offset == at.Offset && s.Stage.Group == group && s.State != watermark.StateAwaitingReading
		}) {
			return
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			t.Fatalf("headgatetest: group %q doesn't hold offset %d of %s/%d; the gate's dependencies there: %v",
				group, at.Offset, at.Topic, at.Partition, standings)
		}
	}
}

// EarlyContext returns the context of a message that went early with the given
// groups behind it, for a handler's unit test. headgate.EarlyFromCtx reads it.
// Each group stands as a direct dependency with no topic and no offsets.
func EarlyContext(ctx context.Context, reason watermark.EarlyReason, group string, more ...string) context.Context {
	early := watermark.Early{Reason: reason}
	for _, name := range append([]string{group}, more...) {
		early.Behind = append(early.Behind, watermark.Standing{
			Dependency: watermark.Dependency{Group: name}, Stage: watermark.Stage{Group: name},
			State: watermark.StateBehind, Waived: reason == watermark.EarlyWaived,
			Watermark: -1, Committed: -1, Needed: -1, End: -1,
		})
	}
	var key *watermark.Early // The gate's own.
	return context.WithValue(ctx, key, early)
}

// RecheckContext returns the context of a copy whose original lay at the given
// position, for a handler's unit test. headgate.RecheckFromCtx reads it.
func RecheckContext(ctx context.Context, original watermark.Position) context.Context {
	var key *watermark.Position // The gate's own.
	return context.WithValue(ctx, key, original)
}
