// Package kafka is the command's connection to a cluster, and what it reads there. It judges nothing.
package kafka

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// DefaultRequestTimeout is twice the tracker's, since an operator is often far from the cluster.
	DefaultRequestTimeout = 4 * time.Second
	// LeastRequestTimeout leaves the tracker time for two readings before the first is too old.
	LeastRequestTimeout = 100 * time.Millisecond
)

// Flags say where the cluster is, and how to log in. What is left out comes from the CommandConfig.
type Flags struct {
	BootstrapServers []string
	CommandConfig    string
	RequestTimeout   time.Duration
}

// Connection is a tracker, and a client for what the tracker doesn't ask.
type Connection struct {
	Tracker *watermark.Tracker
	client  *kafkaconn.Client
	settings
}

// Connect fails if no broker answers.
func Connect(f Flags) (*Connection, error) {
	s, err := f.settings()
	if err != nil {
		return nil, err
	}
	// A refusal by a token server isn't one by Kafka, and the wait for it is no part of Kafka's time.
	if tokens := s.config.Net.SASL.TokenProvider; tokens != nil {
		if _, err := tokens.Token(); err != nil {
			return nil, err
		}
	}
	c := &Connection{settings: s}
	c.Tracker, err = patiently(c.Patience(), func() (*watermark.Tracker, error) { return watermark.NewTracker(c.TrackerConfig(""), nil) })
	if err != nil {
		// The tracker's own advice is about Go fields.
		return nil, fmt.Errorf("cannot reach Kafka at %.300s over %s: %w; %s", strings.Join(c.brokers, ","), c.protocol(), cmp.Or(errors.Unwrap(err), err), adviceFor(err))
	}
	c.client, err = kafkaconn.New(kafkaconn.Config{Brokers: s.brokers, Sarama: s.config, Name: "this login", ClusterID: c.ClusterID(), Timeout: s.timeout, Patient: true})
	if err != nil {
		_ = c.Tracker.Close()
		return nil, err
	}
	return c, nil
}

func adviceFor(err error) string {
	if name, ok := errors.AsType[x509.HostnameError](err); ok && len(name.Certificate.DNSNames) == 0 && name.Certificate.Subject.CommonName != "" {
		return "the broker's certificate names a host only in its Common Name, which Java accepts and Go doesn't: have it issued with a subjectAltName, " +
			"or set ssl.endpoint.identification.algorithm to nothing in --command-config, which still checks its CA"
	}
	return "check the address, and security.protocol and the login in --command-config"
}

// ClusterID is empty if the cluster gives none.
func (c *Connection) ClusterID() string { return c.Tracker.ClusterID() }

// TrackerConfig takes a waiver topic, which may be empty.
func (c *Connection) TrackerConfig(waiverTopic string) watermark.Config {
	return watermark.Config{Brokers: c.brokers, OverwriteSaramaConfig: c.config, Timeout: c.timeout, MaxAge: c.Patience(), WaiverTopic: waiverTopic}
}

// Close waits for nothing.
func (c *Connection) Close() {
	c.client.Close()
	_ = c.Tracker.Close()
}

// patiently bounds a call that takes no context. One that is given up ends with the process.
func patiently[T any](patience time.Duration, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-time.After(patience):
		return none, noAnswer(patience)
	}
}
