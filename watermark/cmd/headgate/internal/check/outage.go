package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/kafka"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/output"
	"github.com/headgate/headgate/watermark/cmd/headgate/internal/waivers"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// These are the uses of a topic that is for an outage.
const (
	forWaivers = "waivers"
	forRecheck = "recheck"
)

// copyBytes bounds how much larger than its original a copy is. Its own headers have about 200 bytes, and two names.
const copyBytes = 1024

func (o Options) topics() []string {
	return slices.DeleteFunc([]string{o.WaiverTopic, o.RecheckTopic}, func(topic string) bool { return topic == "" })
}

// checkOutageTopics says whether the waiver topic and the recheck topic would serve. The held topics are those whose messages are copied.
func checkOutageTopics(ctx context.Context, c *kafka.Connection, o Options, bounds map[string]kafka.TopicBounds, held []string) (checks []*check, _ error) {
	if o.WaiverTopic != "" {
		k, err := checkAccess(ctx, c, o.WaiverTopic, forWaivers, bounds[o.WaiverTopic], sarama.AclOperationRead)
		if err != nil {
			return nil, err
		}
		checks = append(checks, k)
		if k.Partitions > 0 {
			k.checkForWaivers(c.Limits(ctx, k.Topic)[k.Topic])
		}
	}
	if o.RecheckTopic != "" {
		k, err := checkAccess(ctx, c, o.RecheckTopic, forRecheck, bounds[o.RecheckTopic], sarama.AclOperationRead, sarama.AclOperationWrite)
		if err != nil {
			return nil, err
		}
		// The group that reads the copies may be among the dependencies.
		held = slices.DeleteFunc(slices.Clone(held), func(topic string) bool { return topic == k.Topic })
		checks = append(checks, k)
		if k.Partitions > 0 {
			k.checkForRecheck(c.Limits(ctx, append(held, k.Topic)...), held)
		}
	}
	return checks, nil
}

// checkAccess looks for the topic, and for the rights that a service needs on it.
func checkAccess(ctx context.Context, c *kafka.Connection, name, use string, topic kafka.TopicBounds, rights ...sarama.AclOperation) (*check, error) {
	k := &check{Topic: name, Use: use, Partitions: topic.Partitions()}
	switch {
	case errors.Is(topic.Err, kafkaconn.ErrNoTopic):
		k.fail(watermark.StateTopicMissing, "create it before the outage")
		return k, nil
	case topic.Err != nil && !errors.Is(topic.Err, kafkaconn.ErrDenied):
		return nil, fmt.Errorf("cannot tell whether topic %q exists: %w", name, topic.Err)
	}
	for _, right := range rights {
		denied, err := c.Denied(ctx, right, name)
		if err != nil {
			return nil, err
		}
		if len(denied) > 0 || topic.Err != nil {
			k.fail(watermark.StateNotAuthorized, "a service needs %s on topic %q", right.String(), name)
		}
	}
	return k, nil
}

func (k *check) checkForWaivers(limits kafka.Limits) {
	if k.Partitions > 1 {
		k.fail(badSetting, "it has %d partitions, so no gate follows it: create it again with one", k.Partitions)
	}
	if !k.checkLimits(limits, "it refuses a waiver, which has no key") {
		return
	}
	if shorter(limits.Retention, waivers.Longest) {
		k.fail(badSetting, "it keeps a record for %s, and a waiver may last 24h: set retention.ms to -1", output.Duration(limits.Retention))
	}
}

// checkForRecheck compares the limits of the recheck topic with those of the held topics.
func (k *check) checkForRecheck(all map[string]kafka.Limits, held []string) {
	limits := all[k.Topic]
	if !k.checkLimits(limits, "a copy may go before it is read") {
		return
	}
	if len(held) == 0 {
		k.warn(settingsUnknown, "it can't be compared: the dependencies hold no other topic")
	}
	for _, topic := range held {
		live := all[topic]
		if live.Err != nil {
			k.warn(settingsUnknown, "it can't be compared with %s: %v", topic, live.Err)
			continue
		}
		// A copy waits until the dependency has passed the original, which it can do for as long as that is kept.
		if shorter(limits.Retention, live.Retention) {
			add := k.warn
			if shorter(limits.Retention, waivers.Longest) {
				add = k.fail
			}
			add(badSetting, "it keeps a copy for %s, less than %s keeps its original: raise retention.ms", output.Duration(limits.Retention), topic)
		}
		if limits.MessageBytes > 0 && limits.MessageBytes < live.MessageBytes+copyBytes {
			add := k.warn
			if limits.MessageBytes < live.MessageBytes {
				add = k.fail
			}
			add(badSetting, "a copy of the largest message of %s doesn't fit: raise max.message.bytes from %d to at least %d",
				topic, limits.MessageBytes, live.MessageBytes+copyBytes)
		}
	}
}

// checkLimits checks what holds for both uses, and reports whether there is more to look at.
func (k *check) checkLimits(limits kafka.Limits, ifCompacted string) bool {
	switch {
	case limits.Err != nil:
		k.warn(settingsUnknown, "%v", limits.Err)
		return false
	case limits.Compacted:
		k.fail(badSetting, "it is compacted, so %s: set cleanup.policy to delete", ifCompacted)
		return false
	case limits.SizeLimited:
		k.warn(badSetting, "retention.bytes may delete a record that is still needed: set it to -1")
	}
	k.keeps = "for good"
	if limits.Retention > 0 {
		k.keeps = "for " + output.Duration(limits.Retention)
	}
	return true
}

// shorter reports whether retention a is shorter than b. Zero means no limit.
func shorter(a, b time.Duration) bool { return a > 0 && (b == 0 || a < b) }

func (k *check) fail(state watermark.State, format string, args ...any) {
	k.Problems = append(k.Problems, problem{State: state, Detail: fmt.Sprintf(format, args...)})
}

func (k *check) warn(state watermark.State, format string, args ...any) {
	k.Warnings = append(k.Warnings, problem{State: state, Detail: fmt.Sprintf(format, args...)})
}
