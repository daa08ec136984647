package cluster

import (
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// maxTopicName is the most bytes that Kafka allows in a topic's name.
const maxTopicName = 249

var errLeftOut = errors.New("the partition is missing from Kafka's answer")

// stateOf returns the state that an error stands for.
func stateOf(err error) reading.State {
	if fault, ok := errors.AsType[*reading.Fault](err); ok {
		return fault.State
	}
	return reading.Unreachable
}

// moreTelling returns the later of two failures, unless the earlier names a cause.
func moreTelling(earlier, later error) error {
	if stateOf(earlier) != reading.Unreachable {
		return earlier
	}
	return later
}

// refusal turns the error code for a topic or group into an error, or nil. The
// request needed the given right on it.
func refusal(code int16, right, kind, name string) error {
	switch err := sarama.KError(code); err {
	case sarama.ErrNoError:
		return nil
	case sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed:
		return &reading.Fault{State: reading.NotAuthorized, Err: fmt.Errorf("the tracker needs %s on %s %q", right, kind, name)}
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrInvalidTopic:
		return &reading.Fault{State: reading.TopicMissing, Err: fmt.Errorf("%s %q: %w", kind, name, err)}
	default:
		return fmt.Errorf("%s %q: %w", kind, name, err)
	}
}

// unsendable fails for a topic name that could spoil a request for the other
// topics in it. A broker refuses any other bad name by itself.
func unsendable(topic string) error {
	if topic != "" && len(topic) <= maxTopicName {
		return nil
	}
	return &reading.Fault{State: reading.TopicMissing, Err: fmt.Errorf("topic %.40q has a name of %d bytes, and Kafka allows 1 to %d", topic, len(topic), maxTopicName)}
}
