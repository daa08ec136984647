package bubble

import (
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sarama's consumer holds its broker's mutex through a long poll, so a heartbeat
// for the same broker would stop the clock. In a bubble it therefore makes short
// polls: the broker answers at once, and the consumer pauses with the mutex free.
const (
	// noWait is the least MaxWaitTime that sarama allows. NewCluster takes it for none.
	noWait = time.Millisecond
	// FetchPause is how long a consumer pauses after each fetch.
	FetchPause = 100 * time.Millisecond
)

// NewCluster starts an embedded cluster, which is in memory inside a bubble.
// A kfake.ListenFn among the options must call Listen.
func NewCluster(options ...kfake.Opt) (*kfake.Cluster, error) {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.ListenFn(Listen)}, options...)...)
	if err != nil || !Inside() {
		return cluster, err
	}
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fetch := request.(*kmsg.FetchRequest)
		if int64(fetch.MaxWaitMillis) == noWait.Milliseconds() {
			fetch.MaxWaitMillis = 0
		}
		return nil, nil, false
	})
	return cluster, nil
}

// Configure makes a sarama config fit for a bubble, and returns it. Outside one it changes nothing.
// A dialer that the config has already is kept, and must end in a Dialer.
func Configure(config *sarama.Config) *sarama.Config {
	if !Inside() {
		return config
	}
	if !config.Net.Proxy.Enable {
		config.Net.Proxy.Enable = true
		config.Net.Proxy.Dialer = Dialer{}
	}
	config.Consumer.MaxWaitTime = noWait
	config.MetricRegistry = pausingRegistry{config.MetricRegistry}
	return config
}

// pausingRegistry supplies the pause. A meter is the only code of ours that sarama calls after every fetch.
type pausingRegistry struct{ metrics.Registry }

func (r pausingRegistry) GetOrRegister(name string, metric any) any {
	if name == "consumer-fetch-rate" {
		return pausingMeter{}
	}
	return r.Registry.GetOrRegister(name, metric)
}

type pausingMeter struct{ metrics.NilMeter }

func (pausingMeter) Mark(int64) { time.Sleep(FetchPause) }
