package main

// A gate orders consumers. An HTTP handler that must read its own write has no
// message to hold, and calls Tracker.CatchUp between the write and the read.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/headgate/headgate/watermark"
)

const (
	readBackTimeout = 10 * time.Second
	maxPaymentBytes = 4 << 10
)

// paymentsAPI writes a payment, and answers with what the graph service then knows of it.
type paymentsAPI struct {
	names

	publisher message.Publisher
	tracker   *watermark.Tracker
	graphAPI  api[relations]
	timeout   time.Duration
	lastID    atomic.Int64
}

func (a *paymentsAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p, err := readPayment(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.ID = int(a.lastID.Add(-1))
	if err := publish(a.publisher, a.payments, p.From, p); err != nil {
		http.Error(w, "the payment may not be written: "+err.Error(), http.StatusBadGateway)
		return
	}
	answer, err := a.readBack(r.Context(), p)
	if err != nil {
		// Not a failure, or the caller might pay twice.
		http.Error(w, "the payment is written, but can't be read back yet: "+err.Error(), http.StatusAccepted)
		return
	}
	writeJSON(w, answer)
}

func (a *paymentsAPI) readBack(ctx context.Context, p payment) (relations, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	if err := a.tracker.CatchUp(ctx, a.graphDependency()); err != nil {
		return relations{}, err
	}
	return a.graphAPI.ask(ctx, p)
}

func readPayment(w http.ResponseWriter, r *http.Request) (p payment, err error) {
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxPaymentBytes)).Decode(&p); err != nil {
		return p, fmt.Errorf("the body is not a payment in JSON: %w", err)
	}
	if p.From == "" || p.To == "" || p.Amount <= 0 {
		return p, errors.New(`a payment needs "from", "to" and a positive "amount"`)
	}
	return p, nil
}
