package kafkaconn

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// Configs returns those of a topic's settings that a broker gives. It needs DescribeConfigs on the topic.
func (c *Client) Configs(ctx context.Context, topic string, names ...string) (map[string]string, error) {
	resource := &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic, ConfigNames: names}
	answer, err := c.askAny(ctx, c.rotation(0), request{kind: kind{api: apiDescribeConfigs}, awaitLogin: true, send: func(b *sarama.Broker, version int16) (r reply, err error) {
		r.configs, err = b.DescribeConfigs(&sarama.DescribeConfigsRequest{Version: version, Resources: []*sarama.ConfigResource{resource}})
		return r, err
	}})
	if err != nil {
		return nil, c.explain(err)
	}
	configs := map[string]string{}
	for _, resource := range answer.configs.Resources {
		if err := c.refusal(sarama.KError(resource.ErrorCode), "DescribeConfigs", "topic", topic); err != nil {
			return nil, err
		}
		for _, config := range resource.Configs {
			configs[config.Name] = config.Value
		}
	}
	return configs, nil
}

// Denied returns those of the topics on which Kafka says that we lack a right. Before 2.3 it doesn't say.
func (c *Client) Denied(ctx context.Context, right sarama.AclOperation, topics ...string) (denied []string, _ error) {
	answer, err := c.askAny(ctx, c.rotation(0), request{kind: kind{api: apiMetadata}, send: func(b *sarama.Broker, version int16) (r reply, err error) {
		r.metadata, err = b.GetMetadata(&sarama.MetadataRequest{Version: version, Topics: sendable(topics), IncludeTopicAuthorizedOperations: true})
		return r, err
	}})
	if err != nil {
		return nil, c.explain(err)
	}
	for _, topic := range answer.metadata.Topics {
		if rights := topic.TopicAuthorizedOperations; rights > 0 && rights&(1<<right) == 0 {
			denied = append(denied, topic.Name)
		}
	}
	return denied, nil
}

// Groups returns the groups that we may see, sorted. With an error it still has those of the other
// brokers. Each broker lists the groups that it coordinates, so none of them needs a lookup afterwards.
func (c *Client) Groups(ctx context.Context) (groups []string, failure error) {
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.routes.addrs))
	c.mu.Unlock()
	if len(ids) == 0 {
		return nil, errNoBroker
	}
	var brokers sync.WaitGroup
	for _, id := range ids {
		brokers.Go(func() {
			answer, err := c.ask(ctx, id, request{kind: kind{api: apiListGroups}, awaitLogin: true, send: func(b *sarama.Broker, version int16) (r reply, err error) {
				r.groups, err = b.ListGroups(&sarama.ListGroupsRequest{Version: version})
				return r, err
			}})
			c.mu.Lock()
			defer c.mu.Unlock()
			if failure = cmp.Or(failure, err); err != nil {
				return
			}
			if code := answer.groups.Err; code != sarama.ErrNoError {
				failure = cmp.Or(failure, fmt.Errorf("broker %s: %w", answer.from, code))
			}
			for group := range answer.groups.Groups {
				groups = append(groups, group)
				c.routes.learnCoordinator(group, id)
			}
		})
	}
	brokers.Wait()
	slices.Sort(groups)
	return slices.Compact(groups), failure
}
