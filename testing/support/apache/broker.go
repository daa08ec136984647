package apache

import (
	"context"
	"syscall"
)

// Broker is one broker of a cluster. Different brokers may be used
// concurrently; one broker may not.
type Broker struct {
	// ID is the broker's node ID, and its index in Cluster.Brokers.
	ID int32
	// Addr is the plaintext listener.
	Addr string
	// SecureAddr is the listener of Config.SecureProtocol, if that is set.
	SecureAddr string
	// ProxiedAddrs has the address of each of Config.Proxies.
	ProxiedAddrs []string

	server *server
	link   *link // nil when the broker is the controller
}

// Kill ends the broker with SIGKILL. The controller notices only after
// broker.session.timeout.ms, 9 s by default.
func (b *Broker) Kill() { b.server.kill() }

// Stop shuts the broker down gracefully, which hands over what it leads.
func (b *Broker) Stop(ctx context.Context) error { return b.server.stop(ctx) }

// Start starts a killed or stopped broker again, with the same data and
// addresses, and returns once it serves clients. Cluster.Ready waits until its
// replicas have caught up as well.
func (b *Broker) Start(ctx context.Context) error {
	if err := b.server.start(); err != nil {
		return err
	}
	return await(ctx, []*server{b.server}, func(ctx context.Context) error { return b.lists(ctx, b) })
}

// Freeze suspends the broker: it accepts connections and never answers.
func (b *Broker) Freeze() error { return b.server.signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (b *Broker) Thaw() error { return b.server.signal(syscall.SIGCONT) }

// Isolate cuts the broker off from the controller, while clients and the other
// brokers still reach it. After broker.session.timeout.ms the controller fences
// it and moves what it led, and the broker itself does not learn of that.
func (b *Broker) Isolate() error { return b.setCut(true) }

// Heal undoes Isolate.
func (b *Broker) Heal() error { return b.setCut(false) }

func (b *Broker) setCut(cut bool) error {
	if b.link == nil {
		return errOwnController
	}
	b.link.setCut(cut)
	return nil
}
