package start

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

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
	sess       sarama.ConsumerGroupSession
	client     *kafkaconn.Member
	report     reporter
	fromOldest bool
	looks      batcher[standing]
	commits    batcher[int64]
}

// standing is a group's commit on a partition. The bounds are left out for a new group at the newest offset.
type standing struct {
	committed int64
	kafkaconn.Bounds
}

func newStarter(sess sarama.ConsumerGroupSession, configs []Config) (*starter, error) {
	var clusterID string
	for _, config := range configs {
		clusterID = cmp.Or(clusterID, config.ClusterID)
	}
	subscriber := configs[0].Subscriber
	client, err := kafkaconn.NewMember(subscriber.Brokers, subscriber.OverwriteSaramaConfig, subscriber.ConsumerGroup, clusterID)
	if err != nil {
		return nil, err
	}
	s := &starter{
		sess:       sess,
		client:     client,
		report:     newReporter(configs),
		fromOldest: subscriber.OverwriteSaramaConfig.Consumer.Offsets.Initial == sarama.OffsetOldest,
	}
	s.looks = batcher[standing]{session: sess.Context(), size: s.claimCount, call: s.look}
	s.commits = batcher[int64]{session: sess.Context(), size: s.claimCount, call: s.flush}
	return s, nil
}

func (s *starter) claimCount() int {
	count := 0
	for _, partitions := range s.sess.Claims() {
		count += len(partitions)
	}
	return count
}

// settle reports whether the claim may go on.
func (s *starter) settle(claim *waitingClaim) bool {
	p := claim.partition
	var at standing
	looked := claim.whileOwned(func(owned context.Context) bool {
		return s.report.holdUntil(owned, p, -1, func() (err error) {
			at, err = s.looks.do(owned, p)
			return cmp.Or(err, at.Err)
		})
	})
	if !looked {
		return false
	}
	switch {
	case at.committed < 0:
		from := claim.newest
		if s.fromOldest {
			from = at.Oldest
		}
		if !s.commit(claim, from) {
			return false
		}
		// sarama doesn't tell which offset it chose, and it chose a moment earlier.
		offset, arrived := claim.firstOffset()
		return arrived && (offset >= from || s.commit(claim, offset))
	case at.committed > at.End:
		s.report.logger.Error("The group's commit lies beyond the partition's end; resuming at the oldest record",
			fmt.Errorf("topic %q partition %d ends at offset %d, but the commit is %d", p.Topic, p.Index, at.End, at.committed),
			s.report.reader(p).Fields().Add(watermill.LogFields{"committed": at.committed, "end": at.End}))
	case at.committed < at.Oldest:
		s.report.lost(p, at.committed, at.Oldest)
	default:
		return false // The commit came after the session had looked.
	}
	return s.commit(claim, at.Oldest) && s.fromOldest
}

// look takes partitions of one topic, which is all that a session of Watermill's has.
func (s *starter) look(partitions []kafkaconn.Partition) (map[kafkaconn.Partition]standing, error) {
	commits, err := s.client.Committed(s.sess.Context(), partitions...)
	if err != nil {
		return nil, err
	}
	var bounds map[int32]kafkaconn.Bounds
	if s.fromOldest || slices.Max(slices.Collect(maps.Values(commits))) >= 0 {
		var indexes []int32
		for _, p := range partitions {
			indexes = append(indexes, p.Index)
		}
		bounds = s.client.Bounds(s.sess.Context(), partitions[0].Topic, indexes...)
	}
	found := map[kafkaconn.Partition]standing{}
	for p, committed := range commits {
		found[p] = standing{committed, bounds[p.Index]}
	}
	return found, nil
}

// commit goes through the session, so that the group has one writer.
func (s *starter) commit(claim *waitingClaim, offset int64) bool {
	p := claim.partition
	return claim.whileOwned(func(owned context.Context) bool {
		return s.report.holdUntil(owned, p, offset, func() error {
			s.sess.MarkOffset(p.Topic, p.Index, offset, "")  // It only raises.
			s.sess.ResetOffset(p.Topic, p.Index, offset, "") // It only lowers, or has the same one sent again.
			committed, err := s.commits.do(owned, p)
			if err == nil && committed != offset {
				err = fmt.Errorf("the commit of offset %d has not taken effect", offset)
			}
			return err
		})
	})
}

// flush commits what is marked. The session reports no error, so it is read back.
func (s *starter) flush(partitions []kafkaconn.Partition) (map[kafkaconn.Partition]int64, error) {
	s.sess.Commit()
	return s.client.Committed(s.sess.Context(), partitions...)
}
