package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
)

// endpoint is the server side of a service's API: POST a payment, and get what
// the service knows about it. It goes on answering while its consumer is behind.
func endpoint[Answer any](answer func(payment) Answer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var p payment
		if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		writeJSON(w, answer(p))
	})
}

func writeJSON[Answer any](w http.ResponseWriter, answer Answer) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // fails only if the caller has gone
}

// api is the client side.
type api[Answer any] struct {
	client *http.Client
	url    string
}

func (a api[Answer]) ask(ctx context.Context, p payment) (answer Answer, err error) {
	body, err := json.Marshal(p)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s answered %s", a.url, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
