package main

import (
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"
)

// An edge says that one account has paid another.
type edge struct {
	Payment int    `json:"payment"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// extractor turns payments into edges. Payments are keyed by payer and edges
// by payee, so neither an edge's partition nor its offset is its payment's.
type extractor struct {
	publisher message.Publisher
	edges     string
	handled   atomic.Int64
}

// handle returns, and so lets its group commit, only once Kafka has
// acknowledged the edge. Dependency.Then rests on that order.
func (x *extractor) handle(_ *message.Message, p payment) error {
	if err := publish(x.publisher, x.edges, p.To, edge{Payment: p.ID, From: p.From, To: p.To}); err != nil {
		return err
	}
	x.handled.Add(1)
	return nil
}
