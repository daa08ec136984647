// Package owngroup asks Kafka about a subscriber's own consumer group, and commits
// for it. It has connections of its own, since requests on sarama's queue behind
// its fetches, and every call returns as soon as its context ends.
package owngroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
)

const (
	// requestTimeout is how soon a frozen broker is left. For one that is only slow,
	// it doubles after each timeout, up to sarama's Net.ReadTimeout.
	requestTimeout = 2 * time.Second
	// loginTimeout is added for a SASL login, which takes seconds on a cloud broker.
	loginTimeout = 8 * time.Second
)

// Client is safe for concurrent use, and runs one call at a time. It retries nothing,
// but after a failure the next call connects again and looks the coordinator up again.
type Client struct {
	config    sarama.Config
	group     string
	bootstrap []string
	clusterID string

	turn        chan struct{} // Holding its one slot guards what follows.
	listed      []string      // The brokers in the latest metadata. They outlast a bootstrap address that dies.
	brokers     map[string]*broker
	coordinator string // Empty if it has to be looked up.
}

// broker is what the client knows of one address.
type broker struct {
	conn     *connection // Nil unless it is open.
	timeout  time.Duration
	failedAt time.Time
}

// NewClient connects at its first call. It uses only brokers of the cluster with this ID, unless that is empty.
func NewClient(config kafka.SubscriberConfig, clusterID string) *Client {
	return &Client{
		config: *config.OverwriteSaramaConfig, group: config.ConsumerGroup, bootstrap: slices.Clone(config.Brokers),
		clusterID: clusterID, turn: make(chan struct{}, 1), brokers: map[string]*broker{},
	}
}

// LoginTime is how much longer than a request a new connection may take.
func (c *Client) LoginTime() time.Duration {
	if c.config.Net.SASL.Enable {
		return loginTimeout
	}
	return 0
}

// Disconnect waits for a call in progress, and closes every connection. The client can be used again.
func (c *Client) Disconnect() {
	_ = c.inTurn(context.Background(), func() error {
		c.disconnectAllBut("")
		return nil
	})
}

func (c *Client) disconnectAllBut(keep string) {
	for addr, b := range c.brokers {
		if addr != keep {
			b.disconnect()
		}
	}
}

func (b *broker) disconnect() {
	if b.conn != nil {
		b.conn.close()
		b.conn = nil
	}
}

func (c *Client) inTurn(ctx context.Context, call func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
		return call()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) broker(addr string) *broker {
	if c.brokers[addr] == nil {
		c.brokers[addr] = &broker{timeout: requestTimeout}
	}
	return c.brokers[addr]
}

// distrust makes the next lookup ask another broker first. One that is cut off
// from its cluster would go on naming itself.
func (c *Client) distrust(addr string) {
	c.broker(addr).failedAt = time.Now()
	if addr == c.coordinator {
		c.coordinator = ""
	}
}

// bounded gives one step with a broker its timeout, and deals with its failure.
func (c *Client) bounded(ctx context.Context, addr string, extra time.Duration, step func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	b := c.broker(addr)
	limit := b.timeout + extra
	stepCtx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := step(stepCtx)
	if err == nil {
		return nil
	}
	b.disconnect()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.distrust(addr)
	if stepCtx.Err() != nil {
		b.timeout = max(requestTimeout, min(2*b.timeout, c.config.Net.ReadTimeout))
		err = fmt.Errorf("no answer within %s", limit)
	}
	return fmt.Errorf("broker %s: %w", addr, err)
}

func (c *Client) connect(ctx context.Context, addr string) error {
	b := c.broker(addr)
	if b.conn != nil {
		return nil
	}
	return c.bounded(ctx, addr, c.LoginTime(), func(ctx context.Context) error {
		conn, metadata, err := greet(ctx, addr, c.config, c.clusterID)
		if err != nil {
			return err
		}
		b.conn, c.listed = conn, nil
		for _, listed := range metadata.Brokers {
			c.listed = append(c.listed, listed.Addr())
		}
		return nil
	})
}

// ask sends a request to one broker.
func ask[R any](ctx context.Context, c *Client, addr string, request func(*sarama.Broker) (*R, error)) (response *R, err error) {
	if err := c.connect(ctx, addr); err != nil {
		return nil, err
	}
	b, began := c.broker(addr), time.Now()
	err = c.bounded(ctx, addr, 0, func(ctx context.Context) (err error) {
		response, err = exchange(ctx, b.conn, request)
		return err
	})
	if err == nil {
		b.timeout = max(requestTimeout, 2*time.Since(began))
	}
	return response, err
}

// askAny sends a request to one broker after another, until one answers.
func askAny[R any](ctx context.Context, c *Client, request func(*sarama.Broker) (*R, error)) (*R, error) {
	addrs, err := c.candidates(ctx)
	if err != nil {
		return nil, err
	}
	var wrongCluster, last error
	for _, addr := range addrs {
		response, err := ask(ctx, c, addr, request)
		if err == nil {
			return response, nil
		}
		last = err
		if wrong, ok := errors.AsType[*WrongClusterError](err); ok {
			wrongCluster = wrong
		}
	}
	return nil, cmp.Or[error](wrongCluster, last, sarama.ErrOutOfBrokers)
}

// candidates puts the brokers that have failed last, and before the others those that are connected.
func (c *Client) candidates(ctx context.Context) (addrs []string, err error) {
	addrs = c.bootstrap
	if c.config.Net.ResolveCanonicalBootstrapServers {
		if addrs, err = canonical(ctx, &c.config, addrs); err != nil && len(c.listed) == 0 {
			return nil, err
		}
	}
	addrs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(addrs, c.listed))))
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	loginsNeeded := func(b *broker) int {
		if b.conn == nil {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(addrs, func(x, y string) int {
		a, b := c.broker(x), c.broker(y)
		return cmp.Or(a.failedAt.Compare(b.failedAt), loginsNeeded(a)-loginsNeeded(b))
	})
	return addrs, nil
}
