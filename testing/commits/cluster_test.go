package commits_test

import (
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/watermark"
)

// mirrors returns two clusters with the same names. The dependency has committed only on the tracker's.
func mirrors(t *testing.T) (tracked, other *rig) {
	tracked, other = newRig(t, 1, kfake.ClusterID("east")), newRig(t, 1, kfake.ClusterID("west"))
	tracked.produce(10)
	tracked.commit(dependency, 10)
	other.produce(10)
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
			gate, config := tracked.gate(), other.config()
			tune(&config)
			_, err := other.subscriber(gate, config).Subscribe(t.Context(), topic)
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
	other.produce(10)
	dialer, gate := &switchingDialer{from: r.ListenAddrs(), to: other.ListenAddrs()}, r.gate()
	r.join(gate, r.prompt(r.config(func(c *sarama.Config) { c.Net.Proxy.Enable, c.Net.Proxy.Dialer = true, dialer }), 0))
	r.untilCommitted(10)

	dialer.switched.Store(true)
	for _, b := range r.Brokers { // Every connection is made again.
		b.Kill()
		b.Revive()
	}
	var holds []watermark.OwnHold
	r.until("the status says why", func() bool { holds = gate.Status().OwnHolds; return len(holds) > 0 })
	assert.Equal(t, watermark.StateWrongCluster, holds[0].State)
	assert.Contains(t, holds[0].Detail, `"west"`)
	assert.Contains(t, r.untilErrorLogged("Not using a broker").Err.Error(), `"east"`)

	dialer.switched.Store(false)
	r.produce(1)
	r.commit(dependency, 11)
	r.untilHandled(0, 11)
	assert.Empty(t, gate.Status().OwnHolds)
	for _, call := range other.Calls(clientID) {
		assert.Contains(t, []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata}, kmsg.Key(call.Request.Key()))
	}
}
