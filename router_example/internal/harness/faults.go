package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// faultyGraph is the graph service with the faults that a scenario can give it.
type faultyGraph struct {
	// cost is the time that each edge takes, one edge at a time.
	cost atomic.Int64
	// down makes the API hang up on its callers, and the consumer do no more.
	down atomic.Bool
	// fatal, unless it is 0, is a payment's ID. The service goes down as it is asked about that one or a later one.
	fatal   atomic.Int64
	written counter

	write message.NoPublishHandlerFunc
	api   http.Handler
	// batch is how many edges gather before they are written. Above 1, the
	// group commits edges that the API doesn't show yet.
	batch int

	mu      sync.Mutex
	pending []*message.Message
}

func newFaultyGraph(handler message.NoPublishHandlerFunc, api http.Handler, commitFirst bool) *faultyGraph {
	g := &faultyGraph{api: api, batch: 1}
	g.write = g.written.counting(handler)
	if commitFirst {
		g.batch = 150
	}
	return g
}

func (g *faultyGraph) handle(msg *message.Message) error {
	if g.down.Load() {
		return errors.New("the graph service is down")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	time.Sleep(time.Duration(g.cost.Load()))
	g.pending = append(g.pending, msg)
	if len(g.pending) < g.batch {
		return nil
	}
	var err error
	for _, edge := range g.pending {
		err = errors.Join(err, g.write(edge))
	}
	g.pending = nil
	return err
}

func (g *faultyGraph) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	var p payment
	_ = json.NewDecoder(io.TeeReader(r.Body, &body)).Decode(&p) // The API refuses a bad body itself.
	r.Body = io.NopCloser(&body)

	fatal := g.fatal.Load()
	reached := fatal != 0 && int64(p.ID) >= fatal
	if reached && g.fatal.CompareAndSwap(fatal, 0) {
		g.down.Store(true)
	}
	if g.down.Load() {
		panic(http.ErrAbortHandler)
	}
	g.api.ServeHTTP(w, r)
}

// A counter counts the messages that a handler has handled, each once. Its zero value is ready for use.
type counter struct {
	seen  sync.Map
	total atomic.Int64
}

func (c *counter) counting(handler message.NoPublishHandlerFunc) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		if err := handler(msg); err != nil {
			return err
		}
		if _, repeat := c.seen.LoadOrStore(msg.UUID, true); !repeat {
			c.total.Add(1)
		}
		return nil
	}
}

func (c *counter) count() int { return int(c.total.Load()) }
