package kafkaconn

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// askNextAfter is how long a question that any broker can answer waits for one before it goes to the next as well.
const askNextAfter = 200 * time.Millisecond

// Config configures a [Client].
type Config struct {
	// Brokers are the seeds, by which the client finds the cluster.
	Brokers []string
	// Sarama supplies the client ID and the Net settings. It is never changed.
	Sarama *sarama.Config
	// Name says in errors who asks, such as "the tracker".
	Name string
	// ClusterID names the only cluster to use. If it is empty, that is the first to give an ID.
	ClusterID string
	// Timeout bounds a call's wait for a new connection, and then its wait for the answer.
	Timeout time.Duration
	// OnDemand is for a client whose calls no schedule repeats, such as the command's. A call then waits for
	// a slow login, and calls that don't overlap share one connection. A broker's Timeout doubles each
	// time that it runs out, up to sarama's Net.ReadTimeout.
	OnDemand bool
}

// Client routes by what [Client.Metadata] last found, so call that first. It is safe for concurrent use.
type Client struct {
	lifetime context.Context
	cancel   context.CancelFunc
	dialer   *dialer
	config   Config

	mu           sync.Mutex
	brokers      map[string]*broker // The key is the address.
	routes       routes
	wrongCluster error // It is set while only another cluster gives metadata.
}

// New returns a client that has not connected yet. It fails only if the sarama config is not valid.
func New(config Config) (*Client, error) {
	dialer, err := newDialer(config)
	if err != nil {
		return nil, err
	}
	config.Brokers = slices.Clone(config.Brokers)
	c := &Client{dialer: dialer, config: config, brokers: map[string]*broker{}, routes: newRoutes()}
	c.lifetime, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Close ends every connection and login, and waits for none.
func (c *Client) Close() { c.cancel() }

// ClusterID returns the ID of the client's cluster, or "" if no broker has given one.
func (c *Client) ClusterID() string { return c.dialer.identity.get() }

// Forget drops what is known of the topics and groups. A later call learns it again.
func (c *Client) Forget(topics, groups []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routes.forget(topics, groups)
}

// disconnect closes all connections but those to one address. A later call opens others.
func (c *Client) disconnect(except string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for addr, b := range c.brokers {
		if addr != except {
			b.close()
			delete(c.brokers, addr)
		}
	}
}

// broker returns the broker at an address, and makes it if there is none.
func (c *Client) broker(addr string) *broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.brokers[addr] == nil {
		c.brokers[addr] = newBroker(c.lifetime, c.dialer, c.config, addr, c.routes.lists(addr))
	}
	return c.brokers[addr]
}

// addr returns the address of the broker with the given ID.
func (c *Client) addr(id int32) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.routes.addr(id)
}

// rotation returns the listed brokers' addresses, from skip places after the one that last gave metadata.
func (c *Client) rotation(skip int) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.routes.rotation(skip)
}

// ask sends a request to the broker with the given ID.
func (c *Client) ask(ctx context.Context, id int32, r request) (reply, error) {
	addr, err := c.addr(id)
	if err != nil {
		return reply{}, c.explain(err)
	}
	answer, err := c.broker(addr).call(ctx, r)
	return answer, c.explain(err)
}

// askAny returns the first answer from any of the addresses. It asks
// them in order, and goes on to the next when one fails or is slow.
func (c *Client) askAny(ctx context.Context, addrs []string, r request) (reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome, len(addrs))
	failure := errNoBroker
	var asked, failed int
	for failed < len(addrs) {
		var slow <-chan time.Time
		if asked < len(addrs) {
			b := c.broker(addrs[asked])
			go func() {
				answer, err := b.call(ctx, r)
				outcomes <- outcome{answer, err}
			}()
			asked++
			slow = time.After(askNextAfter)
		}
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.reply, nil
			}
			failed++
			failure = moreTelling(failure, o.err)
		case <-slow:
		}
	}
	return reply{}, failure
}

// explain replaces a plain failure while only another cluster answers, since that is then its cause.
func (c *Client) explain(err error) error {
	if err == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wrongCluster != nil {
		return moreTelling(err, c.wrongCluster)
	}
	return err
}
