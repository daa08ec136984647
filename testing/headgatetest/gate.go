package headgatetest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// AwaitHeld returns once the gate, a *headgate.Gate, has read the group's commit
// and holds msg because of it. The message must come from [Cluster.Publish] or
// [Cluster.Message], and be the first on its partition that is held.
//
// Unlike a check that nothing was handled, it can't pass with no gate, with the
// wrong group, or because the service is slow to start. It fails the test at once
// if the gate doesn't depend on the group, and otherwise as the package's doc says.
func AwaitHeld(t testing.TB, gate interface{ Status() watermark.Status }, group string, msg *message.Message) {
	t.Helper()
	awaitHold(t, gate.Status, group, msg, "%s", isRead)
}

// AwaitUnavailable is [AwaitHeld] for a message whose handler has returned
// headgate.Unavailable for the group.
func AwaitUnavailable(t testing.TB, gate interface{ Status() watermark.Status }, group string, msg *message.Message) {
	t.Helper()
	awaitHold(t, gate.Status, group, msg, "%s as unavailable", func(state watermark.State) bool { return state == watermark.StateUnavailable })
}

// AwaitCopyHeld is [AwaitHeld] for the copy of msg, which has gone early. The
// service must read the gate's recheck topic.
func AwaitCopyHeld(t testing.TB, gate interface{ Status() watermark.Status }, group string, msg *message.Message) {
	t.Helper()
	if gate.Status().Recheck == nil {
		t.Fatalf("headgatetest: the gate makes no copies: set Config.Recheck")
	}
	awaitHold(t, func() watermark.Status { return *gate.Status().Recheck }, group, msg, "the copy of %s", isRead)
}

func isRead(state watermark.State) bool { return state != watermark.StateAwaitingReading }

// awaitHold waits for a hold in one of some states. In its failure, what describes the hold, with %s for the message.
func awaitHold(t testing.TB, status func() watermark.Status, group string, msg *message.Message, what string, in func(watermark.State) bool) {
	t.Helper()
	at := mustPosition(t, msg)
	failure := fmt.Sprintf("group %q doesn't hold ", group) + fmt.Sprintf(what, fmt.Sprintf("offset %d of %s/%d", at.Offset, at.Topic, at.Partition))
	mustDependOn(t, status(), group, failure)
	var standings []watermark.Standing
	if !await(t, func() bool {
		for _, p := range status().Partitions {
			if p.Topic == at.Topic && p.Partition == at.Partition {
				standings = p.Dependencies
			}
		}
		return slices.ContainsFunc(standings, func(s watermark.Standing) bool {
			return s.Holding && s.Held.Offset == at.Offset && s.Stage.Group == group && in(s.State)
		})
	}) {
		t.Fatalf("headgatetest: %s; the gate's dependencies there: %v", failure, standings)
	}
}

func mustDependOn(t testing.TB, status watermark.Status, group, failure string) {
	t.Helper()
	var groups []string
	for _, g := range status.Groups {
		groups = append(groups, g.Group)
	}
	if !slices.Contains(groups, group) {
		t.Fatalf("headgatetest: %s; the gate depends only on %q", failure, groups)
	}
}
