package claim_test

import (
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/members"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

// mirrors returns two clusters with the same names. The dependency has committed only on the tracker's.
func mirrors(t *testing.T) (tracked, other *members.Cluster) {
	tracked, other = members.New(t, 1, kfake.ClusterID("east")), members.New(t, 1, kfake.ClusterID("west"))
	tracked.Produce(10)
	tracked.Commit(members.Dependency, 10)
	other.Produce(10)
	return tracked, other
}

func TestSubscribeRefusesAnotherClusterThanTheTrackers(t *testing.T) {
	t.Parallel()
	for name, tune := range map[string]func(*kafka.SubscriberConfig){
		"with a group":          func(*kafka.SubscriberConfig) {},
		"with none":             func(c *kafka.SubscriberConfig) { c.ConsumerGroup = "" },
		"with partial metadata": func(c *kafka.SubscriberConfig) { c.OverwriteSaramaConfig.Metadata.Full = false },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tracked, other := mirrors(t)
			gate, config := tracked.Gate(), other.Config()
			tune(&config)
			_, err := other.Subscriber(gate, config).Subscribe(t.Context(), members.Topic)
			require.ErrorContains(t, err, `"east"`)
			require.ErrorContains(t, err, `"west"`)
			assert.Empty(t, gate.Status().OwnHolds)
		})
	}
}

// switchingDialer leads one cluster's addresses to another's brokers while it is switched.
type switchingDialer struct {
	from, to []string
	switched atomic.Bool
}

func (d *switchingDialer) Dial(network, addr string) (net.Conn, error) {
	if i := slices.Index(d.from, addr); i >= 0 && d.switched.Load() {
		addr = d.to[i]
	}
	return net.Dial(network, addr)
}

func TestASubscriberWhoseAddressesPassToAnotherClusterTakesNothingFromIt(t *testing.T) {
	t.Parallel()
	r, other := mirrors(t)
	other.Produce(10)
	dialer, gate := &switchingDialer{from: r.ListenAddrs(), to: other.ListenAddrs()}, r.Gate()
	r.Join(gate, r.Prompt(r.Config(func(c *sarama.Config) { c.Net.Proxy.Enable, c.Net.Proxy.Dialer = true, dialer }), 0))
	r.AwaitCommitted(10)

	dialer.switched.Store(true)
	for _, b := range r.Brokers { // Every connection is made again.
		b.Kill()
		b.Revive()
	}
	var holds []watermark.OwnHold
	rig.Until(r.T, "the status says why", func() bool { holds = gate.Status().OwnHolds; return len(holds) > 0 })
	assert.Equal(t, watermark.StateWrongCluster, holds[0].State)
	assert.Contains(t, holds[0].Detail, `"west"`)
	assert.Contains(t, r.Log.Await(watermill.ErrorLogLevel, "Not using a broker").Err.Error(), `"east"`)

	dialer.switched.Store(false)
	r.Produce(1)
	r.Commit(members.Dependency, 11)
	r.AwaitHandled(0, 11)
	assert.Empty(t, gate.Status().OwnHolds)
	for _, call := range other.Calls(members.ClientID) {
		assert.Contains(t, []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata}, kmsg.Key(call.Request.Key()))
	}
}
