package main

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/headgate"
)

// form is one of the two ways to use a gate.
type form string

const (
	asMiddleware form = "middleware"
	asSubscriber form = "subscriber"
)

// tally counts one detector's payments.
type tally struct {
	released int
	// early were released before the dependency had stored them.
	early int
	// underBacklog were released while the dependency still had others to do.
	underBacklog int
}

// detector is a gated service that asks the dependency's store for each payment
// that it is given.
type detector struct {
	form  form
	store *store

	mu    sync.Mutex
	seen  [payments]bool
	tally tally
}

func (d *detector) run(ctx context.Context, t *trial, config headgate.Config) error {
	gate, err := headgate.New(config, t.logger)
	if err != nil {
		return err
	}
	subscriberConfig := t.subscriberConfig(t.prefix + "-detector-" + string(d.form))
	if d.form == asSubscriber {
		subscriber, err := gate.NewSubscriber(subscriberConfig, t.logger)
		if err != nil {
			return err
		}
		return t.route(ctx, subscriber, nil, d.handle)
	}
	subscriber, err := kafka.NewSubscriber(subscriberConfig, t.logger)
	if err != nil {
		return err
	}
	return t.route(ctx, subscriber, []message.HandlerMiddleware{gate.Middleware}, d.handle)
}

// handle judges a payment's first delivery. The store only grows, so no later
// one could be early if that was not.
func (d *detector) handle(p payment) error {
	stored, err := d.store.ids()
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen[p.id] {
		return nil
	}
	d.seen[p.id] = true
	d.tally.released++
	if !stored[p.id] {
		d.tally.early++
	}
	if len(stored) < payments {
		d.tally.underBacklog++
	}
	return nil
}

func (d *detector) count() tally {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.tally
}
