package watermark_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestCatchUpNeedsDescribeAndReadOnlyBehindAMarker(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		catchUpRights(t, rig.NewSecured(t))
	})
}

// catchUpRights starts with no rights, and grants each once an error has asked for it.
func catchUpRights(t *testing.T, cluster *rig.Secured) {
	tracker := rig.WatchedTracker(t, cluster.TrackerConfig())
	// Partition 0 has records, partition 1 has had them deleted, and partition 2 never had any.
	d := watermark.Dependency{Topic: cluster.Topic(t, 3), Group: cluster.Group(t, "graph")}
	cluster.Produce(t, d.Topic, 0, 5)
	cluster.Commit(t, d.Group, d.Topic, 0, 4)
	cluster.Produce(t, d.Topic, 1, 2)
	cluster.DeleteBelow(t, d.Topic, 1, 2)

	catchUp := func(ctx context.Context) error { return tracker.CatchUp(ctx, d) }
	asksFor := func(right string) {
		t.Helper()
		for deadline := time.Now().Add(rig.Patience); ; {
			call := rig.Go(t, catchUp)
			call.StaysFor(time.Second)
			err := call.GiveUp()
			if strings.Contains(err.Error(), right) {
				return
			}
			require.True(t, time.Now().Before(deadline), "the error doesn't ask for %s: %v", right, err)
		}
	}

	asksFor(`Describe on topic "` + d.Topic)
	cluster.Grant(t, rig.Right(kadm.OpDescribe).Topics(d.Topic))
	asksFor(`Describe on group "` + d.Group)
	cluster.Grant(t, rig.Right(kadm.OpDescribe).Groups(d.Group))
	call := rig.Go(t, catchUp)
	call.StaysFor(time.Second)
	cluster.Commit(t, d.Group, d.Topic, 0, 5)
	call.Passes()

	cluster.Begin(t).Write(d.Topic, 0, 1, nil).End(kgo.TryCommit)
	cluster.AwaitEnd(t, d.Topic, 0, 7)
	cluster.Commit(t, d.Group, d.Topic, 0, 6)
	asksFor(`Read on topic "` + d.Topic)
	cluster.Grant(t, rig.Right(kadm.OpRead).Topics(d.Topic))
	rig.Go(t, catchUp).Passes()
}
