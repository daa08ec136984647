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

// DescribeEverywhere is Describe for a caller that must miss no partition. A broker may be behind, and only a
// new partition's leader is sure to know of it, so it asks all at once and takes the answer that knows most.
// One that is known to be silent gets only a moment. doubt, if set, says why there may still be more partitions.
func (c *Client) DescribeEverywhere(ctx context.Context, topic string) (m Metadata, doubt, err error) {
	askedAt, addrs := time.Now(), c.rotation(0)
	if len(addrs) < 2 || unsendable(topic) != nil {
		m, err = c.Describe(ctx, topic)
		return m, nil, err
	}
	r := metadataRequest([]string{topic})
	r.awaitLogin, r.unlessSilent = true, true
	answers, failure := c.askAll(ctx, addrs, r)
	if 2*len(answers) < len(addrs) { // It may be these few that are cut off.
		r.unlessSilent = false
		answers, failure = c.askAll(ctx, addrs, r)
	}
	if errors.Is(failure, ErrThrottled) {
		doubt = failure // That broker is alive, and may be the one that knows.
	}
	// A broker that another doesn't list is fenced, and its partitions' ends may be old.
	trusted := slices.DeleteFunc(slices.Clone(answers), func(a reply) bool {
		return slices.ContainsFunc(answers, func(other reply) bool { return other.idOf(a.from) < 0 })
	})
	if len(trusted) == 0 {
		return Metadata{}, nil, c.explain(cmp.Or(failure, errTwoLists))
	}
	best := slices.MaxFunc(trusted, func(a, b reply) int {
		return cmp.Or(len(a.topic().Partitions)-len(b.topic().Partitions), len(b.metadata.Brokers)-len(a.metadata.Brokers))
	})
	if m, err = c.learn(best, nil, []string{topic}, askedAt, true); err != nil {
		return m, nil, err
	}
	for _, a := range trusted {
		if id := a.topic().Uuid; id != best.topic().Uuid && id != (sarama.Uuid{}) && best.topic().Uuid != (sarama.Uuid{}) {
			doubt = fmt.Errorf("brokers %s and %s disagree on topic %q: one has another ID", best.from, a.from, topic)
		} else if len(a.metadata.Brokers) < len(best.metadata.Brokers) {
			doubt = errTwoLists
		} else if doubt == nil && len(trusted) < len(addrs) {
			doubt = c.lacks(ctx, a, topic, int32(len(best.topic().Partitions)))
		}
	}
	return m, doubt, nil
}

var errTwoLists = errors.New("the brokers disagree on which of them are in the cluster")

// askAll returns the answers of all of addrs that give one, and a failure of the rest: that of a throttled one, if any is.
func (c *Client) askAll(ctx context.Context, addrs []string, r request) (answers []reply, failure error) {
	outcomes := make([]outcome, len(addrs))
	var brokers sync.WaitGroup
	for i, addr := range addrs {
		brokers.Go(func() { outcomes[i].reply, outcomes[i].err = c.broker(addr).call(ctx, r) })
	}
	brokers.Wait()
	for _, o := range outcomes {
		if o.err == nil {
			answers = append(answers, o.reply)
		} else if errors.Is(o.err, ErrThrottled) {
			failure = o.err
		} else if !errors.Is(failure, ErrThrottled) {
			failure = moreTelling(failure, o.err)
		}
	}
	return answers, failure
}

// lacks fails unless the broker that gave an answer knows no such partition when it is asked for its end.
// With another broker silent, that is the only second opinion on its metadata.
func (c *Client) lacks(ctx context.Context, answer reply, topic string, partition int32) error {
	switch err := c.OffsetsFrom(ctx, answer.idOf(answer.from), End, Partitions{topic: {partition}})[topic][0].Err; {
	case errors.Is(err, ErrNoTopic) || errors.Is(err, errPartitionLeftOut):
		return nil
	case err == nil || errors.Is(err, sarama.ErrNotLeaderForPartition):
		return fmt.Errorf("broker %s knows a partition %d of topic %q, and its metadata doesn't", answer.from, partition, topic)
	default:
		return err
	}
}

// idOf returns the ID of the broker that metadata lists at an address, or -1.
func (r reply) idOf(addr string) int32 {
	if i := slices.IndexFunc(r.metadata.Brokers, func(b *sarama.Broker) bool { return b.Addr() == addr }); i >= 0 {
		return r.metadata.Brokers[i].ID()
	}
	return -1
}

// topic returns the only one that metadata was asked about.
func (r reply) topic() *sarama.TopicMetadata {
	if len(r.metadata.Topics) == 0 {
		return &sarama.TopicMetadata{}
	}
	return r.metadata.Topics[0]
}
