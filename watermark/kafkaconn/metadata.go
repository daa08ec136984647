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
	// Topics has an entry for each topic that was asked about.
	Topics map[string]TopicMetadata
	// Gone has the brokers that have left the cluster since the last answer, and when another last listed each.
	Gone map[int32]time.Time
}

// TopicMetadata is what a broker says of a topic.
type TopicMetadata struct {
	ID         [16]byte // It is zero before Kafka 2.8.
	Partitions int
	Err        error
}

// Metadata asks one broker, another each time, and never creates a topic. Until
// it has succeeded once, it waits for a login however slow.
func (c *Client) Metadata(ctx context.Context, topics ...string) (Metadata, error) {
	askedAt := time.Now()
	listed := c.rotation(1)
	answer, err := c.askInTurn(ctx, listed, metadataRequest(topics))
	if err != nil {
		c.metadataFailed(err)
		return Metadata{}, err
	}
	return c.learn(answer, topics, askedAt, slices.Contains(listed, answer.from))
}

// BrokerCount returns how many brokers the latest metadata lists.
func (c *Client) BrokerCount() int { return len(c.rotation(0)) }

// askInTurn returns one broker's metadata. The last of the listed addresses gave the answer before.
//
// A broker that is cut off from the controller goes on listing itself. So the same broker is asked again only if
// all others fail, however quick it is. The seeds come last, since a broker that has left may be behind any of them.
func (c *Client) askInTurn(ctx context.Context, listed []string, r request) (reply, error) {
	r.awaitLogin = len(listed) == 0
	last := max(len(listed)-1, 0)

	brief := r
	brief.briefIfSilent = true
	answer, failure := c.askAny(ctx, listed[:last], brief)
	if failure == nil {
		return answer, nil
	}

	answer, err := c.askAny(ctx, listed[last:], r)
	if err == nil {
		return answer, nil
	}
	failure = moreTelling(failure, err)

	seeds, err := c.dialer.resolve(ctx, c.config.Brokers)
	if err != nil {
		return reply{}, moreTelling(failure, err)
	}
	seeds = slices.DeleteFunc(seeds, func(addr string) bool { return slices.Contains(listed, addr) })
	if len(seeds) == 0 {
		return reply{}, failure
	}
	answer, err = c.askAny(ctx, seeds, c.onlyIfCurrent(r))
	if err != nil {
		return reply{}, moreTelling(failure, err)
	}
	return answer, nil
}

// onlyIfCurrent makes a request for metadata fail on a list of brokers that may be old, so that the next seed is asked.
func (c *Client) onlyIfCurrent(r request) request {
	send := r.send
	r.send = func(b *sarama.Broker, version int16) (reply, error) {
		answer, err := send(b, version)
		if err != nil {
			return answer, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		return answer, c.routes.checkCurrent(answer.metadata.Brokers)
	}
	return r
}

func metadataRequest(topics []string) request {
	topics = sendableTopics(topics)
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		r.metadata, err = b.GetMetadata(&sarama.MetadataRequest{Version: version, Topics: topics})
		if err == nil && len(r.metadata.Brokers) == 0 {
			err = errors.New("it lists no brokers")
		}
		return r, err
	}
	return request{kind: kind{api: apiMetadata}, send: send}
}

// metadataFailed notes whether no broker gave metadata because another cluster has answered.
func (c *Client) metadataFailed(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wrongCluster = nil
	if is[*WrongClusterError](err) {
		c.wrongCluster = err
	}
}

// learn takes a broker's metadata into the routes. wasListed says that this broker was listed when it was asked.
func (c *Client) learn(answer reply, topics []string, askedAt time.Time, wasListed bool) (Metadata, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wrongCluster = nil
	if wasListed && !c.routes.lists(answer.from) {
		return Metadata{}, fmt.Errorf("broker %s has left the cluster", answer.from)
	}
	gone := c.routes.learnBrokers(answer.metadata.Brokers, answer.from, askedAt)
	for _, t := range answer.metadata.Topics {
		c.routes.learnLeaders(t)
	}
	c.closeUnlisted()
	return Metadata{Topics: c.topicsIn(answer.metadata, topics), Gone: gone}, nil
}

// topicsIn returns what a response says of the topics, with an error for each that it leaves out.
func (c *Client) topicsIn(response *sarama.MetadataResponse, asked []string) map[string]TopicMetadata {
	topics := make(map[string]TopicMetadata, len(asked))
	for _, t := range response.Topics {
		code := t.Err
		if len(t.Partitions) == 0 && code == sarama.ErrNoError {
			code = sarama.ErrUnknownTopicOrPartition
		}
		topics[t.Name] = TopicMetadata{ID: t.Uuid, Partitions: len(t.Partitions), Err: c.refusal(code, "Describe", "topic", t.Name)}
	}
	for _, name := range asked {
		_, answered := topics[name]
		if err := checkTopicName(name); err != nil {
			topics[name] = TopicMetadata{Err: err}
		} else if !answered {
			topics[name] = TopicMetadata{Err: fmt.Errorf("topic %q: %w", name, errLeftOut)}
		}
	}
	return topics
}

// closeUnlisted closes the connections to seeds and to brokers that have left, once their calls have ended.
// The caller holds the lock.
func (c *Client) closeUnlisted() {
	for addr, b := range c.brokers {
		listed := c.routes.lists(addr)
		b.connector.setListed(listed)
		if !listed && !b.inUse() {
			b.close()
			delete(c.brokers, addr)
		}
	}
}
