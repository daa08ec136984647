package recheck

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

// These are the headers that a copy adds to its original's. They are a stored format: README.md
// describes it, and middleware/headgate/testdata has a record of each version.
const (
	headerPrefix    = "headgate_recheck_"
	versionHeader   = headerPrefix + "version"
	topicHeader     = headerPrefix + "topic"
	partitionHeader = headerPrefix + "partition"
	offsetHeader    = headerPrefix + "offset"
	groupHeader     = headerPrefix + "group"
	timestampHeader = headerPrefix + "timestamp"
	marshalerHeader = headerPrefix + "marshaler"

	// A copy of version 1 was written by the user's marshaler. One of version 2 is the original's record.
	version1 = "1"
	version2 = "2"

	defaultMarshaler = "default"
)

// original is what a copy says of the message that went early.
type original struct {
	watermark.Position

	// group is the consumer group that was handling the message. It is empty if there was none.
	group string
}

// copyOfRecord returns the record with our headers added. It shares the record's bytes.
//
// The copy gets a timestamp of its own. With the original's, retention could delete it at once.
func copyOfRecord(record *sarama.ConsumerMessage, of original) *sarama.ProducerMessage {
	c := &sarama.ProducerMessage{Key: sarama.ByteEncoder(record.Key), Value: sarama.ByteEncoder(record.Value)}
	for _, header := range withoutOurs(record.Headers) {
		c.Headers = append(c.Headers, *header)
	}
	addHeader(c, versionHeader, version2)
	addHeader(c, topicHeader, of.Topic)
	addHeader(c, partitionHeader, strconv.Itoa(int(of.Partition)))
	addHeader(c, offsetHeader, strconv.FormatInt(of.Offset, 10))
	if of.group != "" {
		addHeader(c, groupHeader, of.group)
	}
	if millis := record.Timestamp.UnixMilli(); millis > 0 {
		addHeader(c, timestampHeader, strconv.FormatInt(millis, 10))
	}
	return c
}

// copyOfMessage copies a message whose record the gate never saw, as on another Pub/Sub. The copy
// says that Watermill's default marshaler wrote it, since the reader's own may not undo that.
func copyOfMessage(msg *message.Message, at watermark.Position) (*sarama.ProducerMessage, error) {
	marshaled, err := kafka.DefaultMarshaler{}.Marshal(at.Topic, msg)
	if err != nil {
		return nil, err
	}
	// The message may go to its handler while the copy is still being published.
	key, _ := kafka.MessageKeyFromCtx(msg.Context())
	record := &sarama.ConsumerMessage{Key: bytes.Clone(key), Value: bytes.Clone(msg.Payload)}
	for _, header := range marshaled.Headers {
		record.Headers = append(record.Headers, &header)
	}
	c := copyOfRecord(record, original{Position: at})
	addHeader(c, marshalerHeader, defaultMarshaler)
	return c, nil
}

func addHeader(c *sarama.ProducerMessage, key, value string) {
	c.Headers = append(c.Headers, sarama.RecordHeader{Key: []byte(key), Value: []byte(value)})
}

func isOurs(header *sarama.RecordHeader) bool {
	return bytes.HasPrefix(header.Key, []byte(headerPrefix))
}

func withoutOurs(headers []*sarama.RecordHeader) []*sarama.RecordHeader {
	var others []*sarama.RecordHeader
	for _, header := range headers {
		if !isOurs(header) {
			others = append(others, header)
		}
	}
	return others
}

// ourHeaders returns the headers that a gate added to a record. The record may be nil.
func ourHeaders(record *sarama.ConsumerMessage) message.Metadata {
	ours := message.Metadata{}
	if record == nil {
		return ours
	}
	for _, header := range record.Headers {
		if isOurs(header) {
			ours.Set(string(header.Key), string(header.Value))
		}
	}
	return ours
}

// unmarshalCopy shows the user's unmarshaler a copy as it was shown the original, since it may go by the
// topic's name or sign the headers. It is shown any other record as it is, and so a copy of version 1.
func unmarshalCopy(record *sarama.ConsumerMessage, users kafka.Unmarshaler) (*message.Message, error) {
	ours := ourHeaders(record)
	of, err := parseOriginal(ours)
	if err != nil || ours.Get(versionHeader) != version2 {
		return users.Unmarshal(record)
	}
	restored := &sarama.ConsumerMessage{
		Topic: of.Topic, Partition: of.Partition, Offset: of.Offset,
		Key: record.Key, Value: record.Value, Headers: withoutOurs(record.Headers),
	}
	if millis, err := strconv.ParseInt(ours.Get(timestampHeader), 10, 64); err == nil {
		restored.Timestamp = time.UnixMilli(millis)
	}
	if ours.Get(marshalerHeader) == defaultMarshaler {
		return kafka.DefaultMarshaler{}.Unmarshal(restored)
	}
	return users.Unmarshal(restored)
}

// originalOf returns what a record of the recheck topic is a copy of. msg is what the record was unmarshaled to.
func originalOf(record *sarama.ConsumerMessage, msg *message.Message) (original, error) {
	ours := ourHeaders(record)
	// Version 1 is metadata, which the user's marshaler may have put anywhere in the record.
	if ours.Get(versionHeader) != version2 && msg.Metadata.Get(versionHeader) == version1 {
		return parseOriginal(msg.Metadata)
	}
	return parseOriginal(ours)
}

// parseOriginal leaves it to the watch to check the names of the topic and the group.
func parseOriginal(fields message.Metadata) (original, error) {
	switch version := fields.Get(versionHeader); version {
	case version1, version2:
	case "":
		return original{}, errors.New("it has no header " + versionHeader + ", so no gate wrote it")
	default:
		return original{}, fmt.Errorf("its format is version %.40q, and this release reads versions %s and %s", version, version1, version2)
	}
	topic := fields.Get(topicHeader)
	if topic == "" {
		return original{}, errors.New("it has no header " + topicHeader)
	}
	partition, err := parseNumber(fields, partitionHeader, 31)
	if err != nil {
		return original{}, err
	}
	offset, err := parseNumber(fields, offsetHeader, 63)
	if err != nil {
		return original{}, err
	}
	at := watermark.Position{Topic: topic, Partition: int32(partition), Offset: offset}
	return original{Position: at, group: fields.Get(groupHeader)}, nil
}

func parseNumber(fields message.Metadata, key string, bits int) (int64, error) {
	n, err := strconv.ParseUint(fields.Get(key), 10, bits)
	if err != nil {
		return 0, fmt.Errorf("its header %s is %.40q, and not a whole number from 0 to 2^%d-1", key, fields.Get(key), bits)
	}
	return int64(n), nil
}
