package claim

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// longestPause is between attempts at starting a partition.
const longestPause = 10 * time.Second

// starter looks after the claims that sarama starts at Offsets.Initial, by default the
// newest offset. That is so in three cases, which only the group's own commit
// tells apart, and each can lose messages:
//
//   - A new group has no commit, and the next owner would start at the newest offset
//     again. So the starting offset is committed at once: the first message may come
//     days later, when commits fail.
//   - Retention has deleted the committed offset, and what is left would be skipped
//     too. So the oldest offset is committed, and the claim starts again from it.
//   - The commit lies beyond the end, as when the topic is a new one with the old
//     name. No record is known to be handled, so the cure is the same.
type starter struct {
	consumer *Consumer
	sess     sarama.ConsumerGroupSession
	looks    batcher[map[int32]standing]
	commits  batcher[map[kafkaconn.Partition]int64]
}

// standing is a group's commit on a partition. The bounds are left out for a new group at the newest offset.
type standing struct {
	committed int64
	kafkaconn.Bounds
}

func newStarter(c *Consumer, sess sarama.ConsumerGroupSession) *starter {
	s := &starter{consumer: c, sess: sess}
	claims := func() int { return len(sess.Claims()[c.Topic]) }
	s.looks.session, s.looks.size, s.looks.call = sess.Context(), claims, s.look
	s.commits.session, s.commits.size, s.commits.call = sess.Context(), claims, s.flush
	return s
}

// settle reports whether the claim may go on. If not, returning from it makes sarama rejoin.
// newest is the partition's end as the claim began, and first gets its first message's offset.
func (s *starter) settle(owned context.Context, partition int32, newest int64, first <-chan int64) bool {
	var at standing
	if !s.holdUntil(owned, partition, -1, func() error {
		found, err := s.looks.do(owned, partition)
		at = found[partition]
		return cmp.Or(err, at.Err)
	}) {
		return false
	}
	switch c := s.consumer; {
	case at.committed < 0:
		from := newest
		if s.fromOldest() {
			from = at.Oldest
		}
		if !s.commit(owned, partition, from) {
			return false
		}
		// sarama doesn't tell which offset it chose, and it chose a moment earlier.
		offset, arrived := <-first
		return arrived && (offset >= from || s.commit(owned, partition, offset))
	case at.committed > at.End:
		c.Logger.Error("The group's commit lies beyond the partition's end; resuming at the oldest record",
			fmt.Errorf("topic %q partition %d ends at offset %d, but the commit is %d", c.Topic, partition, at.End, at.committed),
			c.reader(partition).Fields().Add(watermill.LogFields{"committed": at.committed, "end": at.End}))
	case at.committed < at.Oldest:
		c.lost(partition, gap{at.committed, at.Oldest})
	default:
		return false // The commit came after the session had looked.
	}
	return s.commit(owned, partition, at.Oldest) && s.fromOldest()
}

func (s *starter) fromOldest() bool {
	return s.consumer.Subscriber.OverwriteSaramaConfig.Consumer.Offsets.Initial == sarama.OffsetOldest
}

func (s *starter) look(partitions []int32) (map[int32]standing, error) {
	commits, err := s.committed(partitions)
	if err != nil {
		return nil, err
	}
	var bounds map[int32]kafkaconn.Bounds
	if s.fromOldest() || slices.Max(slices.Collect(maps.Values(commits))) >= 0 {
		bounds = s.consumer.client.Bounds(s.sess.Context(), s.consumer.Topic, partitions...)
	}
	found := map[int32]standing{}
	for p, committed := range commits {
		found[p.Index] = standing{committed, bounds[p.Index]}
	}
	return found, nil
}

// commit goes through the session, so that the group has one writer.
func (s *starter) commit(owned context.Context, partition int32, offset int64) bool {
	topic := s.consumer.Topic
	return s.holdUntil(owned, partition, offset, func() error {
		s.sess.MarkOffset(topic, partition, offset, "")  // Only raises.
		s.sess.ResetOffset(topic, partition, offset, "") // Only lowers, or has the same one sent again.
		commits, err := s.commits.do(owned, partition)
		if err == nil && commits[kafkaconn.Partition{Topic: topic, Index: partition}] != offset {
			err = fmt.Errorf("the commit of offset %d has not taken effect", offset)
		}
		return err
	})
}

// flush commits what is marked. The session reports no error, so it is read back.
func (s *starter) flush(partitions []int32) (map[kafkaconn.Partition]int64, error) {
	s.sess.Commit()
	return s.committed(partitions)
}

func (s *starter) committed(indexes []int32) (map[kafkaconn.Partition]int64, error) {
	var partitions []kafkaconn.Partition
	for _, index := range indexes {
		partitions = append(partitions, kafkaconn.Partition{Topic: s.consumer.Topic, Index: index})
	}
	return s.consumer.client.Committed(s.sess.Context(), partitions...)
}

// holdUntil shows the partition as held until attempt succeeds, and reports whether it did while the partition was ours.
func (s *starter) holdUntil(owned context.Context, partition int32, offset int64, attempt func() error) bool {
	hold := s.consumer.OwnHolds.New(s.consumer.reader(partition), offset, watermark.StateAwaitingOwnCommit)
	defer hold.Hide()
	hold.Show("")
	return retry.Until(owned, longestPause, attempt, func(err error, lasting bool) {
		hold.Show(err.Error())
		if lasting {
			s.consumer.Logger.Error("Holding a partition until its starting offset is committed", err, s.consumer.reader(partition).Fields())
		}
	})
}
