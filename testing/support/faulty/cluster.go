// Package faulty is an embedded Kafka cluster whose network belongs to the test.
// It records every request, and can delay, edit or drop any reply, and freeze,
// kill or fence any broker. All of it works on fake time too: see rig.Bubble.
package faulty

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/internal/bubble"
)

// Cluster has three brokers, with IDs 0 to 2. Like Apache Kafka by default, it
// creates an unknown topic for a client that asks it to.
type Cluster struct {
	*kfake.Cluster

	// Brokers has the broker with ID i at index i.
	Brokers []*Broker

	ctx     context.Context // Ends with the test.
	tls     *tls.Config
	serving sync.WaitGroup
	moving  sync.RWMutex // Keeps requests out while coordinators move.

	mu    sync.Mutex
	calls []Call
	hooks []*hook
}

// Call is a request that has reached a broker.
type Call struct {
	At       time.Time
	Broker   int32
	ClientID string
	From     string // The client's address, which tells connections apart.
	Request  kmsg.Request
}

type hook struct {
	key int16
	run func(Call, kmsg.Response) error
}

// Start returns a cluster that runs until the test ends. It is in plain text if serverTLS is nil.
//
// It skips the test if HEADGATE_TEST_BROKERS is set. That run is for tests of a real
// cluster, and this one would only repeat what it does without.
func Start(t testing.TB, serverTLS *tls.Config, options ...kfake.Opt) *Cluster {
	t.Helper()
	if os.Getenv("HEADGATE_TEST_BROKERS") != "" {
		t.Skip("this test brings its own cluster: run it without HEADGATE_TEST_BROKERS")
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{ctx: ctx, tls: serverTLS}
	listen := func(network, addr string) (net.Listener, error) {
		listener, err := bubble.Listen(network, addr)
		if err != nil {
			return nil, err
		}
		b := &Broker{ID: int32(len(c.Brokers)), cluster: c, conns: map[net.Conn]bool{}}
		c.Brokers = append(c.Brokers, b)
		return door{listener, b}, nil
	}
	var err error
	c.Cluster, err = bubble.NewCluster(append(options,
		kfake.NumBrokers(3), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1), kfake.ListenFn(listen))...)
	t.Cleanup(func() {
		cancel()
		if c.Cluster != nil {
			c.Close()
		}
		for _, b := range c.Brokers {
			b.Kill()
		}
		c.serving.Wait()
	})
	require.NoError(t, err)
	return c
}

// OnReply calls f with each reply of type R before it is sent, until the returned
// function is called. f may edit the reply or take its time, and an error from it
// resets the connection. Calls for different connections overlap.
func OnReply[R kmsg.Response](c *Cluster, f func(Call, R) error) (remove func()) {
	var reply R
	h := &hook{reply.Key(), func(call Call, r kmsg.Response) error { return f(call, r.(R)) }}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hooks = append(c.hooks, h)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.hooks = slices.DeleteFunc(c.hooks, func(other *hook) bool { return other == h })
	}
}

// Calls returns the requests of one client ID, in order of arrival.
func (c *Cluster) Calls(clientID string) []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.calls), func(call Call) bool { return call.ClientID != clientID })
}

// MoveCoordinator gives a group to another broker. The groups in stay keep theirs, and any other may move.
func (c *Cluster) MoveCoordinator(group string, stay ...string) {
	c.moving.Lock()
	defer c.moving.Unlock()
	before := map[string]int32{group: c.CoordinatorFor(group)}
	for _, g := range stay {
		before[g] = c.CoordinatorFor(g)
	}
	moved := func(g string) bool { return c.CoordinatorFor(g) != before[g] }
	for !moved(group) || slices.ContainsFunc(stay, moved) {
		c.RehashCoordinators()
	}
}

func (c *Cluster) record(call Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, call)
}

func (c *Cluster) hooksFor(key int16) []*hook {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.hooks), func(h *hook) bool { return h.key != key })
}
