package kafkaconn

import (
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// The errors of this package match these, where they apply. A refusal also matches Kafka's code, a [sarama.KError].
var (
	// ErrLogin marks a failure of SASL, or a certificate that either side refuses.
	ErrLogin = errors.New("the login failed")
	// ErrDenied marks a refusal for want of a right on a topic or group.
	ErrDenied = errors.New("a right is missing")
	// ErrNoTopic marks a topic or partition that Kafka doesn't have, or can't have.
	ErrNoTopic = errors.New("the topic doesn't exist")
	// ErrThrottled marks a request that a quota kept from being sent or answered.
	ErrThrottled = errors.New("a quota is used up")
	// ErrUnanswered marks a write that got no reply. It may still take effect, and later than the next one.
	ErrUnanswered = errors.New("the request got no reply")
)

var (
	errNoBroker         = errors.New("no broker is known")
	errConnecting       = errors.New("still connecting or logging in")
	errHungUp           = errors.New("the connection was closed")
	errLeftOut          = errors.New("it is missing from Kafka's answer")
	errPartitionLeftOut = errors.New("the partition is missing from Kafka's answer")
)

// WrongClusterError means that a broker is not of the client's cluster.
type WrongClusterError struct {
	Addr   string
	Found  string // It is empty if the broker gives no ID.
	Wanted string
}

func (e *WrongClusterError) Error() string {
	if e.Found == "" {
		return fmt.Sprintf("it gives no cluster ID, and the tracker reads cluster %q", e.Wanted)
	}
	return fmt.Sprintf("it belongs to cluster %q, and the tracker reads cluster %q", e.Found, e.Wanted)
}

// marked is an error that matches another too, and doesn't repeat its words.
type marked struct {
	error

	as error
}

func (m marked) Unwrap() []error { return []error{m.error, m.as} }

// noAnswer is the error for a wait of that length.
type noAnswer time.Duration

func (n noAnswer) Error() string { return fmt.Sprintf("no answer within %s", time.Duration(n)) }

// throttled returns the error for a pause that a quota imposes on the named client.
func throttled(name string, pause time.Duration) error {
	return marked{fmt.Errorf("a quota throttles %s for another %s", name, pause.Round(time.Millisecond)), ErrThrottled}
}

// is reports whether err wraps an error of type E.
func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// moreTelling returns the later of two failures, unless the earlier names a cause.
func moreTelling(earlier, later error) error {
	if errors.Is(earlier, ErrLogin) || is[*WrongClusterError](earlier) {
		return earlier
	}
	return later
}

// refusal turns the error code for a topic or group into an error, or nil. The
// request needed the given right on it.
func (c *Client) refusal(code sarama.KError, right, resource, name string) error {
	switch code {
	case sarama.ErrNoError:
		return nil
	case sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed:
		return marked{fmt.Errorf("%s needs %s on %s %q", c.config.Name, right, resource, name), errors.Join(ErrDenied, code)}
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrInvalidTopic:
		return marked{fmt.Errorf("%s %q: %w", resource, name, code), ErrNoTopic}
	default:
		return fmt.Errorf("%s %q: %w", resource, name, code)
	}
}
