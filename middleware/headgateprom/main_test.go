package headgateprom_test

import (
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/middleware/headgate"
	"github.com/headgate/headgate/middleware/headgateprom"
	"github.com/headgate/headgate/testing/headgatetest"
	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func TestMain(m *testing.M) { rig.Main(m, 16) }

// scraped is a gate whose collector is registered.
type scraped struct {
	*headgate.Gate

	t        *testing.T
	registry *prometheus.Registry
	handler  message.HandlerFunc
}

func newScraped(t *testing.T, cluster *headgatetest.Cluster, config headgate.Config) scraped {
	t.Helper()
	return newScrapedWith(t, watermark.Config{Brokers: cluster.Brokers()}, config)
}

func newScrapedWith(t *testing.T, trackerConfig watermark.Config, config headgate.Config) scraped {
	t.Helper()
	config.Tracker = rig.Tracker(t, trackerConfig, nil)
	config.Position = headgatetest.Position
	var err error
	s := scraped{t: t, registry: prometheus.NewPedanticRegistry()}
	s.Gate, err = headgate.New(config, nil)
	require.NoError(t, err)
	s.handler = s.Middleware(message.PassthroughHandler)
	require.NoError(t, s.registry.Register(headgateprom.NewCollector(s.Gate)))
	return s
}

// send delivers a message in the background, until the test ends.
func (s scraped) send(msg *message.Message) <-chan error {
	ended := make(chan error, 1)
	msg.SetContext(s.t.Context())
	go func() {
		_, err := s.handler(msg)
		ended <- err
	}()
	return ended
}

func (s scraped) families() map[string]*dto.MetricFamily {
	gathered, err := s.registry.Gather()
	assert.NoError(s.t, err)
	families := map[string]*dto.MetricFamily{}
	for _, f := range gathered {
		families[f.GetName()] = f
	}
	return families
}

type labels = prometheus.Labels

// series returns those of a metric that have all the labels.
func (s scraped) series(name string, want labels) (found []*dto.Metric) {
	for _, m := range s.families()[name].GetMetric() {
		matched := 0
		for _, l := range m.GetLabel() {
			if value, ok := want[l.GetName()]; ok && value == l.GetValue() {
				matched++
			}
		}
		if matched == len(want) {
			found = append(found, m)
		}
	}
	return found
}

// value returns that of the one gauge or counter with the labels, or -1 if there isn't exactly one.
func (s scraped) value(name string, want labels) float64 {
	found := s.series(name, want)
	if len(found) != 1 {
		return -1
	}
	return found[0].GetGauge().GetValue() + found[0].GetCounter().GetValue()
}

func (s scraped) await(name string, want labels, value float64) {
	s.t.Helper()
	rig.Eventually(s.t, func(t *assert.CollectT) {
		assert.Equal(t, value, s.value(name, want), "%s%v", name, want)
	})
}

// snapshot scrapes a status that no gate is behind.
func snapshot(t *testing.T, status watermark.Status) scraped {
	t.Helper()
	s := scraped{t: t, registry: prometheus.NewPedanticRegistry()}
	require.NoError(t, s.registry.Register(headgateprom.CollectorOf(status)))
	return s
}

// withEveryMetric adds to an idle gate's status all that comes and goes.
func withEveryMetric(t *testing.T) scraped {
	t.Helper()
	status := newIdle(t, "aml", 1).Status()
	status.Recheck = new(status)
	status.Lost, status.Partitions[0].Age = []watermark.Lost{{Topic: "payments"}}, time.Second
	status.Backlogs = []watermark.Backlog{{Topic: "payments"}}
	status.Partitions[0].Retention = &watermark.Retention{Period: time.Hour, Setting: "retention.ms"}
	status.Waivers = []watermark.Waiver{{Group: "graph"}}
	status.WaiverTopic = &watermark.WaiverTopicStatus{Topic: "waivers", Voided: "recreated"}
	status.RecheckTopic = &watermark.RecheckTopicStatus{Topic: "payments.recheck"}
	return snapshot(t, status)
}

// newIdle returns a gate that has read one dependency, which has committed on partition 0 alone.
func newIdle(t *testing.T, name string, partitions int) scraped {
	t.Helper()
	cluster := headgatetest.New(t)
	dependency := watermark.Dependency{Topic: cluster.Topic(t, partitions), Group: cluster.Group(t, name)}
	cluster.Commit(t, dependency.Group, dependency.Topic, 0, 0)
	s := newScraped(t, cluster, headgate.Config{Name: name, Dependencies: []watermark.Dependency{dependency}})
	s.await("headgate_partitions", labels{"gate": name, "group": dependency.Group, "state": "clear"}, 1)
	return s
}
