package cluster

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
)

const cleanupPolicy, retentionMillis, retentionBytes = "cleanup.policy", "retention.ms", "retention.bytes"

// Retention returns a topic's limits. It needs DescribeConfigs on the topic.
func (c *Client) Retention(ctx context.Context, topic string) reading.Retention {
	configs, err := c.kafka.Configs(ctx, topic, cleanupPolicy, retentionMillis, retentionBytes)
	if err != nil {
		return reading.Retention{Err: fault(err)}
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
