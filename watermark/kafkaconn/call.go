package kafkaconn

import (
	"cmp"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

const (
	// batchVersion is the first of OffsetFetch that takes many groups.
	batchVersion = 8
	// A late batch is split into this many, so the largest takes two steps to single out a slow group.
	splitInto   = 16
	batchGroups = splitInto * splitInto
	// batchPartitions keeps a batch from being late by its size.
	batchPartitions = 10_000
)

// call is a request under way. It waits, or is on a connection, or both if its batch is late. Its broker's lock guards it.
type call struct {
	request

	class           class
	began, deadline time.Time // It waits only until the deadline.
	company         int       // The most calls in its batch.
	sent, inFlight  int
	waiting, ended  bool
	done            chan outcome
}

func newCall(r request) *call {
	return &call{request: r, done: make(chan outcome, 1)}
}

// lateness is what a late request showed of a kind. The zero value is that of one that was not late.
type lateness struct {
	at      time.Time
	alone   bool // It had the request to itself, so it is slow.
	company int  // How far its batch had been split, which the next call goes on from.
}

// begin starts its wait for a connection.
func (c *call) begin(now time.Time, wait time.Duration, last lateness) {
	c.began, c.deadline, c.waiting, c.company = now, now.Add(wait), true, cmp.Or(last.company, batchGroups)
	if c.api == apiFetch {
		c.class = fetch
	} else if last.alone {
		c.class = slow
	}
}

// again reports whether a call that went in a batch of that size is to wait for a connection once more.
func (c *call) again(size int, now time.Time) bool {
	if c.ended || c.waiting || !now.Before(c.deadline) {
		return false
	}
	c.waiting, c.company = true, min(c.company, max(size/splitInto, 1))
	return true
}

// leave ends its wait for a connection.
func (c *call) leave(err error) {
	if c.waiting = false; c.inFlight == 0 {
		c.end(outcome{err: err})
	}
}

// landed takes the outcome of a request. The first answer counts, and only the last failure.
func (c *call) landed(o outcome) {
	if c.inFlight--; o.err == nil || c.inFlight == 0 && !c.waiting {
		c.end(o)
	}
}

func (c *call) end(o outcome) {
	if !c.ended {
		c.ended = true
		c.done <- o
	}
}

func (c *call) size() (partitions int) {
	for _, indexes := range c.partitions {
		partitions += len(indexes)
	}
	return partitions
}

// batch is the calls that share a request. Only readings of groups' commits go together.
type batch []*call

// joinedBy adds the calls that can go with the first, and returns the rest.
func (b batch) joinedBy(waiting []*call) (joined batch, rest []*call) {
	first, size := b[0], b[0].size()
	rest = slices.DeleteFunc(waiting, func(c *call) bool {
		fits := c.api == first.api && c.class == first.class && c.company == first.company && !c.ended &&
			len(b) < first.company && size+c.size() <= batchPartitions &&
			!slices.ContainsFunc(b, func(other *call) bool { return other.group == c.group })
		if fits {
			b, size = append(b, c), size+c.size()
		}
		return fits
	})
	return b, rest
}

// depart notes that the calls are sent, and returns what sends them.
func (b batch) depart() sender {
	for _, c := range b {
		c.waiting, c.sent, c.inFlight = false, c.sent+1, c.inFlight+1
	}
	if b[0].api != apiOffsetFetch {
		return b[0].send
	}
	return func(broker *sarama.Broker, version int16) (r reply, err error) {
		body := &sarama.OffsetFetchRequest{Version: version}
		if len(b) == 1 {
			body.Version = min(version, batchVersion-1)
		}
		for _, c := range b {
			body.Groups = append(body.Groups, sarama.OffsetFetchRequestGroup{GroupId: c.group, Partitions: c.partitions})
		}
		r.commits, err = broker.FetchOffset(body)
		return r, err
	}
}
