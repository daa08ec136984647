package rig

import (
	"os"
	"sync"
	"testing"

	"github.com/IBM/sarama"

	"github.com/headgate/headgate/testing/internal/bubble"
)

// FetchPause is the time between two fetches of a sarama consumer in a bubble.
const FetchPause = bubble.FetchPause

// Bubble runs a test on fake time, beside the package's other tests. It is for a test with an
// upper bound on time or requests. All of rig, faulty and headgatetest work inside it.
//
// Like faulty.Start, it skips the test if HEADGATE_TEST_BROKERS is set.
func Bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if onRealCluster() {
		t.Skip("this test runs on fake time: run it without HEADGATE_TEST_BROKERS")
	}
	FastForward(t, test)
}

// FastForward is Bubble for a test that only waits for the clock, and has no upper
// bound. If HEADGATE_TEST_BROKERS is set, it runs on that cluster and on real time.
func FastForward(t *testing.T, test func(*testing.T)) {
	t.Helper()
	t.Parallel()
	if onRealCluster() {
		test(t)
		return
	}
	oneBubble.Lock()
	defer oneBubble.Unlock()
	bubble.Test(t, test)
}

// oneBubble lets one bubble run at a time. A bubble never waits, so several at
// once gain nothing, and would starve the package's tests that run on real time.
var oneBubble sync.Mutex

// Case runs one case of a table as a subtest, in the way of FastForward. On a faulty cluster that is a Bubble.
func Case(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { FastForward(t, test) })
}

// InBubbles is InForms with each form in a Bubble.
func InBubbles(t *testing.T, test func(*testing.T, Form), forms ...Form) {
	t.Parallel()
	eachForm(t, forms, func(t *testing.T, form Form) {
		Bubble(t, func(t *testing.T) { test(t, form) })
	})
}

// FastForwardInForms is InForms with each form run by FastForward.
func FastForwardInForms(t *testing.T, test func(*testing.T, Form), forms ...Form) {
	t.Parallel()
	eachForm(t, forms, func(t *testing.T, form Form) {
		FastForward(t, func(t *testing.T) { test(t, form) })
	})
}

// Sarama returns a copy of a config that is fit for a bubble. Outside one it returns the config itself.
// Tracker, Subscriber and SubscriberConfig call it themselves.
func Sarama(config *sarama.Config) *sarama.Config {
	if !bubble.Inside() {
		return config
	}
	copied := *config
	return bubble.Configure(&copied)
}

func onRealCluster() bool { return os.Getenv("HEADGATE_TEST_BROKERS") != "" }
