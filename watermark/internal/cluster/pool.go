package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/net/proxy"
)

// spareFor is how long a connection is kept while others to its broker do all the work.
const spareFor = 30 * time.Second

// pool lends each call a connection of its own, so that no call queues behind
// another, and one that fails or runs late spoils no other.
type pool struct {
	config  *sarama.Config
	timeout time.Duration

	mu     sync.Mutex
	idle   map[string][]*conn // Longest idle first. The last is lent next, so that spare ones grow old.
	closed bool
}

type conn struct {
	socket    net.Conn
	broker    *sarama.Broker
	idleSince time.Time
}

// Dial hands sarama the socket that is already open. Its calls take no context
// and its Close waits for them, so closing the socket is the only way to end one.
func (c *conn) Dial(_, _ string) (net.Conn, error) { return c.socket, nil }

func (c *conn) close() {
	_ = c.socket.Close()
	_ = c.broker.Close()
}

// call runs one request against addr. It gives up after the pool's timeout,
// handshake included, or at once when ctx ends.
func call[T any](ctx context.Context, p *pool, addr string, request func(*sarama.Broker) (*T, error)) (*T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("no answer within %s", p.timeout))
	defer cancel()

	var response *T
	done := make(chan error, 1)
	// A user's token provider or dialer may block where no socket can end it.
	go func() {
		done <- p.use(ctx, addr, func(b *sarama.Broker) (err error) {
			response, err = request(b)
			return err
		})
	}()

	var err error
	select {
	case err = <-done:
		if err == nil {
			return response, nil
		}
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	p.drop(addr)
	return nil, classify(fmt.Errorf("broker %s: %w", addr, err))
}

func (p *pool) use(ctx context.Context, addr string, request func(*sarama.Broker) error) (err error) {
	c := p.take(addr)
	fresh := c == nil
	if fresh {
		c = &conn{broker: sarama.NewBroker(addr)}
		if c.socket, err = p.dial(ctx, addr); err != nil {
			return err
		}
	}
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	if fresh {
		err = p.handshake(c)
	}
	if err == nil {
		err = request(c.broker)
	}
	if !stop() || err != nil || !p.put(addr, c) {
		c.close()
	}
	return err
}

func (p *pool) dial(ctx context.Context, addr string) (net.Conn, error) {
	n := p.config.Net
	if !n.Proxy.Enable {
		return (&net.Dialer{Timeout: n.DialTimeout, KeepAlive: n.KeepAlive, LocalAddr: n.LocalAddr}).DialContext(ctx, "tcp", addr)
	}
	if dialer, ok := n.Proxy.Dialer.(proxy.ContextDialer); ok {
		return dialer.DialContext(ctx, "tcp", addr)
	}
	return n.Proxy.Dialer.Dial("tcp", addr)
}

func (p *pool) handshake(c *conn) error {
	config := *p.config
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, c
	// sarama unregisters a connection's metrics when it closes, the user's too if they share a registry.
	config.MetricRegistry = sarama.NewConfig().MetricRegistry
	if err := c.broker.Open(&config); err != nil {
		return err
	}
	_, err := c.broker.Connected()
	return err
}

func (p *pool) take(addr string) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.idle[addr]
	if len(idle) == 0 {
		return nil
	}
	p.idle[addr] = idle[:len(idle)-1]
	return idle[len(idle)-1]
}

func (p *pool) put(addr string, c *conn) bool {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return false
	}
	c.idleSince = time.Now()
	idle := append(p.idle[addr], c)
	n := slices.IndexFunc(idle, func(other *conn) bool { return c.idleSince.Sub(other.idleSince) < spareFor })
	spare := idle[:n]
	p.idle[addr] = idle[n:]
	p.mu.Unlock()

	for _, c := range spare {
		c.close()
	}
	return true
}

// drop closes the idle connections to a broker that has failed or left.
func (p *pool) drop(addr string) {
	for c := p.take(addr); c != nil; c = p.take(addr) {
		c.close()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, conns := range idle {
		for _, c := range conns {
			c.close()
		}
	}
}
