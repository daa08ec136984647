package start

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// askAgainAfter is the time between two looks at an end that lies below the commit.
// One is not enough, since a leader that was just deposed gives an old end.
const askAgainAfter = time.Second

// starter starts the claims of one session.
type starter struct {
	sess    *session
	lookup  *lookup
	report  reporter
	initial initial
	looks   batcher[standing]
	commits batcher[int64]
}

// initial is where a new group starts.
type initial struct {
	saramaAtOldest bool     // This is what Offsets.Initial says.
	oldestTopics   []string // Gates ask for the oldest record of these in any case.
}

func (i initial) atOldest(topic string) bool {
	return i.saramaAtOldest || slices.Contains(i.oldestTopics, topic)
}

// newStarter is called once each of the session's handlers has added its config.
func newStarter(sess *session) (*starter, error) {
	subscriber := sess.configs[0].Subscriber
	initial := initial{saramaAtOldest: subscriber.OverwriteSaramaConfig.Consumer.Offsets.Initial == sarama.OffsetOldest}
	var clusterID string
	for _, config := range sess.configs {
		clusterID = cmp.Or(clusterID, config.ClusterID)
		if config.Gate != nil {
			initial.oldestTopics = append(initial.oldestTopics, config.Gate.FromOldest)
		}
	}
	client, err := kafkaconn.NewMember(subscriber.Brokers, subscriber.OverwriteSaramaConfig, subscriber.ConsumerGroup, clusterID)
	if err != nil {
		return nil, err
	}
	s := &starter{sess: sess, lookup: newLookup(sess, client, initial), report: newReporter(sess.configs), initial: initial}
	claimCount := func() int { return len(claimsOf(sess)) }
	s.looks = batcher[standing]{session: sess.Context(), size: claimCount, call: s.lookup.standings}
	s.commits = batcher[int64]{session: sess.Context(), size: claimCount, call: s.lookup.flush}
	return s, nil
}

// start reports whether the claim may be read. If so, the session knows what its commits state.
func (s *starter) start(claim *waitingClaim) bool {
	if claim.initialOffset() >= 0 {
		return s.goOn(claim)
	}
	return s.startAnew(claim)
}

// goOn is for a claim that sarama has started at the group's commit. What that states is carried on.
func (s *starter) goOn(claim *waitingClaim) bool {
	var found commit
	read := claim.whileOwned(func(owned context.Context) bool {
		return s.report.holdIfFailing(owned, claim.partition, claim.initialOffset(), func() (err error) {
			found, err = s.lookup.commitOf(owned, claim.partition)
			return err
		})
	})
	if read {
		s.sess.begin(claim.partition, found.at(claim.initialOffset()))
	}
	return read
}

// startAnew is for a claim that sarama has started at Offsets.Initial. It commits where the
// group must start, and the claim may be read only if sarama has chosen the same.
func (s *starter) startAnew(claim *waitingClaim) bool {
	at, lowestEnd, looked := s.look(claim)
	if !looked {
		return false
	}
	planned := decide(at, claim.partition.Index, lowestEnd, s.initial.atOldest(claim.partition.Topic))
	s.report.planned(claim.partition, at, planned)
	if !s.commit(claim, planned.commit) {
		return false
	}
	switch {
	case planned.situation == inRange:
		return false
	case !s.initial.saramaAtOldest && claim.newest != planned.commit.offset:
		return false // sarama has passed over records.
	case planned.situation != newGroup || planned.commit.offset == 0:
		return true
	}
	// sarama doesn't tell which offset it chose, and it chose a moment earlier. So it may be a lower one.
	first, arrived := claim.firstOffset()
	if !arrived {
		return false
	}
	return first >= planned.commit.offset || s.commit(claim, planned.commit.at(first))
}

// look returns how the partition stands, and the least end that has been seen for it since its claim began.
func (s *starter) look(claim *waitingClaim) (at standing, lowestEnd int64, looked bool) {
	lowestEnd = claim.newest
	looked = claim.whileOwned(func(owned context.Context) bool {
		ask := func() bool {
			return s.report.holdUntil(owned, claim.partition, -1, func() (err error) {
				at, err = s.looks.do(owned, claim.partition)
				return err
			})
		}
		if !ask() {
			return false
		}
		if !at.beyondEnd() {
			return true
		}
		lowestEnd = min(lowestEnd, at.end)
		select {
		case <-time.After(askAgainAfter):
			return ask()
		case <-owned.Done():
			return false
		}
	})
	return at, lowestEnd, looked
}

// commit goes through the session, so that the group has one writer.
func (s *starter) commit(claim *waitingClaim, first commit) bool {
	p := claim.partition
	s.sess.begin(p, first)
	return claim.whileOwned(func(owned context.Context) bool {
		return s.report.holdUntil(owned, p, first.offset, func() error {
			s.sess.MarkOffset(p.Topic, p.Index, first.offset, "")  // It only raises.
			s.sess.ResetOffset(p.Topic, p.Index, first.offset, "") // It only lowers, or has the same one sent again.
			committed, err := s.commits.do(owned, p)
			if err == nil && committed != first.offset {
				return fmt.Errorf("the commit of offset %d has not taken effect", first.offset)
			}
			return err
		})
	})
}
