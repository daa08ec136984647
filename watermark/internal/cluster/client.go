// Package cluster is the tracker's edge: the few requests that it sends to
// Kafka, each with a deadline. It uses sarama's brokers but not its client,
// whose lookups share a lock that one frozen broker can hold for minutes.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark/internal/core"
)

// hedgeAfter is how long a question that any broker can answer waits for one before it goes to the next as well.
const hedgeAfter = 200 * time.Millisecond

// Client is safe for concurrent use.
type Client struct {
	pool  *pool
	seeds []string

	mu           sync.Mutex
	clusterID    string
	brokers      map[int32]string    // Those that the latest metadata lists.
	listedAt     time.Time           // When that metadata was asked for.
	witness      string              // The broker that gave it.
	vouchedAt    map[int32]time.Time // When each was last listed by another.
	leaders      map[string][]int32
	coordinators map[string]int32
}

// New returns a client with its own copy of config, which may be nil. It doesn't connect yet.
func New(seeds []string, config *sarama.Config, timeout time.Duration) (*Client, error) {
	own := sarama.NewConfig()
	if config != nil {
		*own = *config
		own.ClientID += "-headgate"
	} else {
		own.ClientID = "headgate"
	}
	// Topic IDs need protocol 2.8, and older brokers negotiate it down. Where
	// the user has ruled that out, 1.0 is the least that creates no topic.
	least := sarama.V1_0_0_0
	if own.ApiVersionsRequest {
		least = sarama.V2_8_0_0
	}
	if !own.Version.IsAtLeast(least) {
		own.Version = least
	}
	if err := own.Validate(); err != nil {
		return nil, err
	}
	return &Client{
		pool:         &pool{config: own, timeout: timeout, idle: map[string][]*conn{}},
		seeds:        slices.Clone(seeds),
		vouchedAt:    map[int32]time.Time{},
		leaders:      map[string][]int32{},
		coordinators: map[string]int32{},
	}, nil
}

// Close closes the idle connections. Those in use close when their calls' contexts end.
func (c *Client) Close() { c.pool.close() }

// Describe asks for the topics' metadata, and never creates one. It also returns
// the brokers that have left the cluster since the last call, and when another last listed each.
//
// A broker that is cut off from the controller goes on listing itself. So the
// one that answered last, however quick, is asked again only if all others fail,
// and one that has left only after that.
func (c *Client) Describe(ctx context.Context, topics []string) (infos map[string]core.TopicInfo, gone map[int32]time.Time, err error) {
	ask := func(b *sarama.Broker) (*sarama.MetadataResponse, error) {
		request := sarama.NewMetadataRequest(c.pool.config.Version, nil)
		request.Topics = append([]string{}, topics...) // Nil would ask for all.
		response, err := b.GetMetadata(request)
		if err == nil && len(response.Brokers) == 0 {
			err = errors.New("it lists no brokers")
		}
		return response, err
	}
	askedAt := time.Now()
	listed := c.rotation(1)
	unlisted := slices.DeleteFunc(slices.Clone(c.seeds), func(addr string) bool { return slices.Contains(listed, addr) })
	last := max(len(listed)-1, 0)
	var response *sarama.MetadataResponse
	var witness string
	for _, addrs := range [][]string{listed[:last], listed[last:], unlisted} {
		if response == nil && len(addrs) > 0 {
			response, witness, err = askAny(ctx, c.pool, addrs, ask)
		}
	}
	if err != nil {
		return nil, nil, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(listed, witness) && !slices.Contains(slices.Collect(maps.Values(c.brokers)), witness) {
		return nil, nil, fmt.Errorf("broker %s has left the cluster", witness)
	}
	if c.clusterID == "" && response.ClusterID != nil {
		c.clusterID = *response.ClusterID
	}
	if askedAt.After(c.listedAt) {
		c.listedAt, c.witness = askedAt, witness
		gone = c.relist(response.Brokers)
	}
	return c.topics(response), gone, nil
}

// ClusterID returns the first cluster ID that a broker gave, or "" if none has.
func (c *Client) ClusterID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clusterID
}

// Brokers returns how many brokers the latest metadata lists.
func (c *Client) Brokers() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.brokers)
}

