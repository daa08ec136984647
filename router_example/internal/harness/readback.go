package harness

// A gate orders consumers. An HTTP handler that must read its own write has no
// message to hold, and calls Tracker.CatchUp between the write and the read.

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/watermark"
)

const (
	readBackTimeout = 10 * time.Second
	maxPaymentBytes = 4 << 10
)

// paymentsAPI writes a payment, and answers with what the graph service then knows of it.
type paymentsAPI struct {
	config  Config
	graph   watermark.Dependency
	tracker *watermark.Tracker
	timeout time.Duration
	lastID  atomic.Int64
}

func (a *paymentsAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p, err := readPayment(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.ID = int(a.lastID.Add(-1))
	if err := publish(a.config.Publisher, a.config.Payments, p); err != nil {
		http.Error(w, "the payment may not be written: "+err.Error(), http.StatusBadGateway)
		return
	}
	answer, err := a.readBack(r.Context(), p)
	if err != nil {
		// This is no failure, or the caller might pay twice.
		http.Error(w, "the payment is written, but can't be read back yet: "+err.Error(), http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(answer) // It fails only if the caller has gone.
}

// readBack returns the graph's answer about the payment, in JSON.
func (a *paymentsAPI) readBack(ctx context.Context, p payment) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	if err := a.tracker.CatchUp(ctx, a.graph); err != nil {
		return nil, err
	}

	question, err := json.Marshal(p)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.config.GraphURL, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	response, err := a.config.Client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the graph answered %s", response.Status)
	}
	return io.ReadAll(response.Body)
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
