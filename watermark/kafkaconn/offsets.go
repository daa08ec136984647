package kafkaconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// Bound is an offset at which a log starts or ends.
type Bound int

const (
	// Oldest is the offset of the first record that retention has left.
	Oldest Bound = iota
	// End is the high watermark, up to which consumers can read.
	End
	// LogEnd is the end of the leader's own log. It also covers the records that were acknowledged with
	// acks=1 and have yet to be replicated, so a new leader may lower it. A broker that refuses to give
	// it, or that ignores the question, answers with End.
	LogEnd
)

func (b Bound) String() string {
	if b == Oldest {
		return "oldest offset"
	}
	return "end"
}

// logEndReplica is the replica ID with which Kafka gives the log end, and only from the leader. It takes no
// more rights than a consumer's ID, -1. A follower would answer the debugging ID, -2, with its own shorter log.
const logEndReplica = -3

// request returns the ListOffsets that asks for the bound.
func (b Bound) request(version int16, partitions Partitions) *sarama.OffsetRequest {
	body := &sarama.OffsetRequest{Version: version} // It reads uncommitted, or the end would be the last stable offset.
	timestamp := sarama.OffsetNewest
	switch b {
	case Oldest:
		timestamp = sarama.OffsetOldest
	case LogEnd:
		body.SetReplicaID(logEndReplica)
	}
	for topic, asked := range sendablePartitions(partitions) {
		for _, p := range asked {
			body.AddBlock(topic, p, timestamp, 1)
		}
	}
	return body
}

// refusesLogEnd reports whether an answer objects to the question itself. An error that may pass is no
// refusal, since the high watermark would then stand in for a log end that lies above it.
func refusesLogEnd(answer Offset) bool {
	code, _ := errors.AsType[sarama.KError](answer.Err)
	switch code {
	case sarama.ErrInvalidRequest, sarama.ErrUnsupportedVersion, sarama.ErrPolicyViolation,
		sarama.ErrClusterAuthorizationFailed, sarama.ErrTopicAuthorizationFailed:
		return true
	default:
		return false
	}
}

// Offsets returns a bound of each of a topic's partitions, or an error for it. It asks their leaders at once.
func (c *Client) Offsets(ctx context.Context, bound Bound, topic string, partitions []int32) map[int32]Offset {
	offsets := make(map[int32]Offset, len(partitions))
	var mu sync.Mutex
	var leaders sync.WaitGroup
	for leader, share := range c.ByLeader(Partitions{topic: partitions}) {
		leaders.Go(func() {
			found := c.OffsetsFrom(ctx, leader, bound, share)[topic]
			mu.Lock()
			defer mu.Unlock()
			for i, p := range share[topic] {
				offsets[p] = found[i]
			}
		})
	}
	leaders.Wait()
	return offsets
}

// OffsetsFrom is [Client.Offsets] for the partitions of one leader. Element [topic][i] answers partitions[topic][i].
func (c *Client) OffsetsFrom(ctx context.Context, leader int32, bound Bound, partitions Partitions) map[string][]Offset {
	offsets := c.listOffsets(ctx, leader, bound, partitions)
	if bound != LogEnd {
		return offsets
	}
	for topic, found := range offsets {
		if !slices.ContainsFunc(found, refusesLogEnd) {
			continue
		}
		ends := c.listOffsets(ctx, leader, End, Partitions{topic: partitions[topic]})[topic]
		for i := range found {
			if refusesLogEnd(found[i]) {
				found[i] = ends[i]
			}
		}
	}
	return offsets
}

// listOffsets makes one request.
func (c *Client) listOffsets(ctx context.Context, leader int32, bound Bound, partitions Partitions) map[string][]Offset {
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		r.offsets, err = b.GetAvailableOffsets(bound.request(version, partitions))
		return r, err
	}
	answer, err := c.ask(ctx, leader, request{kind: kind{api: apiListOffsets}, send: send})
	offsets := make(map[string][]Offset, len(partitions))
	for topic, asked := range partitions {
		var blocks map[int32]*sarama.OffsetResponseBlock
		if err == nil {
			blocks = answer.offsets.Blocks[topic]
		}
		whyAbsent := cmp.Or(checkTopicName(topic), err, errPartitionLeftOut)
		absent := fmt.Errorf("reading the %s of %.*q: %w", bound, maxTopicName, topic, whyAbsent)
		found := make([]Offset, len(asked))
		for i, p := range asked {
			block := blocks[p]
			switch {
			case block == nil:
				found[i].Err = absent
			case block.Err != sarama.ErrNoError, block.Offset < 0:
				cause := cmp.Or(c.refusal(block.Err, "Describe", "topic", topic), errors.New("the leader doesn't know it"))
				found[i].Err = fmt.Errorf("reading the %s of %q partition %d: %w", bound, topic, p, cause)
			default:
				found[i].Offset = block.Offset
			}
		}
		offsets[topic] = found
	}
	return offsets
}
