// Package apache runs Apache Kafka in KRaft mode on loopback, from Apache's own
// jars, and injects faults into it. It needs Java 17 or later, and Maven the
// first time.
//
// One broker is a single process that is also the controller. Three brokers are
// four processes: the controller is separate, so that any broker can be killed
// or cut off from it.
package apache

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/headgate/headgate/testing/support/jvm"
)

//go:embed pom.xml
var pom []byte

var errOwnController = errors.New("a single broker is its own controller: start three to part them")

// Config describes a cluster. The zero value is one broker on a free port.
type Config struct {
	// Brokers is 1 or 3. With 3, topics default to three replicas, of which
	// two must be in sync.
	Brokers int
	// Port is the first broker's port; the others take the ports after it.
	// Zero picks free ports.
	Port int
	// SecureProtocol, such as "SASL_SSL", gives each broker a second client
	// listener, named SECURE, at Broker.SecureAddr. Its key store and logins
	// go in Properties. Broker.Addr stays plaintext, as User:ANONYMOUS.
	SecureProtocol string
	// Proxies each give every broker one more plaintext listener. The function starts a
	// proxy to it, and returns the address to advertise, which goes in Broker.ProxiedAddrs.
	Proxies []func(target string) (addr string, err error)
	// Properties are server properties for every process, the controller
	// included. They override the defaults.
	Properties map[string]string
	// JVMFlags override the defaults, which favour a quick start:
	// "-XX:TieredStopAtLevel=4" turns the optimising compiler on.
	JVMFlags []string
}

// Cluster is a running cluster. Its methods must not be called concurrently
// with each other or with those of its brokers.
type Cluster struct {
	// Brokers has the broker with ID i at index i.
	Brokers []*Broker

	controller *server // nil when the only broker is the controller
	dir        string
}

// Start starts a cluster and returns once it is Ready. ctx bounds only the
// start; the cluster runs until Close.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if config.Brokers == 0 {
		config.Brokers = 1
	}
	if config.Brokers != 1 && config.Brokers != 3 {
		return nil, fmt.Errorf("a cluster has 1 broker or 3, not %d", config.Brokers)
	}
	classpath, err := jvm.Classpath(ctx, pom)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "headgate-kafka-")
	if err != nil {
		return nil, err
	}

	c := &Cluster{dir: dir}
	err = c.configure(config, classpath)
	if err == nil {
		err = c.each(func(s *server) error { return s.format(ctx) })
	}
	if err == nil {
		err = c.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting Apache Kafka: %w", err), c.Close())
	}
	return c, nil
}

// Addrs returns the brokers' plaintext addresses.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Brokers))
	for i, b := range c.Brokers {
		addrs[i] = b.Addr
	}
	return addrs
}

// Stop shuts every process down gracefully, the controller last, and keeps the
// data for a Restart.
func (c *Cluster) Stop(ctx context.Context) error {
	var brokers errgroup.Group
	for _, b := range c.Brokers {
		brokers.Go(func() error { return b.Stop(ctx) })
	}
	err := brokers.Wait()
	if c.controller != nil {
		err = errors.Join(err, c.controller.stop(ctx))
	}
	return err
}

// Restart stops whatever still runs, starts every process again with the same
// data and addresses, and returns once the cluster is Ready.
func (c *Cluster) Restart(ctx context.Context) error {
	if err := c.Stop(ctx); err != nil {
		return err
	}
	return c.start(ctx)
}

// KillController ends the controller with SIGKILL. The brokers go on serving what
// they lead, but none is fenced and no leader is elected until StartController.
func (c *Cluster) KillController() error {
	if c.controller == nil {
		return errOwnController
	}
	c.controller.kill()
	return nil
}

// StartController starts a killed controller again, with the same data and
// addresses. It doesn't wait for it to serve.
func (c *Cluster) StartController() error {
	if c.controller == nil {
		return errOwnController
	}
	return c.controller.start()
}

// Close kills whatever still runs and removes the data.
func (c *Cluster) Close() error {
	for _, s := range c.servers() {
		s.kill()
	}
	for _, b := range c.Brokers {
		if b.link != nil {
			b.link.close()
		}
	}
	return os.RemoveAll(c.dir)
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.each((*server).start); err != nil {
		return err
	}
	return c.Ready(ctx)
}

func (c *Cluster) each(do func(*server) error) error {
	var group errgroup.Group
	for _, s := range c.servers() {
		group.Go(func() error { return do(s) })
	}
	return group.Wait()
}

func (c *Cluster) servers() []*server {
	servers := []*server{c.controller}
	for _, b := range c.Brokers {
		servers = append(servers, b.server)
	}
	return slices.DeleteFunc(servers, func(s *server) bool { return s == nil })
}
