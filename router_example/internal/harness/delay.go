package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
)

// A probe is a gated service that only measures how long each payment took to reach it.
type probe struct {
	name              string // It says how the dependency commits.
	group, dependency string

	mu     sync.Mutex
	delays map[int]time.Duration // The key is the payment's ID.
}

func newProbe(name, group, dependency string) *probe {
	return &probe{name: name, group: group, dependency: dependency, delays: map[int]time.Duration{}}
}

// run consumes until ctx ends. Its subscriber makes and closes a tracker of its own.
func (p *probe) run(ctx context.Context, c *cluster) error {
	subscriber, err := headgate.NewSubscriber(c.subscriberConfig(p.group), headgate.Config{Name: p.group, Groups: []string{p.dependency}}, c.logger)
	if err != nil {
		return err
	}
	return c.route(ctx, subscriber, c.payments, p.handle)
}

func (p *probe) handle(msg *message.Message) error {
	var paid payment
	if err := json.Unmarshal(msg.Payload, &paid); err != nil {
		return err
	}
	published, ok := kafka.MessageTimestampFromCtx(msg.Context())
	if !ok {
		return errors.New("the payment has no timestamp")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if inStream(paid.ID) {
		p.delays[paid.ID] = time.Since(published)
	}
	return nil
}

// measured returns the delays so far, the shortest first.
func (p *probe) measured() []time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Values(p.delays))
}

func printDelays(out io.Writer, probes []*probe) {
	const row = "%-44s %8v %8v\n"
	printf(out, row, "publish to gated handler, behind aggregates", "median", "p99")
	for _, p := range probes {
		delays := p.measured()
		printf(out, row, p.name, milliseconds(delays[len(delays)/2]), milliseconds(delays[len(delays)*99/100]))
	}
	printf(out, "\n")
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%d ms", d.Milliseconds()) }
