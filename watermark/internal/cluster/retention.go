package cluster

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark/internal/reading"
)

const cleanupPolicy, retentionMillis, retentionBytes = "cleanup.policy", "retention.ms", "retention.bytes"

// Retention returns a topic's limits. It needs DescribeConfigs on the topic.
func (c *Client) Retention(ctx context.Context, topic string) reading.Retention {
	configs, err := c.configs(ctx, c.anyBroker(), topic, cleanupPolicy, retentionMillis, retentionBytes)
	if err != nil {
		return reading.Retention{Err: err}
	}
	if policy, ok := configs[cleanupPolicy]; ok && !strings.Contains(policy, "delete") {
		return reading.Retention{}
	}
	millis, err := strconv.ParseInt(configs[retentionMillis], 10, 64)
	if err != nil {
		return reading.Retention{Err: fmt.Errorf("reading %s of topic %q: %w", retentionMillis, topic, err)}
	}
	size, err := strconv.ParseInt(configs[retentionBytes], 10, 64)
	r := reading.Retention{SizeLimited: err == nil && size >= 0}
	if millis >= 0 && millis < math.MaxInt64/int64(time.Millisecond) {
		r.Time = time.Duration(max(millis, 1)) * time.Millisecond
	}
	return r
}

// anyBroker returns the one that last gave metadata, or else another.
func (c *Client) anyBroker() int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	broker := int32(-1)
	for id, addr := range c.brokers {
		if broker = id; addr == c.witness {
			break
		}
	}
	return broker
}

// configs returns those of a topic's settings that the broker gives.
func (c *Client) configs(ctx context.Context, broker int32, topic string, names ...string) (map[string]string, error) {
	response, err := ask[*kmsg.DescribeConfigsResponse](ctx, c, broker, request{body: &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: names}},
	}})
	if err != nil {
		return nil, err
	}
	configs := map[string]string{}
	for _, resource := range response.Resources {
		if err := refusal(resource.ErrorCode, "DescribeConfigs", "topic", topic); err != nil {
			return nil, err
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				configs[config.Name] = *config.Value
			}
		}
	}
	return configs, nil
}
