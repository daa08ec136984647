package watermark_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/testdata/faulty"
	"github.com/headgate/headgate/testing/testdata/rig"
	"github.com/headgate/headgate/watermark"
)

// These tests ask what happens if one broker is behind, silent or throttling.

// Event Hubs answers so when it throttles badly.
func TestAThrottledFetchWithNoRecordsIsNoCompactedGap(t *testing.T) {
	t.Parallel()
	b := newBare(t, watermark.Config{})
	first, derived := b.stage(1, 20), watermark.Stage{Topic: "edges", Group: "graph"}
	b.CreateTopic(t, derived.Topic, 1, map[string]string{"cleanup.policy": "compact"})
	b.Produce(t, derived.Topic, 0, 1000)
	b.commit(derived, 0, 1)
	var fetches atomic.Int32
	rig.OnTrackerReply(b.Faulty, func(_ faulty.Call, reply *kmsg.FetchResponse) error {
		reply.ThrottleMillis, reply.Topics[0].Partitions[0].RecordBatches = 50, []byte{}
		fetches.Add(1)
		return nil
	})
	calls := []*rig.Call{b.catchUp(dependencyOn(derived)), b.wait(dependencyOn(first, derived), 0, 19)}
	rig.Until(t, "a throttled fetch", func() bool { return fetches.Load() > 0 })
	for _, call := range calls {
		call.StaysFor(time.Second)
	}
	b.commit(derived, 0, 1000)
	for _, call := range calls {
		call.Passes()
	}
}
