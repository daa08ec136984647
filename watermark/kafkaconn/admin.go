package kafkaconn

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"
)

// Configs returns those of a topic's settings that a broker gives. It needs DescribeConfigs on the topic.
func (c *Client) Configs(ctx context.Context, topic string, names ...string) (map[string]string, error) {
	resource := &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic, ConfigNames: names}
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		r.configs, err = b.DescribeConfigs(&sarama.DescribeConfigsRequest{Version: version, Resources: []*sarama.ConfigResource{resource}})
		return r, err
	}
	// The call is so rare that a repeat would find the connection closed again, so it waits for the login.
	answer, err := c.askAny(ctx, c.rotation(0), request{kind: kind{api: apiDescribeConfigs}, send: send, awaitLogin: true})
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

// Denied returns those of the topics on which Kafka says that the login lacks a right. Before 2.3, Kafka doesn't say.
func (c *Client) Denied(ctx context.Context, right sarama.AclOperation, topics ...string) ([]string, error) {
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		body := &sarama.MetadataRequest{Version: version, Topics: sendableTopics(topics), IncludeTopicAuthorizedOperations: true}
		r.metadata, err = b.GetMetadata(body)
		return r, err
	}
	answer, err := c.askAny(ctx, c.rotation(0), request{kind: kind{api: apiMetadata}, send: send})
	if err != nil {
		return nil, c.explain(err)
	}
	var denied []string
	for _, topic := range answer.metadata.Topics {
		rights := topic.TopicAuthorizedOperations
		stated := rights > 0
		granted := rights&(1<<right) != 0
		if stated && !granted {
			denied = append(denied, topic.Name)
		}
	}
	return denied, nil
}

// Groups returns the groups that the login may see, sorted. With an error, it still returns those of the
// other brokers. Each broker lists the groups that it coordinates, so none of them needs a lookup afterwards.
func (c *Client) Groups(ctx context.Context) ([]string, error) {
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.routes.addrs))
	c.mu.Unlock()
	if len(ids) == 0 {
		return nil, errNoBroker
	}
	lists := make([][]string, len(ids))
	var brokers errgroup.Group
	for i, id := range ids {
		brokers.Go(func() (err error) {
			lists[i], err = c.groupsOf(ctx, id)
			return err
		})
	}
	failure := brokers.Wait()
	groups := slices.Concat(lists...)
	slices.Sort(groups)
	return slices.Compact(groups), failure
}

// groupsOf returns the groups that one broker coordinates. A broker that is still loading gives some, and an error.
func (c *Client) groupsOf(ctx context.Context, id int32) ([]string, error) {
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		r.groups, err = b.ListGroups(&sarama.ListGroupsRequest{Version: version})
		return r, err
	}
	answer, err := c.ask(ctx, id, request{kind: kind{api: apiListGroups}, send: send, awaitLogin: true})
	if err != nil {
		return nil, err
	}
	groups := slices.Collect(maps.Keys(answer.groups.Groups))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, group := range groups {
		c.routes.learnCoordinator(group, id)
	}
	if code := answer.groups.Err; code != sarama.ErrNoError {
		return groups, fmt.Errorf("broker %s: %w", answer.from, code)
	}
	return groups, nil
}
