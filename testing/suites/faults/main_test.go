// Package faults_test breaks Kafka under a running gate. Every test checks that
// nothing is handled early, nothing is lost, and the gate comes back by itself.
//
// The tests bring their own brokers. Those on Apache Kafka need Java:
//
//	go test -tags apache -run TestApache ./testing/suites/faults
package faults_test

import (
	"testing"

	"github.com/headgate/headgate/testing/support/rig"
)

func TestMain(m *testing.M) { rig.Main(m, 12) }
