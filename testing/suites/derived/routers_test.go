package derived_test

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/testing/support/rig"
	"github.com/headgate/headgate/watermark"
)

func newMessage(payload string) *message.Message {
	return message.NewMessage(watermill.NewUUID(), []byte(payload))
}

// transform runs a stage, and returns its group.
func (b broker) transform(name, in, out string, derive func(payload string) []string) string {
	group := b.Group(b.t, name)
	publisher := rig.Publisher(b.t, b.Brokers())
	b.serve(func(router *message.Router) {
		router.AddHandler(name, in, b.subscriber(group), out, publisher, func(msg *message.Message) (derived []*message.Message, _ error) {
			for _, payload := range derive(string(msg.Payload)) {
				derived = append(derived, newMessage(payload))
			}
			return derived, nil
		})
	})
	return group
}

// store is a slow last stage, which starts only once open is closed.
type store struct {
	group    string
	payloads sync.Map
}

func (b broker) store(name, topic string, open <-chan struct{}) *store {
	s := &store{group: b.Group(b.t, name)}
	b.serve(func(router *message.Router) {
		router.AddConsumerHandler(name, topic, b.subscriber(s.group), func(msg *message.Message) error {
			select {
			case <-open:
			case <-msg.Context().Done():
				return msg.Context().Err()
			}
			time.Sleep(30 * time.Millisecond)
			s.payloads.Store(string(msg.Payload), true)
			return nil
		})
	})
	return s
}

func (s *store) lacks(payloads ...string) bool {
	for _, payload := range payloads {
		if _, ok := s.payloads.Load(payload); !ok {
			return true
		}
	}
	return false
}

// edgesOf filters a third of the payments out, and fans a third out.
func edgesOf(payment string) (edges []string) {
	n, _ := strconv.Atoi(payment)
	for i := range n % 3 {
		edges = append(edges, fmt.Sprintf("%s/%d", payment, i))
	}
	return edges
}

func upTo(payment string) (payments []string) {
	last, _ := strconv.Atoi(payment)
	for n := range last + 1 {
		payments = append(payments, strconv.Itoa(n))
	}
	return payments
}

// payments → extractor → edges → linker → links → graph
// payments → enricher → enriched
// payments → aggregates
func TestWatermillRoutersAsStages(t *testing.T) {
	rig.InForms(t, func(t *testing.T, f rig.Form) {
		const total = 120
		b := newBroker(t)
		payments, edges, links, enriched := b.Topic(t, 3), b.Topic(t, 4), b.Topic(t, 2), b.Topic(t, 2)
		same := func(payload string) []string { return []string{payload} }
		open := make(chan struct{})
		extractor := b.transform("extractor", payments, edges, edgesOf)
		linker := b.transform("linker", edges, links, same)
		b.transform("enricher", payments, enriched, same)
		graph, aggregates := b.store("graph", links, open), b.store("aggregates", payments, open)

		rest := []watermark.Stage{{Topic: edges, Group: linker}, {Topic: links, Group: graph.group}}
		graphLacks := func(payment string) bool { return graph.lacks(edgesOf(payment)...) }
		tracker := b.tracker()
		detect := func(dependency watermark.Dependency, lacks func(payment string) bool) (*detector, *atomic.Int64) {
			var stale atomic.Int64
			return b.detect(f, tracker, func(msg *message.Message) {
				if lacks(string(msg.Payload)) {
					stale.Add(1)
				}
			}, dependency), &stale
		}
		var detectors []*detector
		for _, gated := range []struct {
			watermark.Dependency
			lacks func(payment string) bool
		}{
			{watermark.Dependency{Topic: payments, Group: extractor, Then: rest}, graphLacks},
			{watermark.Dependency{Topic: enriched, Origin: payments, Group: extractor, Then: rest}, graphLacks},
			{watermark.Dependency{Topic: enriched, Origin: payments, Group: aggregates.group}, func(p string) bool { return aggregates.lacks(p) }},
			{watermark.Dependency{Topic: payments, Origin: payments, Group: aggregates.group}, func(p string) bool { return aggregates.lacks(upTo(p)...) }},
		} {
			d, stale := detect(gated.Dependency, gated.lacks)
			detectors = append(detectors, d)
			t.Cleanup(func() { assert.Zero(t, stale.Load(), "stale reads behind %s", gated.Dependency) })
		}
		control, controlStale := detect(watermark.Dependency{Topic: payments, Group: extractor, Then: rest[:1]}, graphLacks)

		publisher := rig.Publisher(b.t, b.Brokers())
		for n := range total {
			require.NoError(t, publisher.Publish(payments, newMessage(strconv.Itoa(n))))
			time.Sleep(10 * time.Millisecond)
			if n == total/4 {
				control.released(int64(n + 1))
				close(open)
			}
		}
		for _, d := range detectors {
			d.released(total)
		}
		assert.Positive(t, controlStale.Load(), "a chain that stops one stage short must read stale")
	})
}
