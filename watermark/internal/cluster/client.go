// Package cluster answers the core's requests with calls of the Kafka client. It
// decides what an answer proves, and imports only commitmeta, kafkaconn, reading and waiver.
package cluster

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/commitmeta"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// Client is the tracker's connection to one cluster. It is safe for concurrent use.
type Client struct {
	kafka   *kafkaconn.Client
	timeout time.Duration
}

// New returns a client with its own copy of config, which may be nil. It doesn't connect yet.
func New(seeds []string, config *sarama.Config, timeout time.Duration) (*Client, error) {
	return newClient(seeds, config, timeout, false)
}

// NewOnDemand is New for a few calls that nobody repeats. They wait for a slow login, and share its connection.
func NewOnDemand(seeds []string, config *sarama.Config, timeout time.Duration) (*Client, error) {
	return newClient(seeds, config, timeout, true)
}

func newClient(seeds []string, config *sarama.Config, timeout time.Duration, onDemand bool) (*Client, error) {
	own := sarama.NewConfig()
	if config != nil {
		*own = *config
		own.ClientID = clientID(config.ClientID)
	} else {
		own.ClientID = "headgate"
	}
	kafka, err := kafkaconn.New(kafkaconn.Config{
		Brokers:  seeds,
		Sarama:   own,
		Name:     "the tracker",
		Timeout:  timeout,
		OnDemand: onDemand,
	})
	if err != nil {
		return nil, fmt.Errorf("invalid OverwriteSaramaConfig: %w", err)
	}
	return &Client{kafka: kafka, timeout: timeout}, nil
}

// clientID keeps an ID of the form key=value,key=value readable. WarpStream takes settings from it.
func clientID(users string) string {
	if strings.Contains(users, "=") {
		return users + ",headgate"
	}
	return users + "-headgate"
}

// Close ends every connection and login, and waits for none.
func (c *Client) Close() { c.kafka.Close() }

// ClusterID returns the first cluster ID that a broker gave, or "" if none has.
func (c *Client) ClusterID() string { return c.kafka.ClusterID() }

// Forget drops what is known of the topics and groups. A later call learns it again.
func (c *Client) Forget(topics, groups []string) { c.kafka.Forget(topics, groups) }

// fault gives an error of the client the state that it leads to.
func fault(err error) error {
	if err == nil {
		return nil
	}
	state := reading.Unreachable
	_, foreign := errors.AsType[*kafkaconn.WrongClusterError](err)
	switch {
	case foreign:
		state = reading.WrongCluster
	case errors.Is(err, kafkaconn.ErrLogin):
		state = reading.LoginFailed
	case errors.Is(err, kafkaconn.ErrDenied):
		state = reading.NotAuthorized
	case errors.Is(err, kafkaconn.ErrNoTopic):
		state = reading.TopicMissing
	}
	return &reading.Fault{State: state, Err: err}
}

func offsetsOf(answer map[string][]kafkaconn.Offset) map[string][]reading.Offset {
	offsets := make(map[string][]reading.Offset, len(answer))
	for topic, found := range answer {
		converted := make([]reading.Offset, len(found))
		for i, o := range found {
			converted[i] = reading.Offset{Offset: o.Offset, Unbroken: unbrokenIn(o.Metadata), Err: fault(o.Err)}
		}
		offsets[topic] = converted
	}
	return offsets
}

// unbrokenIn returns what a commit's metadata states of where its group's reading starts.
func unbrokenIn(text string) reading.Unbroken {
	metadata, _ := commitmeta.Parse(text)
	return reading.Unbroken{Stated: metadata.Start.Stated(), From: metadata.Start.Offset}
}
