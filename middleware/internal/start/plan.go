package start

import (
	"slices"

	"github.com/headgate/headgate/watermark/commitmeta"
)

// markerGap is how many offsets after a commit may be no more than transaction markers,
// which a group never commits past. Once they are deleted, nothing shows what they were.
const markerGap = 2

// commit is a group's offset on a partition, and what it states there. The offset is negative if there is none.
type commit struct {
	offset int64
	stated commitmeta.Metadata
}

func (c commit) exists() bool { return c.offset >= 0 }

// at returns the commit of a group that goes on from an offset without a break.
func (c commit) at(offset int64) commit {
	c.offset = offset
	c.stated.Start.Offset = min(c.stated.Start.Offset, offset)
	return c
}

// standing is what Kafka says of a partition that sarama has started at Offsets.Initial.
type standing struct {
	commit      commit
	topic       []commit // The group's commit on each of the topic's partitions.
	oldest, end int64    // They are not read for a new group that starts at the newest offset.
}

func (s standing) beyondEnd() bool { return s.commit.exists() && s.commit.offset > s.end }

// situation is why sarama could not start a claim at the group's commit.
type situation int

const (
	// newGroup has no commit, and the next owner would start at the newest offset again.
	// So the start is committed at once: the first message may come days later, when commits fail.
	newGroup situation = iota
	// addedPartition is new to a group that has commits on the topic. All its records are for the group.
	addedPartition
	// deleted means that retention has passed the commit. What is left must not be skipped too.
	deleted
	// maybeMarkers is as deleted, but by so few offsets that no record need be lost.
	maybeMarkers
	// beyondEnd means that the commit lies past the log's end, as when the topic is a new one
	// with the old name. No record is known to be handled.
	beyondEnd
	// inRange means that the commit is good now. It came after sarama had looked, or a leader
	// that was just deposed gave an old end, or the log was cut back and has grown again.
	inRange
)

// plan is what to commit before a claim is read.
type plan struct {
	situation situation
	commit    commit
}

// decide returns the plan for a partition. lowestEnd is the least end that a leader
// has given for it since the claim began, and fromOldest says where a new group starts.
func decide(at standing, partition int32, lowestEnd int64, fromOldest bool) plan {
	before := at.commit
	switch {
	case !before.exists() && fromOldest:
		return plan{newGroup, startingAt(commitmeta.Began, at.oldest)}
	case !before.exists() && int(partition) >= firstPartitions(at.topic):
		return plan{addedPartition, startingAt(commitmeta.Began, at.oldest)}
	case !before.exists():
		first := startingAt(commitmeta.Began, lowestEnd)
		first.stated.Partitions = firstPartitions(at.topic)
		return plan{newGroup, first}
	case at.beyondEnd():
		return plan{beyondEnd, startingAt(commitmeta.Resumed, at.oldest)}
	case before.offset < at.oldest:
		return afterDeletion(before, at.oldest)
	}
	// The records above an end that was seen may be new ones, so they are read again.
	return plan{inRange, before.at(max(at.oldest, min(before.offset, lowestEnd)))}
}

func startingAt(cause commitmeta.Cause, offset int64) commit {
	return commit{offset, commitmeta.Metadata{Start: commitmeta.Start{Cause: cause, Offset: offset}}}
}

func afterDeletion(before commit, oldest int64) plan {
	after := commit{oldest, before.stated}
	after.stated.Start = commitmeta.Start{Cause: commitmeta.Resumed, Offset: oldest}
	// A marker follows its transaction's records, so a log doesn't begin with one.
	if before.offset == 0 || oldest-before.offset > markerGap {
		return plan{deleted, after}
	}
	if before.stated.Start.Cause != commitmeta.Resumed {
		after.stated.Start.Cause = commitmeta.Continued
	}
	return plan{maybeMarkers, after}
}

// firstPartitions returns how many partitions the topic had when the group began at the newest offset.
//
// A new group's partitions start one after another, so a commit on one doesn't show that
// another was added later. The first commits state the count for that reason. If none
// does, the group was established otherwise, and each partition with no commit is new to it.
func firstPartitions(topic []commit) int {
	if !slices.ContainsFunc(topic, commit.exists) {
		return len(topic)
	}
	count := 0
	for _, c := range topic {
		count = max(count, c.stated.Partitions)
	}
	return count
}
