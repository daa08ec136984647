// Package cluster is the tracker's edge: the few requests that it sends to
// Kafka, each with a deadline, on a few connections to one cluster.
//
// sarama logs in, so that the user's config means what it means to their
// subscriber. The requests themselves are franz-go's kmsg: sarama's calls can't
// be ended, hide part of a Fetch, and take seven times the CPU for a large ListOffsets.
package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// hedgeAfter is how long a question that any broker can answer waits for one before it goes to the next as well.
	hedgeAfter = 200 * time.Millisecond
	// spareFor is how long a connection is kept while others to its broker do all the work.
	spareFor = 30 * time.Second
)

// Client is safe for concurrent use.
type Client struct {
	lifetime context.Context
	cancel   context.CancelFunc
	dialer   *dialer
	seeds    []string
	timeout  time.Duration

	mu           sync.Mutex
	pools        map[string]*pool    // By address.
	brokers      map[int32]string    // Those that the latest metadata lists.
	listedAt     time.Time           // When that metadata was asked for.
	witness      string              // The broker that gave it.
	vouchedAt    map[int32]time.Time // When each was last listed by another.
	foreign      error               // Set while only another cluster gives metadata.
	leaders      map[string][]int32
	coordinators map[string]int32
}

// New returns a client with its own copy of config, which may be nil. It doesn't connect yet.
func New(seeds []string, config *sarama.Config, timeout time.Duration) (*Client, error) {
	dialer, err := newDialer(config, timeout)
	if err != nil {
		return nil, err
	}
	c := &Client{
		dialer:       dialer,
		seeds:        slices.Clone(seeds),
		timeout:      timeout,
		pools:        map[string]*pool{},
		vouchedAt:    map[int32]time.Time{},
		leaders:      map[string][]int32{},
		coordinators: map[string]int32{},
	}
	c.lifetime, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Close ends every connection and login, and waits for none.
func (c *Client) Close() { c.cancel() }

// ClusterID returns the first cluster ID that a broker gave, or "" if none has.
func (c *Client) ClusterID() string { return c.dialer.identity.get() }

// Forget drops what is known of the topics and groups. A later call learns it again.
func (c *Client) Forget(topics, groups []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, topic := range topics {
		delete(c.leaders, topic)
	}
	for _, group := range groups {
		delete(c.coordinators, group)
	}
}

func (c *Client) pool(addr string) *pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools[addr] == nil {
		c.pools[addr] = newPool(c.lifetime, c.dialer, addr, c.lists(addr))
	}
	return c.pools[addr]
}

// ask sends a request to the broker with the given ID. R is the type of its response.
func ask[R kmsg.Response](ctx context.Context, c *Client, broker int32, r request) (response R, err error) {
	addr, err := c.addr(broker)
	if err == nil {
		response, err = send[R](ctx, c.pool(addr), r, c.timeout)
	}
	return response, c.explain(err)
}

// askAny returns the first answer from any of addrs, and who gave it.
func askAny[R any](ctx context.Context, addrs []string, ask func(ctx context.Context, addr string) (*R, error)) (*R, string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		response *R
		addr     string
		err      error
	}
	answers := make(chan answer, len(addrs))
	failure := errNoBroker
	for asked, failed := 0, 0; failed < len(addrs); {
		var hedge <-chan time.Time
		if asked < len(addrs) {
			go func(addr string) {
				response, err := ask(ctx, addr)
				answers <- answer{response, addr, err}
			}(addrs[asked])
			asked++
			hedge = time.After(hedgeAfter)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.response, a.addr, nil
			}
			failed++
			failure = moreTelling(failure, a.err)
		case <-hedge:
		}
	}
	return nil, "", failure
}

var errNoBroker = errors.New("no broker is known")

// explain replaces a plain failure while only another cluster answers, since that is then its cause.
func (c *Client) explain(err error) error {
	if err == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.foreign != nil {
		return moreTelling(err, c.foreign)
	}
	return err
}
