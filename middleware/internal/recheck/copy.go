package recheck

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// A copy's own metadata. This is a stored format: README.md describes it, and testdata has a record of each version.
const (
	copyVersion = "1"

	copyPrefix       = "headgate_recheck_"
	copyVersionKey   = copyPrefix + "version"
	copyTopicKey     = copyPrefix + "topic"
	copyPartitionKey = copyPrefix + "partition"
	copyOffsetKey    = copyPrefix + "offset"
	copyUUIDKey      = copyPrefix + "uuid"
	copyKeyKey       = copyPrefix + "key"
)

// newCopy shares no memory with msg, which may go to its handler while the copy is still being published.
func newCopy(msg *message.Message, at watermark.Position) *message.Message {
	// A new UUID, or a deduplicator would drop it. The context's values are for a marshaler or a tracer.
	c := message.NewMessageWithContext(context.WithoutCancel(msg.Context()), watermill.NewUUID(), bytes.Clone(msg.Payload))
	for key, value := range msg.Metadata {
		if !strings.HasPrefix(key, copyPrefix) {
			c.Metadata.Set(key, value)
		}
	}
	c.Metadata.Set(copyVersionKey, copyVersion)
	c.Metadata.Set(copyTopicKey, at.Topic)
	c.Metadata.Set(copyPartitionKey, strconv.Itoa(int(at.Partition)))
	c.Metadata.Set(copyOffsetKey, strconv.FormatInt(at.Offset, 10))
	// These may be any bytes, and a marshaler may carry only text.
	c.Metadata.Set(copyUUIDKey, url.PathEscape(msg.UUID))
	if key, _ := kafka.MessageKeyFromCtx(msg.Context()); key != nil {
		c.Metadata.Set(copyKeyKey, url.PathEscape(string(key)))
	}
	return c
}

// originalOf returns the position that a copy names. The topic's name is for the watch to judge.
func originalOf(c *message.Message) (watermark.Position, error) {
	switch version := c.Metadata.Get(copyVersionKey); version {
	case copyVersion:
	case "":
		return watermark.Position{}, errors.New("it has no metadata " + copyVersionKey + ": no gate wrote it, or a marshaler drops metadata")
	default:
		return watermark.Position{}, fmt.Errorf("its format is version %.40q, and this release reads version %s", version, copyVersion)
	}
	topic := c.Metadata.Get(copyTopicKey)
	if topic == "" {
		return watermark.Position{}, errors.New("it has no metadata " + copyTopicKey)
	}
	partition, err := numberIn(c.Metadata, copyPartitionKey, 31)
	if err != nil {
		return watermark.Position{}, err
	}
	offset, err := numberIn(c.Metadata, copyOffsetKey, 63)
	return watermark.Position{Topic: topic, Partition: int32(partition), Offset: offset}, err
}

func numberIn(metadata message.Metadata, key string, bits int) (int64, error) {
	n, err := strconv.ParseUint(metadata.Get(key), 10, bits)
	if err != nil {
		return 0, fmt.Errorf("its metadata %s is %.40q, and not a whole number from 0 to 2^%d-1", key, metadata.Get(key), bits)
	}
	return int64(n), nil
}
