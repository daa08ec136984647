package commit_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
)

// inBacklog starts a wrapped member behind so many records. ack handles the next n, and takes a millisecond for each.
func inBacklog(t *testing.T, records int) (r *members.Cluster, ack func(n int)) {
	r = members.New(t, 1)
	r.Produce(records)
	r.Commit(members.Group, 0)
	messages, err := r.Subscriber(nil, r.Prompt(r.Config(), 0)).Subscribe(t.Context(), members.Topic)
	require.NoError(t, err)
	return r, func(n int) {
		for range n {
			msg := <-messages
			time.Sleep(time.Millisecond)
			msg.Ack()
		}
	}
}

func TestCommitsAreSpacedOutInADeepBacklogAndPromptAsItEnds(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, ack := inBacklog(t, 2500)
		ack(2000)
		spaced := len(r.Sent(kmsg.OffsetCommit))
		assert.InDelta(t, 20, spaced, 2, "one in 100 ms")

		ack(500)
		assert.InDelta(t, 100, len(r.Sent(kmsg.OffsetCommit))-spaced, 10, "the limit is 200 a second")
		time.Sleep(6 * time.Millisecond)
		assert.Equal(t, r.Each(2500), r.Committed(members.Topic))
	})
}

// So it is behind a slow handler, a gate that holds, or an open transaction.
func TestAPauseInADeepBacklogIsCommittedSoon(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		r, ack := inBacklog(t, 2500)
		for offset := int64(30); offset <= 90; offset += 30 {
			ack(30)
			time.Sleep(11 * time.Millisecond)
			assert.Equal(t, r.Each(offset), r.Committed(members.Topic))
		}
	})
}
