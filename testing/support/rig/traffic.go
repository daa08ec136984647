package rig

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/headgate/headgate/testing/support/faulty"
	"github.com/headgate/headgate/watermark"
)

// TrackerID is the client ID of a tracker that was given Watermill's default
// config. This file follows that client on a faulty cluster.
const TrackerID = "watermill-headgate"

// WatchedTracker returns a tracker with that ID, unless the config has a sarama config of its own.
func WatchedTracker(t testing.TB, config watermark.Config) *watermark.Tracker {
	t.Helper()
	if config.OverwriteSaramaConfig == nil {
		config.OverwriteSaramaConfig = kafka.DefaultSaramaSubscriberConfig()
	}
	return Tracker(t, config, nil)
}

// ErrReset is for a hook to return, to reset its connection.
var ErrReset = errors.New("reset the connection")

// OnTrackerReply is faulty.OnReply for the replies that go to a tracker.
func OnTrackerReply[R kmsg.Response](c *faulty.Cluster, f func(faulty.Call, R) error) (remove func()) {
	return faulty.OnReply(c, func(call faulty.Call, reply R) error {
		if call.ClientID != TrackerID {
			return nil
		}
		return f(call, reply)
	})
}

// Once runs f for the tracker's next reply of type R. The result waits until f has begun.
func Once[R kmsg.Response](t testing.TB, c *faulty.Cluster, f func(R) error) (await func()) {
	var hit atomic.Bool
	OnTrackerReply(c, func(_ faulty.Call, reply R) error {
		if hit.Swap(true) {
			return nil
		}
		return f(reply)
	})
	return func() {
		t.Helper()
		require.Eventually(t, hit.Load, Patience, time.Millisecond, "the tracker never sent the request")
	}
}

// Traffic is what a tracker sent in a stretch of time.
type Traffic struct {
	Calls   []faulty.Call
	Seconds float64
}

// TrafficSince returns what the tracker has sent since start.
func TrafficSince(cluster *faulty.Cluster, start time.Time) Traffic {
	calls := slices.DeleteFunc(cluster.Calls(TrackerID), func(call faulty.Call) bool { return call.At.Before(start) })
	return Traffic{calls, time.Since(start).Seconds()}
}

// ByKind counts the requests by name, such as "OffsetFetch".
func (t Traffic) ByKind() map[string]int {
	counts := map[string]int{}
	for _, call := range t.Calls {
		counts[kmsg.NameForKey(call.Request.Key())]++
	}
	return counts
}

// Rate is the requests in a second.
func (t Traffic) Rate() float64 { return float64(len(t.Calls)) / t.Seconds }

// ReadingRate is the readings in a second.
func (t Traffic) ReadingRate() float64 { return float64(t.ByKind()["OffsetFetch"]) / t.Seconds }

func (t Traffic) String() string { return fmt.Sprintf("%v in %.1f s", t.ByKind(), t.Seconds) }

// PartitionsRead returns the partitions that a reading names, by topic, and nil for any other request.
func PartitionsRead(call faulty.Call) map[string][]int32 {
	request, ok := call.Request.(*kmsg.OffsetFetchRequest)
	if !ok {
		return nil
	}
	named := map[string][]int32{}
	for _, topic := range request.Topics {
		named[topic.Topic] = topic.Partitions
	}
	for _, group := range request.Groups {
		for _, topic := range group.Topics {
			named[topic.Topic] = topic.Partitions
		}
	}
	return named
}

// namesIn returns the topics and groups that a request is about.
func namesIn(call faulty.Call) (names []string) {
	for topic := range PartitionsRead(call) {
		names = append(names, topic)
	}
	switch request := call.Request.(type) {
	case *kmsg.OffsetFetchRequest:
		names = append(names, request.Group)
		for _, group := range request.Groups {
			names = append(names, group.Group)
		}
	case *kmsg.FindCoordinatorRequest:
		names = append(append(names, request.CoordinatorKey), request.CoordinatorKeys...)
	case *kmsg.MetadataRequest:
		for _, topic := range request.Topics {
			names = append(names, *topic.Topic)
		}
	case *kmsg.ListOffsetsRequest:
		for _, topic := range request.Topics {
			names = append(names, topic.Topic)
		}
	case *kmsg.FetchRequest:
		for _, topic := range request.Topics {
			names = append(names, topic.Topic)
		}
	}
	return names
}

// StopsAsking waits until the tracker, which has asked about these topics and
// groups, has named none for longer than it pauses when idle.
func StopsAsking(t testing.TB, cluster *faulty.Cluster, names ...string) {
	t.Helper()
	const silence = 2500 * time.Millisecond
	require.Eventually(t, func() bool {
		for _, call := range slices.Backward(cluster.Calls(TrackerID)) {
			if slices.ContainsFunc(namesIn(call), func(name string) bool { return slices.Contains(names, name) }) {
				return time.Since(call.At) > silence
			}
		}
		return false
	}, Patience, 10*Tick, "the tracker still asks about one of %q, or never did", names)
}