func (c *Client) relist(brokers []*sarama.Broker) map[int32]time.Time {
	before, gone := c.brokers, map[int32]time.Time{}
	c.brokers = map[int32]string{}
	for _, b := range brokers {
		c.brokers[b.ID()] = b.Addr()
		if b.Addr() != c.witness {
			c.vouchedAt[b.ID()] = c.listedAt
		}
	}
	for id, addr := range before {
		if _, listed := c.brokers[id]; !listed {
			gone[id] = c.vouchedAt[id]
		}
		if c.brokers[id] != addr {
			c.pool.drop(addr)
		}
	}
	return gone
}

func (c *Client) topics(response *sarama.MetadataResponse) map[string]core.TopicInfo {
	infos := map[string]core.TopicInfo{}
	for _, t := range response.Topics {
		if t.Err == sarama.ErrNoError && len(t.Partitions) == 0 {
			t.Err = sarama.ErrUnknownTopicOrPartition
		}
		infos[t.Name] = core.TopicInfo{ID: t.Uuid, Partitions: len(t.Partitions), Err: refusal(t.Err, "Describe", "topic", t.Name)}
		leaders := slices.Repeat([]int32{-1}, len(t.Partitions))
		for _, p := range t.Partitions {
			if p.ID >= 0 && int(p.ID) < len(leaders) {
				leaders[p.ID] = p.Leader
			}
		}
		c.leaders[t.Name] = leaders
	}
	return infos
}

// rotation returns the listed brokers' addresses, from skip places after the latest witness.
func (c *Client) rotation(skip int) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	addrs := slices.Sorted(maps.Values(c.brokers))
	if len(addrs) == 0 {
		return nil
	}
	first := (max(slices.Index(addrs, c.witness), 0) + skip) % len(addrs)
	return slices.Concat(addrs[first:], addrs[:first])
}

func (c *Client) addr(broker int32) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if addr, listed := c.brokers[broker]; listed {
		return addr, nil
	}
	if broker < 0 {
		return "", errors.New("the partition has no leader")
	}
	return "", fmt.Errorf("broker %d is not in the cluster", broker)
}

// askAny returns the first answer from any of addrs, and who gave it.
func askAny[T any](ctx context.Context, p *pool, addrs []string, request func(*sarama.Broker) (*T, error)) (*T, string, error) {
	type answer struct {
		response *T
		addr     string
		err      error
	}
	answers := make(chan answer, len(addrs))
	failure := errors.New("no broker is known")
	for asked, failed := 0, 0; failed < len(addrs); {
		var hedge <-chan time.Time
		if asked < len(addrs) {
			go func(addr string) {
				response, err := call(ctx, p, addr, request)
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
			if _, telling := errors.AsType[*core.Fault](failure); !telling {
				failure = a.err
			}
		case <-hedge:
		}
	}
	return nil, "", failure
}

// classify marks the errors of a connection that mean a failed login. All others mean that Kafka is unreachable.
func classify(err error) error {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if badCertificate || errors.Is(err, sarama.ErrSASLAuthenticationFailed) ||
		errors.Is(err, sarama.ErrUnsupportedSASLMechanism) || errors.Is(err, sarama.ErrIllegalSASLState) {
		return &core.Fault{State: core.LoginFailed, Err: err}
	}
	return err
}

// refusal turns the error code for a topic or group into an error, or nil. The
// request needed the given right on it.
func refusal(code sarama.KError, right, kind, name string) error {
	switch code {
	case sarama.ErrNoError:
		return nil
	case sarama.ErrTopicAuthorizationFailed, sarama.ErrGroupAuthorizationFailed:
		return &core.Fault{State: core.NotAuthorized, Err: fmt.Errorf("the tracker needs %s on %s %q", right, kind, name)}
	case sarama.ErrUnknownTopicOrPartition, sarama.ErrInvalidTopic:
		return &core.Fault{State: core.TopicMissing, Err: fmt.Errorf("%s %q: %w", kind, name, code)}
	}
	return fmt.Errorf("%s %q: %w", kind, name, code)
}

var errLeftOut = errors.New("the partition is missing from Kafka's answer")
