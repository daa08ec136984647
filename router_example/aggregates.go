package main

import (
	"net/http"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
)

// aggregates is the service that sums up each payer's activity. It consumes
// payments, and knows nothing of the gates.
type aggregates struct {
	mu         sync.Mutex
	included   set[int]            // payment IDs
	underLimit map[string]set[int] // by payer, the payments just under the reporting limit
}

// activity is the aggregates' answer about a payment.
type activity struct {
	Included        bool `json:"included"`          // the service has this payment
	OtherUnderLimit int  `json:"other_under_limit"` // the payer's other payments just under the limit
}

func newAggregates() *aggregates {
	return &aggregates{included: set[int]{}, underLimit: map[string]set[int]{}}
}

func (a *aggregates) handle(_ *message.Message, p payment) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.included[p.ID] = true
	if p.justUnderLimit() {
		addTo(a.underLimit, p.From, p.ID)
	}
	return nil
}

func (a *aggregates) api() http.Handler {
	return endpoint(func(p payment) activity {
		a.mu.Lock()
		defer a.mu.Unlock()
		return activity{Included: a.included[p.ID], OtherUnderLimit: a.underLimit[p.From].countExcept(p.ID)}
	})
}

func (a *aggregates) handled() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.included)
}
