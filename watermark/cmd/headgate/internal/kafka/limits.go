package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Limits are what a topic's settings let it keep.
type Limits struct {
	// Retention is for how long every record is kept, or zero if time deletes none. On a compacted topic tombstones may go first.
	Retention time.Duration
	// ByTombstones means that Retention comes from delete.retention.ms, and not from retention.ms.
	ByTombstones bool
	// SizeLimited means that retention.bytes may delete a record sooner.
	SizeLimited bool
	Compacted   bool
	// MessageBytes is the largest batch that the topic takes, or zero if the broker doesn't say.
	MessageBytes int64
	// Err says why the other fields are unknown.
	Err error
}

// Limits returns the limits of each topic, which needs DescribeConfigs on it.
func (c *Connection) Limits(ctx context.Context, topics ...string) map[string]Limits {
	byTopic := map[string]Limits{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, topic := range topics {
		calls.Go(func() {
			var limits Limits
			err := c.ask(ctx, nil, func(ctx context.Context, _ kafkaconn.Metadata) error {
				configs, err := c.client.Configs(ctx, topic,
					"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "max.message.bytes")
				limits = limitsIn(configs)
				return err
			})
			limits.Err = cmp.Or(err, limits.Err)
			mu.Lock()
			defer mu.Unlock()
			byTopic[topic] = limits
		})
	}
	calls.Wait()
	return byTopic
}

func limitsIn(configs map[string]string) Limits {
	policy := cmp.Or(configs["cleanup.policy"], "delete")
	limits := Limits{Compacted: strings.Contains(policy, "compact")}
	limits.MessageBytes, _ = strconv.ParseInt(configs["max.message.bytes"], 10, 64)
	if strings.Contains(policy, "delete") {
		millis, err := strconv.ParseInt(configs["retention.ms"], 10, 64)
		if err != nil {
			return Limits{Err: errors.New("the broker gives no retention.ms")}
		}
		limits.shorten(millis)
		size, err := strconv.ParseInt(configs["retention.bytes"], 10, 64)
		limits.SizeLimited = err == nil && size >= 0
	}
	if limits.Compacted {
		// Not every broker has this setting.
		if millis, err := strconv.ParseInt(configs["delete.retention.ms"], 10, 64); err == nil {
			before := limits.Retention
			limits.shorten(millis)
			limits.ByTombstones = limits.Retention != before
		}
	}
	return limits
}

// shorten lowers the retention to a setting's period, if that is shorter.
func (l *Limits) shorten(millis int64) {
	endless := millis < 0 || millis >= math.MaxInt64/int64(time.Millisecond)
	if endless {
		return
	}
	period := time.Duration(max(millis, 1)) * time.Millisecond
	if l.Retention == 0 || period < l.Retention {
		l.Retention = period
	}
}
