package kafkaconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// Metadata is what Kafka says of its brokers and of some topics.
type Metadata struct {
	Topics map[string]Topic // One for each that was asked about.
	// Gone has the brokers that have left the cluster since the last answer, and when another last listed each.
	Gone map[int32]time.Time
}

// Topic is what a broker says of a topic.
type Topic struct {
	ID         [16]byte // Zero before Kafka 2.8.
	Partitions int
	Err        error
}

// Describe asks one broker, another each time, and never creates a topic. Until
// it has succeeded once, it waits for a login however slow.
func (c *Client) Describe(ctx context.Context, topics ...string) (Metadata, error) {
	askedAt, listed := time.Now(), c.rotation(1)
	answer, err := c.metadata(ctx, listed, metadataRequest(topics))
	return c.learn(answer, err, topics, askedAt, slices.Contains(listed, answer.from))
}

// metadata returns one broker's answer.
//
// A broker that is cut off from the controller goes on listing itself. So the
// one that answered last, which ends listed, is asked again only if all others
// fail, however quick it is. The seeds come after that, and one that has left may be behind any of them.
func (c *Client) metadata(ctx context.Context, listed []string, r request) (reply, error) {
	r.awaitLogin = len(listed) == 0
	last := max(len(listed)-1, 0)
	var failure error
	for i, addrs := range [][]string{listed[:last], listed[last:]} {
		r.unlessSilent = i == 0
		answer, err := c.askAny(ctx, addrs, r)
		if err == nil {
			return answer, nil
		}
		failure = moreTelling(failure, err)
	}
	seeds, err := c.dialer.resolve(ctx, c.config.Brokers)
	if err != nil {
		return reply{}, moreTelling(failure, err)
	}
	if seeds = slices.DeleteFunc(seeds, func(addr string) bool { return slices.Contains(listed, addr) }); len(seeds) == 0 {
		return reply{}, failure
	}
	answer, err := c.askAny(ctx, seeds, c.unlessOutdated(r))
	if err != nil {
		err = moreTelling(failure, err)
	}
	return answer, err
}

// unlessOutdated makes a request for metadata fail on a list of brokers that may be old, so that the next seed is asked.
func (c *Client) unlessOutdated(r request) request {
	send := r.send
	r.send = func(b *sarama.Broker, version int16) (reply, error) {
		answer, err := send(b, version)
		if err != nil {
			return answer, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		return answer, c.routes.outdated(answer.metadata.Brokers)
	}
	return r
}

func metadataRequest(topics []string) request {
	topics = sendable(topics)
	return request{kind: kind{api: apiMetadata}, send: func(b *sarama.Broker, version int16) (r reply, err error) {
		r.metadata, err = b.GetMetadata(&sarama.MetadataRequest{Version: version, Topics: topics})
		if err == nil && len(r.metadata.Brokers) == 0 {
			err = errors.New("it lists no brokers")
		}
		return r, err
	}}
}

// sendable never returns nil, which would ask for all topics.
func sendable(topics []string) []string {
	return slices.DeleteFunc(append([]string{}, topics...), func(topic string) bool { return unsendable(topic) != nil })
}

// learn takes the outcome of asking for metadata. wasListed says that the broker that answered was listed at the time.
func (c *Client) learn(answer reply, err error, topics []string, askedAt time.Time, wasListed bool) (Metadata, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.foreign = nil; is[*WrongClusterError](err) {
		c.foreign = err
	}
	if err != nil {
		return Metadata{}, err
	}
	if wasListed && !c.routes.lists(answer.from) {
		return Metadata{}, fmt.Errorf("broker %s has left the cluster", answer.from)
	}
	m := Metadata{Topics: make(map[string]Topic, len(topics)), Gone: c.routes.relist(answer.metadata.Brokers, answer.from, askedAt)}
	for _, t := range answer.metadata.Topics {
		c.routes.learnLeaders(t)
		if len(t.Partitions) == 0 && t.Err == sarama.ErrNoError {
			t.Err = sarama.ErrUnknownTopicOrPartition
		}
		m.Topics[t.Name] = Topic{ID: t.Uuid, Partitions: len(t.Partitions), Err: c.refusal(t.Err, "Describe", "topic", t.Name)}
	}
	for _, topic := range topics {
		if err := unsendable(topic); err != nil {
			m.Topics[topic] = Topic{Err: err}
		} else if _, answered := m.Topics[topic]; !answered {
			m.Topics[topic] = Topic{Err: fmt.Errorf("topic %q: %w", topic, errLeftOut)}
		}
	}
	for addr, b := range c.brokers {
		listed := c.routes.lists(addr)
		b.connector.setListed(listed)
		if !listed && !b.inUse() {
			b.close()
			delete(c.brokers, addr)
		}
	}
	return m, nil
}

// BrokerCount returns how many brokers the latest metadata lists.
func (c *Client) BrokerCount() int { return len(c.rotation(0)) }

// Partitions names partitions by topic.
type Partitions = map[string][]int32

// ByLeader sorts partitions by the broker that leads them, which is -1 where none is known. It keeps their order.
func (c *Client) ByLeader(partitions Partitions) map[int32]Partitions {
	shares := map[int32]Partitions{}
	for topic, all := range partitions {
		leaderOf, led := c.Leaders(topic), map[int32][]int32{}
		for _, p := range all {
			leader := leaderOf(p)
			led[leader] = append(led[leader], p)
		}
		for leader, share := range led {
			if shares[leader] == nil {
				shares[leader] = Partitions{}
			}
			shares[leader][topic] = share
		}
	}
	return shares
}

// Leaders returns a function that gives the leader of each of a topic's partitions as it is known now, or -1.
func (c *Client) Leaders(topic string) func(partition int32) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	leaders := c.routes.leaders[topic]
	return func(p int32) int32 {
		if p < 0 || int(p) >= len(leaders) {
			return -1
		}
		return leaders[p]
	}
}
