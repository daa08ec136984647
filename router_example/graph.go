package main

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// graph is the service that knows who has paid whom. It consumes edges, and
// knows nothing of the gates.
type graph struct {
	// cost is the time that each edge takes, one edge at a time. The story raises it.
	cost   atomic.Int64
	worker sync.Mutex
	// down makes the API hang up on its callers, and the consumer do no more.
	down atomic.Bool
	// fatal, unless it is 0, is the payment at which the service goes down: as it is asked about that or a later one.
	fatal atomic.Int64
	// batch is how many edges gather before they are written. Above 1, the
	// group commits edges that the API doesn't show yet.
	batch   int
	pending []edge

	mu       sync.Mutex
	included set[int] // payment IDs
	payees   map[string]set[string]
	payers   map[string]set[string]
}

// relations is the graph's answer about a payment.
type relations struct {
	Included    bool `json:"included"`     // the graph has this payment's edge
	ComesBack   bool `json:"comes_back"`   // payments lead from the payee back to the payer
	OtherPayers int  `json:"other_payers"` // how many other accounts have paid the payee
}

func newGraph(commitFirst bool) *graph {
	g := &graph{batch: 1, included: set[int]{}, payees: map[string]set[string]{}, payers: map[string]set[string]{}}
	if commitFirst {
		g.batch = 150
	}
	return g
}

func (g *graph) handle(_ *message.Message, e edge) error {
	if g.down.Load() {
		return errors.New("the graph service is down")
	}
	g.worker.Lock()
	defer g.worker.Unlock()
	time.Sleep(time.Duration(g.cost.Load()))
	if g.pending = append(g.pending, e); len(g.pending) < g.batch {
		return nil
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	for _, e := range g.pending {
		g.included[e.Payment] = true
		addTo(g.payees, e.From, e.To)
		addTo(g.payers, e.To, e.From)
	}
	g.pending = nil
	return nil
}

func (g *graph) api() http.Handler {
	return endpoint(func(p payment) relations {
		if fatal := g.fatal.Load(); fatal != 0 && int64(p.ID) >= fatal && g.fatal.CompareAndSwap(fatal, 0) {
			g.down.Store(true)
		}
		if g.down.Load() {
			panic(http.ErrAbortHandler)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		return relations{
			Included:    g.included[p.ID],
			ComesBack:   g.reaches(p.To, p.From, set[string]{}),
			OtherPayers: g.payers[p.To].countExcept(p.From),
		}
	})
}

func (g *graph) reaches(from, to string, visited set[string]) bool {
	visited[from] = true
	for next := range g.payees[from] {
		if next == to || !visited[next] && g.reaches(next, to, visited) {
			return true
		}
	}
	return false
}

func (g *graph) handled() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.included)
}
