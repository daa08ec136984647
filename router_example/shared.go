package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
)

// config is what a service would make from its environment. Nothing in this file is particular to Headgate.
type config struct {
	Brokers                                       []string
	Payments, Edges, DeadLetters, Waivers, Copies string // These are topics.
	Extractor, Graph, Aggregates                  string // These are consumer groups.
	GraphURL, AggregatesURL                       string

	Publisher message.Publisher // It partitions by the metadata "key".
	Client    *http.Client
	Logger    watermill.LoggerAdapter
}

// subscriber has a new group begin with the payments that are already there.
func (c config) subscriber(group string) kafka.SubscriberConfig {
	saramaConfig := kafka.DefaultSaramaSubscriberConfig()
	saramaConfig.Consumer.Offsets.Initial = sarama.OffsetOldest
	return kafka.SubscriberConfig{Brokers: c.Brokers, ConsumerGroup: group, OverwriteSaramaConfig: saramaConfig}
}

type payment struct {
	ID     int    `json:"id"`
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int    `json:"amount"`
}

// justUnderLimit reports whether the amount is a little below that from which a bank must report it.
func (p payment) justUnderLimit() bool { return p.Amount >= 9_000 && p.Amount < 10_000 }

// decoding makes a handler for messages in JSON.
func decoding[Event payment | edge](handle func(*message.Message, Event) error) message.NoPublishHandlerFunc {
	return func(msg *message.Message) error {
		var event Event
		if err := json.Unmarshal(msg.Payload, &event); err != nil {
			return fmt.Errorf("malformed message: %w", err)
		}
		return handle(msg, event)
	}
}

// endpoint serves what a service knows about a posted payment. It goes on answering while its consumer is behind.
func endpoint[Answer relations | activity](answer func(payment) Answer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var p payment
		if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer(p)) // It fails only if the caller has gone.
	}
}

// ask calls an endpoint.
func ask[Answer relations | activity](ctx context.Context, client *http.Client, url string, p payment) (answer Answer, err error) {
	body, err := json.Marshal(p)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := client.Do(request)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("%s answered %s", url, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
