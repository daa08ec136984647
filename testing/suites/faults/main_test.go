// Package faults_test breaks Kafka under a running gate. Every test checks that
// nothing is handled early, nothing is lost, and the gate comes back by itself.
//
// The tests bring their own brokers. Those on Apache Kafka need Java:
//
//	go test -tags apache -run TestApache ./testing/suites/faults
package faults_test

import (
	"flag"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	// Nearly all of a test's time goes in waiting for timeouts.
	_ = flag.Set("test.parallel", "24")
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}
