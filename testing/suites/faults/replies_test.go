package faults_test

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// trackerTimeout is the default of watermark.Config.Timeout.
const trackerTimeout = 2 * time.Second

func sleep(t *testing.T, d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.Context().Done():
	}
}

func TestOneReplyComesAfterTheTimeout(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		s := p.serve(f, setup{})
		p.advance(5)

		// The late reply would release everything, if it were taken for a later reading's.
		rig.Once(t, cluster, func(reply *kmsg.OffsetFetchResponse) error {
			reply.Topics[0].Partitions[0].Offset = 20
			sleep(t, trackerTimeout+time.Second)
			return nil
		})()
		p.releasesBy(0, 9, p.commit(0, 10).Add(trackerTimeout+rig.Promptly))
		p.withholds(0, 10, 2*time.Second)
		assert.NotZero(t, s.failedReadings())
		p.holds(0, 10, watermark.StateBehind)
		p.finish()
	})
}

func TestAConnectionIsReset(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		s := p.serve(f, setup{})
		p.advance(5)

		rig.Once(t, cluster, func(*kmsg.OffsetFetchResponse) error { return rig.ErrReset })()
		p.releasesBy(0, 9, p.commit(0, 10).Add(rig.Promptly))
		assert.Zero(t, s.failedReadings(), "the request is sent again on a new connection")
		p.finish()
	})
}

// Before the first release, each of these replies is on the path.
func TestTheFirstReplyOfEachKindIsLost(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 1)
		tracker := rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers()})
		never := func() error { <-t.Context().Done(); return rig.ErrReset }
		faults := []func(){
			rig.Once(t, cluster, func(*kmsg.ApiVersionsResponse) error { return never() }),
			rig.Once(t, cluster, func(*kmsg.MetadataResponse) error { return never() }),
			rig.Once(t, cluster, func(*kmsg.FindCoordinatorResponse) error { return rig.ErrReset }),
			rig.Once(t, cluster, func(*kmsg.OffsetFetchResponse) error { return rig.ErrReset }),
			rig.Once(t, cluster, func(*kmsg.ListOffsetsResponse) error { return never() }),
		}
		p.serve(f, setup{tracker: tracker})
		p.advance(5)
		for _, happened := range faults {
			happened()
		}
		p.finish()
	})
}

func TestOnePartitionOfAReplyIsBad(t *testing.T) {
	type partitions = []kmsg.OffsetFetchResponseTopicPartition
	second := func(p kmsg.OffsetFetchResponseTopicPartition) bool { return p.Partition == 1 }
	fail := func(err *kerr.Error) func(partitions) partitions {
		return func(all partitions) partitions {
			// The offset stays, and must not be believed.
			if i := slices.IndexFunc(all, second); i >= 0 {
				all[i].ErrorCode = err.Code
			}
			return all
		}
	}
	t.Parallel()
	for _, c := range []struct {
		name   string
		spoil  func(partitions) partitions
		state  watermark.State
		detail string
		failed assert.ValueAssertionFunc
	}{
		{"error", fail(kerr.UnknownServerError), watermark.StateUnreachable, "server error", assert.NotZero},
		{"unknown", fail(kerr.UnknownTopicOrPartition), watermark.StateTopicMissing, "does not exist", assert.NotZero},
		// Some Kafka-compatible services leave out a partition that has no commit.
		{"missing", func(all partitions) partitions { return slices.DeleteFunc(all, second) }, watermark.StateNeverCommitted, "", assert.Zero},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig.InBubbles(t, func(t *testing.T, f rig.Form) {
				cluster, p := embedded(t, 3)
				s := p.serve(f, setup{})
				p.advance(5)

				mend := rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.OffsetFetchResponse) error {
					reply.Topics[0].Partitions = c.spoil(reply.Topics[0].Partitions)
					return nil
				})
				p.holds(1, 5, c.state)
				assert.Contains(t, s.standing(1).Detail, c.detail)
				p.commit(1, 10)
				p.releasesBy(0, 9, p.commit(0, 10).Add(rig.Promptly))
				p.releasesBy(2, 9, p.commit(2, 10).Add(rig.Promptly))
				p.withholds(1, 5, 500*time.Millisecond)
				c.failed(t, s.failedReadings(), "failed readings")

				mend()
				p.releasesBy(1, 9, time.Now().Add(rig.Promptly))
				p.finish()
			})
		})
	}
}

func TestOnePartitionsEndCannotBeRead(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		cluster, p := embedded(t, 3)
		mend := rig.OnTrackerReply(cluster, func(_ faulty.Call, reply *kmsg.ListOffsetsResponse) error {
			for i, partition := range reply.Topics[0].Partitions {
				if partition.Partition == 1 {
					reply.Topics[0].Partitions[i].ErrorCode = kerr.OffsetNotAvailable.Code
				}
			}
			return nil
		})
		for partition := range int32(3) {
			p.commit(partition, 5)
		}
		p.serve(f, setup{})
		p.holds(0, 5, watermark.StateBehind)
		p.holds(2, 5, watermark.StateBehind)
		p.holds(1, 0, watermark.StateUnreachable)
		mend()
		p.holds(1, 5, watermark.StateBehind)
		p.finish()
	})
}

// Here no reading has failed yet: only its age can stop the last good one from releasing.
func TestAReadingOlderThanMaxAgeReleasesNothing(t *testing.T) {
	rig.InBubbles(t, func(t *testing.T, f rig.Form) {
		const maxAge, timeout = 3 * time.Second, 2900 * time.Millisecond
		cluster, p := embedded(t, 1)
		handler := pauseAt(0, 2)
		s := p.serve(f, setup{
			tracker: rig.WatchedTracker(t, watermark.Config{Brokers: p.kafka.Brokers(), MaxAge: maxAge, Timeout: timeout}),
			handle:  handler.handle,
		})
		p.commit(0, 20)
		handler.await(t, 1)

		// One slow reply is two seconds old as it comes, and the next takes as long.
		var slow atomic.Int32
		mend := rig.OnTrackerReply(cluster, func(faulty.Call, *kmsg.OffsetFetchResponse) error {
			if slow.Add(1) == 1 {
				sleep(t, 2*time.Second)
			} else {
				<-t.Context().Done()
			}
			return nil
		})
		require.Eventually(t, func() bool { return slow.Load() > 1 }, rig.Patience, time.Millisecond)
		failed := s.failedReadings()
		time.Sleep(maxAge - 2*time.Second + 100*time.Millisecond)
		handler.resume()
		p.holds(0, 3, watermark.StateUnreachable)
		standing := s.standing(0)
		assert.Greater(t, standing.ReadingAge, maxAge)
		assert.Equal(t, failed, s.failedReadings())
		assert.Contains(t, standing.Detail, "MaxAge")
		mend()
		p.finish()
	})
}
