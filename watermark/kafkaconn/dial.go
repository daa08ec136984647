package kafkaconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/net/proxy"
)

// dialer opens connections as the user's sarama config says, to one cluster only.
type dialer struct {
	config   sarama.Config
	identity identity
	limit    time.Duration // Each step of connecting has this long.
}

func newDialer(config Config) (*dialer, error) {
	d := &dialer{config: *config.Sarama, identity: identity{id: config.ClusterID}, limit: config.Timeout}
	// Versions are agreed with each broker, so the rules of an old one don't apply.
	if !d.config.Version.IsAtLeast(sarama.V3_0_0_0) {
		d.config.Version = sarama.V3_0_0_0
	}
	if err := d.config.Validate(); err != nil {
		return nil, err
	}
	n := &d.config.Net
	if n.Proxy.Enable && n.Proxy.Dialer == nil {
		return nil, errors.New("a proxy is enabled, and Net.Proxy.Dialer is nil")
	}
	// A login takes seconds on some clouds. A connection with none is only two requests.
	if n.SASL.Enable || n.TLS.Enable || n.Proxy.Enable {
		d.limit = max(10*time.Second, 5*config.Timeout)
	}
	return d, nil
}

// open returns a connection that is logged in to our cluster. It closes when lifetime ends.
// Each step has the whole limit, so a broker that can answer a request in time can also be connected to.
func (d *dialer) open(lifetime context.Context, addr string, limit time.Duration) (*conn, error) {
	ctx, cancel := context.WithCancel(lifetime)
	var c *conn
	dial := func() error {
		socket, err := d.dial(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		c = newConn(socket, cancel, addr, &d.identity)
		context.AfterFunc(ctx, c.close)
		return nil
	}
	greet := func() error { return c.greet(ctx, &d.config) }
	identify := func() error { return c.identify() }
	for _, step := range []func() error{dial, greet, identify} {
		if err := within(ctx, limit, step); err != nil {
			cancel()
			return nil, err
		}
	}
	return c, nil
}

// within gives up on a step of connecting after the limit. The step has a goroutine of its own,
// since a user's dialer or token provider may block where no socket can end it.
func within(ctx context.Context, limit time.Duration, step func() error) error {
	done := make(chan error, 1)
	go func() { done <- step() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return fmt.Errorf("connecting and logging in: %w", noAnswer(limit))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// dial connects as sarama would, but ends with ctx.
func (d *dialer) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	n := &d.config.Net
	if !n.Proxy.Enable {
		direct := net.Dialer{Timeout: n.DialTimeout, KeepAlive: n.KeepAlive, LocalAddr: n.LocalAddr}
		return direct.DialContext(ctx, network, addr)
	}
	if dialer, ok := n.Proxy.Dialer.(proxy.ContextDialer); ok {
		return dialer.DialContext(ctx, network, addr)
	}
	return n.Proxy.Dialer.Dial(network, addr)
}

// resolve returns the addresses to try for the seeds. Kerberos needs a broker's own name, and not an alias.
func (d *dialer) resolve(ctx context.Context, seeds []string) ([]string, error) {
	if !d.config.Net.ResolveCanonicalBootstrapServers {
		return slices.Clone(seeds), nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.limit)
	defer cancel()
	resolver := net.Resolver{Dial: d.dial}
	var addrs []string
	var failures error
	for _, seed := range seeds {
		host, port, _ := net.SplitHostPort(seed)
		ips, err := resolver.LookupHost(ctx, host)
		failures = errors.Join(failures, err)
		for _, ip := range ips {
			names, err := resolver.LookupAddr(ctx, ip)
			failures = errors.Join(failures, err)
			if len(names) > 0 {
				addrs = append(addrs, net.JoinHostPort(strings.TrimSuffix(names[0], "."), port))
			}
		}
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("with Net.ResolveCanonicalBootstrapServers, no broker has a name: %w", failures)
	}
	slices.Sort(addrs)
	return slices.Compact(addrs), nil
}

type dialFunc func(network, addr string) (net.Conn, error)

func (f dialFunc) Dial(network, addr string) (net.Conn, error) { return f(network, addr) }

// setDialer makes sarama connect through the function.
func setDialer(config *sarama.Config, dial dialFunc) {
	config.Net.Proxy.Enable = true
	config.Net.Proxy.Dialer = dial
}
