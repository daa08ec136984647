package watermark_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// These tests ask what happens if one broker is behind, silent or throttling.

// stageOff returns a stage as bare.stage does, of which one broker leads and coordinates nothing.
func (b *bare) stageOff(spared int32, partitions int, committed int64) watermark.Stage {
	for {
		if s := b.stage(partitions, committed); b.Faulty.CoordinatorFor(s.Group) != spared {
			for p := range int32(partitions) {
				require.NoError(b.t, b.Faulty.MoveTopicPartition(s.Topic, p, (spared+1)%3))
			}
			return s
		}
	}
}

func TestAChainWaitsForAPartitionThatSomeBrokersHaveNotHeardOf(t *testing.T) {
	t.Parallel()
	const none = -1
	for name, c := range map[string]struct {
		behind       []int32
		silent, slow int32
	}{
		"two of three":                     {[]int32{0, 2}, none, none},
		"all but a slow one":               {[]int32{1, 2}, none, 0},
		"one, and another is silent":       {[]int32{2}, 0, none},
		"all but one that is silent since": {[]int32{1, 2}, 0, none},
	} {
		rig.Case(t, name, func(t *testing.T) {
			b := newBare(t, watermark.Config{})
			first, derived := b.stageOff(0, 1, 20), b.stageOff(0, 2, 20)
			b.commit(derived, 1, 19)
			rig.OnTrackerReply(b.Faulty, func(call faulty.Call, reply *kmsg.MetadataResponse) error {
				for i, topic := range reply.Topics {
					if *topic.Topic == derived.Topic && slices.Contains(c.behind, call.Broker) {
						reply.Topics[i].Partitions = slices.DeleteFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == 1 })
					}
				}
				if call.Broker == c.slow {
					time.Sleep(600 * time.Millisecond)
				}
				return nil
			})
			revive := func() {}
			if c.silent != none {
				b.Faulty.Brokers[c.silent].Freeze()
				revive = b.Faulty.Brokers[c.silent].Revive
				time.Sleep(6 * time.Second) // Each broker is asked in turn, so the silence is known by then.
			}

			// Which broker is asked first changes with each call, so one message would prove little.
			var calls []*rig.Call
			for range 4 {
				tracker := rig.WatchedTracker(t, watermark.Config{Brokers: b.Brokers()[1:]})
				for _, tracker := range []*watermark.Tracker{tracker, b.tracker} {
					on := &bare{Kafka: b.Kafka, t: t, tracker: tracker}
					calls = append(calls, on.wait(dependencyOn(first, derived), 0, 19), on.catchUp(dependencyOn(derived)))
				}
			}
			time.Sleep(5 * time.Second)
			for _, call := range calls {
				require.False(t, call.HasEnded(), "it went with the stage short of the new partition")
			}
			revive()
			b.commit(derived, 1, 20)
			for _, call := range calls {
				call.Passes()
			}
		})
	}
}

func TestASilentBrokerThatHasNothingOfOursIsNotWaitedFor(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
		const timeout = 4 * time.Second
		b := newBare(t, watermark.Config{Timeout: timeout, MaxAge: 3 * timeout})
		s := b.stageOff(0, 1, 20)
		// That leaves two brokers, so the silent one is the only other to ask.
		other := 3 - b.Faulty.CoordinatorFor(s.Group)
		require.NoError(t, b.Faulty.MoveTopicPartition(s.Topic, 0, b.Faulty.CoordinatorFor(s.Group)))
		b.Faulty.Brokers[other].Fence()
		b.tracker = rig.WatchedTracker(t, watermark.Config{Brokers: b.Brokers()[:1], Timeout: timeout, MaxAge: 3 * timeout})
		b.catchUp(dependencyOn(s)).Passes()

		b.Faulty.Brokers[0].Freeze()
		b.catchUp(dependencyOn(s)).Passes() // This finds out.
		for range 4 {
			began := time.Now()
			b.catchUp(dependencyOn(s)).Passes()
			assert.Less(t, time.Since(began), timeout, "it waited for a request to time out")
		}
	})
}

// Event Hubs answers so when it throttles badly.
func TestAThrottledFetchWithNoRecordsIsNoCompactedGap(t *testing.T) {
	rig.Bubble(t, func(t *testing.T) {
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
	})
}
