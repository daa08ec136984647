package claim

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// longestPause is between attempts at starting a partition.
const longestPause = 10 * time.Second

// start looks after a claim that sarama starts at Offsets.Initial, by default the
// newest offset. That is so in three cases, which only the group's own commit
// tells apart, and each can lose messages:
//
//   - A new group that has only held has no commit, and the next owner would start
//     at the newest offset again. So the first message's own offset is committed.
//   - Retention has deleted the committed offset, and what is left would be skipped
//     too. So the oldest offset is committed, and the claim starts again from it.
//   - The commit lies beyond the end, as when the topic is a new one with the old
//     name. No record is known to be handled, so the cure is the same.
type start struct {
	consumer  *Consumer
	sess      sarama.ConsumerGroupSession
	partition kafkaconn.Partition
}

// settle reports whether the claim may go on. If not, returning from it makes sarama rejoin.
func (s start) settle(owned context.Context, initial int64, first <-chan int64) bool {
	var committed, oldest, end int64
	if !s.holdUntil(owned, -1, func() (err error) {
		if committed, err = s.committed(owned); err == nil && committed >= 0 {
			oldest, end, err = s.consumer.bounds(owned, s.partition.Index)
		}
		return err
	}) {
		return false
	}
	switch {
	case committed < 0:
		offset, arrived := <-first
		return arrived && s.commit(owned, offset)
	case committed > end:
		s.consumer.Logger.Error("The group's commit lies beyond the partition's end; resuming at the oldest record",
			fmt.Errorf("topic %q partition %d ends at offset %d, but the commit is %d", s.partition.Topic, s.partition.Index, end, committed),
			s.consumer.reader(s.partition.Index).Fields().Add(watermill.LogFields{"committed": committed, "end": end}))
	case committed < oldest:
		s.consumer.logDeleted(s.partition.Index, committed, oldest)
	default:
		return false // The commit came after the session had looked.
	}
	return s.commit(owned, oldest) && initial == sarama.OffsetOldest
}

// commit goes through the session, so that the group has one writer. That reports no error, so it is read back.
func (s start) commit(owned context.Context, offset int64) bool {
	return s.holdUntil(owned, offset, func() error {
		s.sess.MarkOffset(s.partition.Topic, s.partition.Index, offset, "")  // Only raises.
		s.sess.ResetOffset(s.partition.Topic, s.partition.Index, offset, "") // Only lowers, or has the same one sent again.
		sent := make(chan struct{})
		go func() { // It can't be cancelled.
			defer close(sent)
			s.sess.Commit()
		}()
		select {
		case <-sent:
		case <-owned.Done():
			return owned.Err()
		}
		committed, err := s.committed(owned)
		if err == nil && committed != offset {
			err = fmt.Errorf("the commit of offset %d has not taken effect", offset)
		}
		return err
	})
}

func (s start) committed(owned context.Context) (int64, error) {
	commits, err := s.consumer.client.Committed(owned, s.partition)
	return commits[s.partition], err
}

// holdUntil shows the partition as held until attempt succeeds, and reports whether it did while the partition was ours.
func (s start) holdUntil(owned context.Context, offset int64, attempt func() error) bool {
	hold := s.consumer.OwnHolds.New(s.consumer.reader(s.partition.Index), offset, watermark.StateAwaitingOwnCommit)
	defer hold.Hide()
	hold.Show("")
	return retry.Until(owned, longestPause, attempt, func(err error, lasting bool) {
		hold.Show(err.Error())
		if lasting {
			s.consumer.Logger.Error("Holding a partition until its starting offset is committed", err, s.consumer.reader(s.partition.Index).Fields())
		}
	})
}
