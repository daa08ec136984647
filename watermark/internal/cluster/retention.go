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

// These are the names of the topic settings that the tracker reads.
const (
	cleanupPolicy   = "cleanup.policy"
	retentionMillis = "retention.ms"
	retentionBytes  = "retention.bytes"
	tombstoneMillis = "delete.retention.ms"
	remoteRead      = "redpanda.remote.read"
	storageMode     = "redpanda.storage.mode"
)

// Retention returns a topic's limits. It needs DescribeConfigs on the topic.
func (c *Client) Retention(ctx context.Context, topic string) (r reading.RetentionConfig) {
	configs, err := c.kafka.Configs(ctx, topic, cleanupPolicy, retentionMillis, retentionBytes, tombstoneMillis)
	if err != nil {
		return reading.RetentionConfig{Err: fault(err)}
	}
	var limits []string
	policy, given := configs[cleanupPolicy]
	if !given || strings.Contains(policy, "delete") {
		size, err := strconv.ParseInt(configs[retentionBytes], 10, 64)
		r.SizeLimited = err == nil && size >= 0
		limits = append(limits, retentionMillis)
	}
	// Compaction keeps each key's last record, unless that is a tombstone.
	if strings.Contains(policy, "compact") && configs[tombstoneMillis] != "" {
		limits = append(limits, tombstoneMillis)
	}
	for _, name := range limits {
		millis, err := strconv.ParseInt(configs[name], 10, 64)
		if err != nil {
			return reading.RetentionConfig{Err: fmt.Errorf("reading %s of topic %q: %w", name, topic, err)}
		}
		if millis < 0 || millis >= math.MaxInt64/int64(time.Millisecond) {
			continue
		}
		period := time.Duration(max(millis, 1)) * time.Millisecond
		if r.Time == 0 || period < r.Time {
			r.Time = period
			r.Setting = name
		}
	}
	return r
}
