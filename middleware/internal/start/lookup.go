package start

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/commitmeta"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// idleAfter is how long the connection stays open after a request. A session needs it only as claims begin.
const idleAfter = time.Second

// lookup reads a session's own commits from Kafka, with few requests however many claims it has.
type lookup struct {
	sess    sarama.ConsumerGroupSession
	client  *kafkaconn.Member
	idle    *time.Timer
	initial initial

	turn       chan struct{} // Whoever holds its one slot may use the two fields below.
	generation int32
	claimed    map[kafkaconn.Partition]kafkaconn.OffsetAndMetadata // The commits of the session's claims, as read in that generation.
}

func newLookup(sess sarama.ConsumerGroupSession, client *kafkaconn.Member, initial initial) *lookup {
	return &lookup{
		sess:    sess,
		client:  client,
		idle:    time.AfterFunc(idleAfter, client.Disconnect),
		initial: initial,
		turn:    make(chan struct{}, 1),
	}
}

func (l *lookup) close() {
	l.idle.Stop()
	l.client.Disconnect()
}

// inUse keeps the connection open until the function that it returns is called, and for idleAfter more.
func (l *lookup) inUse() (done func()) {
	l.idle.Stop()
	return func() { l.idle.Reset(idleAfter) }
}

// commitOf returns the commit of a claim that is beginning. One request serves all the claims
// of a generation, since no other member can commit for them in it.
func (l *lookup) commitOf(owned context.Context, p kafkaconn.Partition) (commit, error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-owned.Done():
		return commit{}, owned.Err()
	}
	generation := l.sess.GenerationID()
	if mark, read := l.claimed[p]; read && l.generation == generation {
		return parse(mark), nil
	}
	claimed, err := l.committed(owned, claimsOf(l.sess))
	if err != nil {
		return commit{}, err
	}
	l.generation = generation
	l.claimed = claimed
	return parse(claimed[p]), nil
}

func (l *lookup) committed(ctx context.Context, partitions []kafkaconn.Partition) (map[kafkaconn.Partition]kafkaconn.OffsetAndMetadata, error) {
	defer l.inUse()()
	return l.client.Committed(ctx, partitions...)
}

// standings takes partitions of one topic, which is all that a session of Watermill's has.
func (l *lookup) standings(partitions []kafkaconn.Partition) (map[kafkaconn.Partition]result[standing], error) {
	defer l.inUse()()
	ctx := l.sess.Context()
	topic := partitions[0].Topic
	marks, err := l.client.CommittedOnTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	commits := make([]commit, len(marks))
	for i, mark := range marks {
		commits[i] = parse(mark)
	}

	var bounds map[int32]kafkaconn.Bounds
	if l.initial.atOldest(topic) || anyToReadFromOldest(commits, partitions) {
		bounds = l.client.Bounds(ctx, topic, indexesOf(partitions)...)
	}
	found := map[kafkaconn.Partition]result[standing]{}
	for _, p := range partitions {
		if int(p.Index) >= len(commits) {
			found[p] = result[standing]{err: fmt.Errorf("a broker has not yet heard of partition %d of topic %q", p.Index, topic)}
			continue
		}
		log := bounds[p.Index]
		found[p] = result[standing]{standing{commit: commits[p.Index], topic: commits, oldest: log.Oldest, end: log.End}, log.Err}
	}
	return found, nil
}

// anyToReadFromOldest is false if all the partitions are those of a new group's first start.
func anyToReadFromOldest(topic []commit, partitions []kafkaconn.Partition) bool {
	first := min(firstPartitions(topic), len(topic))
	return slices.ContainsFunc(partitions, func(p kafkaconn.Partition) bool {
		return int(p.Index) >= first || topic[p.Index].exists()
	})
}

// flush commits what is marked, and returns the offsets that Kafka then has. The session's Commit reports no error.
func (l *lookup) flush(partitions []kafkaconn.Partition) (map[kafkaconn.Partition]result[int64], error) {
	l.sess.Commit()
	marks, err := l.committed(l.sess.Context(), partitions)
	offsets := map[kafkaconn.Partition]result[int64]{}
	for p, mark := range marks {
		offsets[p] = result[int64]{value: mark.Offset}
	}
	return offsets, err
}

func parse(mark kafkaconn.OffsetAndMetadata) commit {
	stated, _ := commitmeta.Parse(mark.Metadata)
	return commit{mark.Offset, stated}
}

func claimsOf(sess sarama.ConsumerGroupSession) []kafkaconn.Partition {
	var partitions []kafkaconn.Partition
	for topic, indexes := range sess.Claims() {
		for _, index := range indexes {
			partitions = append(partitions, kafkaconn.Partition{Topic: topic, Index: index})
		}
	}
	return partitions
}

func indexesOf(partitions []kafkaconn.Partition) []int32 {
	var indexes []int32
	for _, p := range partitions {
		indexes = append(indexes, p.Index)
	}
	return indexes
}
