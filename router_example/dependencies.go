package main

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/middleware/promptcommit"
)

// runDependency runs one of the three services below until ctx ends. They know nothing of the gates,
// which see their work when they commit. With Wrap that is just after each ack, and without it once a second.
func runDependency(ctx context.Context, config kafka.SubscriberConfig, topic string, handler message.NoPublishHandlerFunc, logger watermill.LoggerAdapter) error {
	config, err := promptcommit.Wrap(config, promptcommit.Config{}, logger)
	if err != nil {
		return err
	}
	subscriber, err := kafka.NewSubscriber(config, logger)
	if err != nil {
		return err
	}
	router := message.NewDefaultRouter(logger)
	router.AddConsumerHandler(topic, topic, subscriber, handler)
	return errors.Join(router.Run(ctx), subscriber.Close())
}

// extractor turns payments into edges. Payments are keyed by payer and edges
// by payee, so neither an edge's partition nor its offset is its payment's.
type extractor struct{ config }

// An edge says that one account has paid another.
type edge struct {
	Payment int    `json:"payment"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// handle returns, and so lets its group commit, only once Kafka has
// acknowledged the edge. Dependency.Then rests on that order.
func (x extractor) handle(_ *message.Message, p payment) error {
	payload, err := json.Marshal(edge{Payment: p.ID, From: p.From, To: p.To})
	if err != nil {
		return err
	}
	msg := message.NewMessage(watermill.NewUUID(), payload)
	msg.Metadata.Set("key", p.To)
	return x.Publisher.Publish(x.Edges, msg)
}

// graph consumes edges, and knows who has paid whom.
type graph struct {
	mu       sync.Mutex
	included map[int]bool
	payees   sets[string]
	payers   sets[string]
}

// relations is the graph's answer about a payment.
type relations struct {
	Included    bool `json:"included"`     // The graph has this payment's edge.
	ComesBack   bool `json:"comes_back"`   // Payments lead from the payee back to the payer.
	OtherPayers int  `json:"other_payers"` // This many other accounts have paid the payee.
}

func newGraph() *graph {
	return &graph{included: map[int]bool{}, payees: sets[string]{}, payers: sets[string]{}}
}

func (g *graph) handle(_ *message.Message, e edge) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.included[e.Payment] = true
	g.payees.add(e.From, e.To)
	g.payers.add(e.To, e.From)
	return nil
}

func (g *graph) relationsOf(p payment) relations {
	g.mu.Lock()
	defer g.mu.Unlock()
	return relations{
		Included:    g.included[p.ID],
		ComesBack:   g.reaches(p.To, p.From, map[string]bool{}),
		OtherPayers: g.payers.countExcept(p.To, p.From),
	}
}

func (g *graph) reaches(from, to string, visited map[string]bool) bool {
	visited[from] = true
	for next := range g.payees[from] {
		if next == to || !visited[next] && g.reaches(next, to, visited) {
			return true
		}
	}
	return false
}

// aggregates consumes payments, and sums up each payer's activity.
type aggregates struct {
	mu         sync.Mutex
	included   map[int]bool
	underLimit sets[int]
}

// activity is the aggregates' answer about a payment.
type activity struct {
	Included        bool `json:"included"`          // The service has this payment.
	OtherUnderLimit int  `json:"other_under_limit"` // The payer has made this many others just under the limit.
}

func newAggregates() *aggregates {
	return &aggregates{included: map[int]bool{}, underLimit: sets[int]{}}
}

func (a *aggregates) handle(_ *message.Message, p payment) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.included[p.ID] = true
	if p.justUnderLimit() {
		a.underLimit.add(p.From, p.ID)
	}
	return nil
}

func (a *aggregates) activityOf(p payment) activity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return activity{Included: a.included[p.ID], OtherUnderLimit: a.underLimit.countExcept(p.From, p.ID)}
}

// sets has a set for each account. A count wouldn't do, since Kafka may deliver a record twice.
type sets[T comparable] map[string]map[T]bool

func (s sets[T]) add(account string, member T) {
	if s[account] == nil {
		s[account] = map[T]bool{}
	}
	s[account][member] = true
}

func (s sets[T]) countExcept(account string, member T) int {
	if s[account][member] {
		return len(s[account]) - 1
	}
	return len(s[account])
}
