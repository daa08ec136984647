package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Topic is where a topic's partitions start.
type Topic struct {
	// ID is as Kafka's tools print it, and empty before Kafka 2.8.
	ID string
	// Err is set if the topic couldn't be described.
	Err error

	starts []kafkaconn.Offset
}

// Partitions returns how many it has.
func (t Topic) Partitions() int { return len(t.starts) }

// Start returns a partition's oldest offset, or -1 and why that is unknown.
func (t Topic) Start(partition int32) (int64, error) {
	if int(partition) >= len(t.starts) {
		return -1, cmp.Or(t.Err, fmt.Errorf("a broker doesn't know partition %d yet", partition))
	}
	if err := t.starts[partition].Err; err != nil {
		return -1, err
	}
	return t.starts[partition].Offset, nil
}

// Topics returns each of the topics, with one request to each leader.
func (c *Connection) Topics(ctx context.Context, names []string) map[string]Topic {
	topics := map[string]Topic{}
	err := c.ask(ctx, names, func(ctx context.Context, m kafkaconn.Metadata) error {
		for name, described := range m.Topics {
			t := Topic{Err: described.Err, starts: make([]kafkaconn.Offset, described.Partitions)}
			if described.ID != [16]byte{} {
				t.ID = base64.RawURLEncoding.EncodeToString(described.ID[:])
			}
			topics[name] = t
		}
		var leaders errgroup.Group
		for leader, share := range c.client.ByLeader(partitionsOf(m, names...)) {
			leaders.Go(func() (err error) {
				for name, offsets := range c.client.OffsetsFrom(ctx, leader, kafkaconn.Oldest, share) {
					for i, p := range share[name] {
						topics[name].starts[p], err = offsets[i], cmp.Or(err, offsets[i].Err)
					}
				}
				return err
			})
		}
		return leaders.Wait()
	})
	for _, name := range names {
		if _, described := topics[name]; !described {
			topics[name] = Topic{Err: err}
		}
	}
	return topics
}

// Denied returns those of the topics on which Kafka says that this login lacks a right. Before 2.3 it doesn't say.
func (c *Connection) Denied(ctx context.Context, right sarama.AclOperation, topics ...string) (denied []string, _ error) {
	err := c.ask(ctx, nil, func(ctx context.Context, _ kafkaconn.Metadata) (err error) {
		denied, err = c.client.Denied(ctx, right, topics...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot ask Kafka for this login's rights: %w", err)
	}
	return denied, nil
}

// Limits are what a topic's settings let it keep.
type Limits struct {
	// Retention is for how long every record is kept, or zero if time deletes none. On a compacted topic tombstones may go first.
	Retention time.Duration
	// SizeLimited means that retention.bytes may delete a record sooner.
	SizeLimited bool
	Compacted   bool
	// MessageBytes is the largest batch that it takes, or zero if the broker doesn't say.
	MessageBytes int64
	// Err says why the rest is unknown.
	Err error
}

// Limits returns those of each topic, which needs DescribeConfigs on it.
func (c *Connection) Limits(ctx context.Context, topics ...string) map[string]Limits {
	limits := map[string]Limits{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, topic := range topics {
		calls.Go(func() {
			var l Limits
			err := c.ask(ctx, nil, func(ctx context.Context, _ kafkaconn.Metadata) error {
				configs, err := c.client.Configs(ctx, topic, "cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "max.message.bytes")
				l = limitsIn(configs)
				return err
			})
			l.Err = cmp.Or(err, l.Err)
			mu.Lock()
			defer mu.Unlock()
			limits[topic] = l
		})
	}
	calls.Wait()
	return limits
}

func limitsIn(configs map[string]string) Limits {
	policy := cmp.Or(configs["cleanup.policy"], "delete")
	l := Limits{Compacted: strings.Contains(policy, "compact")}
	l.MessageBytes, _ = strconv.ParseInt(configs["max.message.bytes"], 10, 64)
	shorten := func(setting string) error {
		millis, err := strconv.ParseInt(configs[setting], 10, 64)
		if period := time.Duration(max(millis, 1)) * time.Millisecond; err == nil && millis >= 0 && millis < math.MaxInt64/int64(time.Millisecond) {
			l.Retention = min(cmp.Or(l.Retention, period), period)
		}
		return err
	}
	if strings.Contains(policy, "delete") {
		if shorten("retention.ms") != nil {
			return Limits{Err: errors.New("the broker gives no retention.ms")}
		}
		size, err := strconv.ParseInt(configs["retention.bytes"], 10, 64)
		l.SizeLimited = err == nil && size >= 0
	}
	if l.Compacted {
		_ = shorten("delete.retention.ms") // Not every broker has it.
	}
	return l
}
