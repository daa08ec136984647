package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Describe asks for the topics' metadata, and never creates one. It also returns
// the brokers that have left the cluster since the last call, and when another last listed each.
// Until it has succeeded once, it waits for a login however slow.
func (c *Client) Describe(ctx context.Context, topics []string) (infos map[string]reading.TopicInfo, gone map[int32]time.Time, err error) {
	infos = map[string]reading.TopicInfo{}
	var sendable []string
	for _, topic := range topics {
		if err := unsendable(topic); err != nil {
			infos[topic] = reading.TopicInfo{Err: err}
		} else {
			sendable = append(sendable, topic)
		}
	}
	askedAt, listed := time.Now(), c.rotation(1)
	response, witness, err := c.metadata(ctx, listed, sendable)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.foreign = nil
	if stateOf(err) == reading.WrongCluster {
		c.foreign = err
	}
	if err != nil {
		return nil, nil, err
	}
	if slices.Contains(listed, witness) && !c.lists(witness) {
		return nil, nil, fmt.Errorf("broker %s has left the cluster", witness)
	}
	if askedAt.After(c.listedAt) {
		c.listedAt, c.witness = askedAt, witness
		gone = c.relist(response.Brokers)
	}
	for _, t := range response.Topics {
		if t.Topic != nil {
			infos[*t.Topic] = c.learn(t)
		}
	}
	for addr, p := range c.pools {
		if !p.trim(askedAt.Add(-spareFor), c.lists(addr)) {
			p.close()
			delete(c.pools, addr)
		}
	}
	return infos, gone, nil
}

// metadata returns one broker's answer, and its address.
//
// A broker that is cut off from the controller goes on listing itself. So the
// one that answered last, which ends listed, is asked again only if all others
// fail, however quick it is, and one that has left only after that.
func (c *Client) metadata(ctx context.Context, listed, topics []string) (*kmsg.MetadataResponse, string, error) {
	limit := c.timeout
	if len(listed) == 0 {
		limit += c.dialer.limit
	}
	askOne := func(ctx context.Context, addr string) (*kmsg.MetadataResponse, error) {
		response, err := send[*kmsg.MetadataResponse](ctx, c.pool(addr), request{body: metadataRequest(topics)}, limit)
		if err == nil && len(response.Brokers) == 0 {
			err = fmt.Errorf("broker %s lists no brokers", addr)
		}
		return response, err
	}
	last := max(len(listed)-1, 0)
	var failure error
	for _, addrs := range [][]string{listed[:last], listed[last:]} {
		response, witness, err := askAny(ctx, addrs, askOne)
		if err == nil {
			return response, witness, nil
		}
		failure = moreTelling(failure, err)
	}
	seeds, err := c.dialer.resolve(ctx, c.seeds)
	if err != nil {
		return nil, "", moreTelling(failure, err)
	}
	if seeds = slices.DeleteFunc(seeds, func(addr string) bool { return slices.Contains(listed, addr) }); len(seeds) == 0 {
		return nil, "", failure
	}
	response, witness, err := askAny(ctx, seeds, askOne)
	if err != nil {
		err = moreTelling(failure, err)
	}
	return response, witness, err
}

func metadataRequest(topics []string) *kmsg.MetadataRequest {
	r := &kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, len(topics))} // Nil would ask for all.
	for i := range topics {
		r.Topics[i].Topic = &topics[i]
	}
	return r
}

// brokerCount returns how many brokers the latest metadata lists.
func (c *Client) brokerCount() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.brokers)
}

// ByLeader sorts partitions by the broker that leads them, which is -1 where none is known. It keeps their order.
func (c *Client) ByLeader(partitions map[string][]int32) map[int32]map[string][]int32 {
	shares := map[int32]map[string][]int32{}
	for topic, all := range partitions {
		leaderOf, led := c.leadersOf(topic), map[int32][]int32{}
		for _, p := range all {
			leader := leaderOf(p)
			led[leader] = append(led[leader], p)
		}
		for leader, share := range led {
			if shares[leader] == nil {
				shares[leader] = map[string][]int32{}
			}
			shares[leader][topic] = share
		}
	}
	return shares
}

func (c *Client) leadersOf(topic string) func(partition int32) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	leaders := c.leaders[topic]
	return func(p int32) int32 {
		if p < 0 || int(p) >= len(leaders) {
			return -1
		}
		return leaders[p]
	}
}

// rotation returns the listed brokers' addresses, from skip places after the latest witness.
func (c *Client) rotation(skip int) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	addrs := slices.Sorted(maps.Values(c.brokers))
	if len(addrs) == 0 {
		return nil
	}
	first := (max(slices.Index(addrs, c.witness), 0) + skip) % len(addrs)
	return slices.Concat(addrs[first:], addrs[:first])
}

func (c *Client) addr(broker int32) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if addr, listed := c.brokers[broker]; listed {
		return addr, nil
	}
	if broker < 0 {
		return "", errors.New("the partition has no leader")
	}
	return "", fmt.Errorf("broker %d is not in the cluster", broker)
}

// The caller of each method below holds the lock.

func (c *Client) lists(addr string) bool {
	return slices.Contains(slices.Collect(maps.Values(c.brokers)), addr)
}

func (c *Client) relist(brokers []kmsg.MetadataResponseBroker) map[int32]time.Time {
	before, gone := c.brokers, map[int32]time.Time{}
	c.brokers = map[int32]string{}
	for _, b := range brokers {
		c.brokers[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		if c.brokers[b.NodeID] != c.witness {
			c.vouchedAt[b.NodeID] = c.listedAt
		}
	}
	for id := range before {
		if _, listed := c.brokers[id]; !listed {
			gone[id] = c.vouchedAt[id]
		}
	}
	return gone
}

func (c *Client) learn(t kmsg.MetadataResponseTopic) reading.TopicInfo {
	name := *t.Topic
	if len(t.Partitions) == 0 {
		delete(c.leaders, name)
		if t.ErrorCode == 0 {
			t.ErrorCode = int16(sarama.ErrUnknownTopicOrPartition)
		}
	} else {
		leaders := slices.Repeat([]int32{-1}, len(t.Partitions))
		for _, p := range t.Partitions {
			if p.Partition >= 0 && int(p.Partition) < len(leaders) {
				leaders[p.Partition] = p.Leader
			}
		}
		c.leaders[name] = leaders
	}
	return reading.TopicInfo{ID: t.TopicID, Partitions: len(t.Partitions), Err: refusal(t.ErrorCode, "Describe", "topic", name)}
}
