// Package kafka is the command's connection to a cluster, and what it reads there. It judges nothing.
package kafka

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// defaultRequestTimeout is twice the tracker's, since an operator is often far from the cluster.
	defaultRequestTimeout = 4 * time.Second
	// LeastRequestTimeout leaves the tracker time for two readings before the first is too old.
	LeastRequestTimeout = 100 * time.Millisecond
)

// Flags say where the cluster is, and how to log in. What is left out comes from the CommandConfig.
type Flags struct {
	BootstrapServers []string
	CommandConfig    string
	RequestTimeout   time.Duration
	// Sarama, if set, is changed and used in place of sarama's default config. No flag
	// sets it: a test on fake time gives one that dials the test's own network.
	Sarama *sarama.Config
}

// Connection is a tracker, and a client for what the tracker doesn't ask.
type Connection struct {
	Tracker *watermark.Tracker
	client  *kafkaconn.Client
	settings
}

// Connect reads the settings and connects. It fails if no broker answers.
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
	c.Tracker, err = c.newTracker()
	if err != nil {
		cause := cmp.Or(errors.Unwrap(err), err) // The tracker's own advice is about Go fields.
		return nil, fmt.Errorf("cannot reach Kafka at %.300s over %s: %w; %s", strings.Join(c.brokers, ","), c.protocol(), cause, adviceFor(err))
	}
	c.client, err = kafkaconn.New(kafkaconn.Config{
		Brokers:   s.brokers,
		Sarama:    s.config,
		Name:      "this login",
		ClusterID: c.ClusterID(),
		Timeout:   s.timeout,
		OnDemand:  true,
	})
	if err != nil {
		_ = c.Tracker.Close()
		return nil, err
	}
	return c, nil
}

// newTracker bounds a call that takes no context. A call that it gives up ends with the process.
func (c *Connection) newTracker() (*watermark.Tracker, error) {
	var tracker *watermark.Tracker
	done := make(chan error, 1)
	go func() {
		var err error
		tracker, err = watermark.NewTracker(c.TrackerConfig(""), nil)
		done <- err
	}()
	select {
	case err := <-done:
		return tracker, err
	case <-time.After(c.StepTimeout()):
		return nil, noAnswer(c.StepTimeout())
	}
}

// adviceFor says what to do about a failure to connect.
func adviceFor(err error) string {
	mismatch, wrongHost := errors.AsType[x509.HostnameError](err)
	if wrongHost && hasOnlyCommonName(mismatch.Certificate) {
		return "the broker's certificate names a host only in its Common Name, which Java accepts and Go doesn't: have it issued with a subjectAltName, " +
			"or set ssl.endpoint.identification.algorithm to nothing in --command-config, which still checks its CA"
	}
	return "check the address, and security.protocol and the login in --command-config"
}

func hasOnlyCommonName(certificate *x509.Certificate) bool {
	return len(certificate.DNSNames) == 0 && certificate.Subject.CommonName != ""
}

// ClusterID returns the cluster's ID, which is empty if the cluster gives none.
func (c *Connection) ClusterID() string { return c.Tracker.ClusterID() }

// TrackerConfig returns the config of a tracker on this cluster. The waiver topic may be empty.
func (c *Connection) TrackerConfig(waiverTopic string) watermark.Config {
	return watermark.Config{
		Brokers:               c.brokers,
		OverwriteSaramaConfig: c.config,
		Timeout:               c.timeout,
		MaxAge:                c.StepTimeout(),
		WaiverTopic:           waiverTopic,
	}
}

// Close ends every connection, and waits for none.
func (c *Connection) Close() {
	c.client.Close()
	_ = c.Tracker.Close()
}
