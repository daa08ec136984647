package kafkaconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

var errTwoLists = errors.New("the brokers disagree on which of them are in the cluster")

// MetadataFromAll is [Client.Metadata] for a caller that must miss no partition. A broker may be behind, and only a
// new partition's leader is sure to know of it. So it asks all brokers at once, and takes the answer that knows most.
// A broker that is known to be silent gets only a moment. If doubt is set, it says why there may be more partitions.
func (c *Client) MetadataFromAll(ctx context.Context, topic string) (m Metadata, doubt, err error) {
	askedAt := time.Now()
	addrs := c.rotation(0)
	if len(addrs) < 2 || checkTopicName(topic) != nil {
		m, err = c.Metadata(ctx, topic)
		return m, nil, err
	}

	r := metadataRequest([]string{topic})
	r.awaitLogin = true
	r.briefIfSilent = true
	answers, failure := c.askAll(ctx, addrs, r)
	if 2*len(answers) < len(addrs) {
		// The few that answered may be the ones that are cut off, so the others get their full time.
		r.briefIfSilent = false
		answers, failure = c.askAll(ctx, addrs, r)
	}
	trusted := withoutFenced(answers)
	if len(trusted) == 0 {
		return Metadata{}, nil, c.explain(cmp.Or(failure, errTwoLists))
	}
	best := slices.MaxFunc(trusted, byKnowledge)
	m, err = c.learn(best, []string{topic}, askedAt, true)
	if err != nil {
		return m, nil, err
	}

	if errors.Is(failure, ErrThrottled) {
		doubt = failure // That broker is alive, and may be the one that knows.
	}
	someAreMissing := len(trusted) < len(addrs)
	for _, answer := range trusted {
		switch {
		case topicIDsDiffer(answer, best):
			doubt = fmt.Errorf("brokers %s and %s disagree on topic %q: one has another ID", best.from, answer.from, topic)
		case len(answer.metadata.Brokers) < len(best.metadata.Brokers):
			doubt = errTwoLists
		case doubt == nil && someAreMissing:
			doubt = c.checkNoPartition(ctx, answer, topic, int32(len(best.topic().Partitions)))
		}
	}
	return m, doubt, nil
}

// askAll returns the answers of all the addresses that give one, and one failure of the rest.
// If a quota is among the causes, the failure is that one.
func (c *Client) askAll(ctx context.Context, addrs []string, r request) (answers []reply, failure error) {
	outcomes := make([]outcome, len(addrs))
	var brokers sync.WaitGroup
	for i, addr := range addrs {
		brokers.Go(func() { outcomes[i].reply, outcomes[i].err = c.broker(addr).call(ctx, r) })
	}
	brokers.Wait()
	for _, o := range outcomes {
		switch {
		case o.err == nil:
			answers = append(answers, o.reply)
		case errors.Is(o.err, ErrThrottled):
			failure = o.err
		case !errors.Is(failure, ErrThrottled):
			failure = moreTelling(failure, o.err)
		}
	}
	return answers, failure
}

// withoutFenced leaves out the answer of each broker that another doesn't list. Its partitions' ends may be old.
func withoutFenced(answers []reply) (trusted []reply) {
	for _, answer := range answers {
		omitsIt := func(other reply) bool { return other.brokerID(answer.from) < 0 }
		if !slices.ContainsFunc(answers, omitsIt) {
			trusted = append(trusted, answer)
		}
	}
	return trusted
}

// byKnowledge ranks an answer higher if it has more partitions, or else if it has heard that more brokers have left.
func byKnowledge(a, b reply) int {
	return cmp.Or(
		cmp.Compare(len(a.topic().Partitions), len(b.topic().Partitions)),
		cmp.Compare(len(b.metadata.Brokers), len(a.metadata.Brokers)),
	)
}

// topicIDsDiffer reports whether both answers give the topic an ID, and not the same one.
func topicIDsDiffer(a, b reply) bool {
	var none sarama.Uuid
	bothHaveOne := a.topic().Uuid != none && b.topic().Uuid != none
	return bothHaveOne && a.topic().Uuid != b.topic().Uuid
}

// checkNoPartition asks the broker that gave an answer for a partition's end, and fails unless it knows
// no such partition. With another broker silent, that is the only second opinion on its metadata.
func (c *Client) checkNoPartition(ctx context.Context, answer reply, topic string, partition int32) error {
	ends := c.OffsetsFrom(ctx, answer.brokerID(answer.from), End, Partitions{topic: {partition}})
	err := ends[topic][0].Err
	switch {
	case errors.Is(err, ErrNoTopic), errors.Is(err, errPartitionLeftOut):
		return nil
	case err == nil, errors.Is(err, sarama.ErrNotLeaderForPartition):
		return fmt.Errorf("broker %s knows a partition %d of topic %q, and its metadata doesn't", answer.from, partition, topic)
	default:
		return err
	}
}

// brokerID returns the ID of the broker that the metadata lists at an address, or -1.
func (r reply) brokerID(addr string) int32 {
	for _, b := range r.metadata.Brokers {
		if b.Addr() == addr {
			return b.ID()
		}
	}
	return -1
}

// topic returns the metadata of the only topic that was asked about.
func (r reply) topic() *sarama.TopicMetadata {
	if len(r.metadata.Topics) == 0 {
		return &sarama.TopicMetadata{}
	}
	return r.metadata.Topics[0]
}
