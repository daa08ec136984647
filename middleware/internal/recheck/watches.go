package recheck

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark"
)

// watches are what copies wait for. No waiver and no ReleaseStaleAfter applies to any of them.
type watches struct {
	tracker *watermark.Tracker
	gate    string
	topic   string // The recheck topic.
	logger  watermill.LoggerAdapter

	// dependencies has those of the gate's own watch.
	dependencies *watermark.Watch

	mu sync.Mutex
	// ownGroups has a watch for each consumer group that a copy has named.
	ownGroups map[string]*watermark.Watch
	closed    bool
}

// newWatches takes the config of the gate's own watch.
func newWatches(tracker *watermark.Tracker, live watermark.WatchConfig, topic string, logger watermill.LoggerAdapter) (*watches, error) {
	w := &watches{tracker: tracker, gate: live.Name, topic: topic, logger: copiesLogger{logger}, ownGroups: map[string]*watermark.Watch{}}
	dependencies, err := w.newWatch(watermark.WatchConfig{Groups: live.Groups, Dependencies: live.Dependencies, OnHoldEnd: live.OnHoldEnd})
	if err != nil {
		return nil, err
	}
	w.dependencies = dependencies
	return w, nil
}

func (w *watches) newWatch(config watermark.WatchConfig) (*watermark.Watch, error) {
	config.Name = w.gate
	config.IgnoreFleetWaivers = true
	config.CopyTopic = w.topic // A copy lasts as long as that keeps it.
	return w.tracker.NewWatch(config, w.logger)
}

// ofGroup returns the watch of a group that handles originals.
func (w *watches) ofGroup(group string) (*watermark.Watch, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if watch := w.ownGroups[group]; watch != nil {
		return watch, nil
	}
	watch, err := w.newWatch(watermark.WatchConfig{Groups: []string{group}})
	if err != nil {
		return nil, err
	}
	w.ownGroups[group] = watch
	if w.closed {
		return watch, watch.Close()
	}
	return watch, nil
}

// status shows each own group as one more dependency, after the gate's.
func (w *watches) status() watermark.Status {
	w.mu.Lock()
	ownGroups := maps.Clone(w.ownGroups)
	w.mu.Unlock()

	type partition struct {
		topic string
		index int32
	}
	status := w.dependencies.Status()
	partitions := map[partition]*watermark.PartitionStatus{}
	for i, p := range status.Partitions {
		partitions[partition{p.Topic, p.Partition}] = &status.Partitions[i]
	}
	for _, group := range slices.Sorted(maps.Keys(ownGroups)) {
		for _, own := range ownGroups[group].Status().Partitions {
			if p := partitions[partition{own.Topic, own.Partition}]; p != nil {
				addOwnGroup(p, own)
			}
		}
	}
	return status
}

// addOwnGroup adds how a partition stands for an own group to how it stands for the dependencies.
func addOwnGroup(p *watermark.PartitionStatus, own watermark.PartitionStatus) {
	p.Dependencies = append(p.Dependencies, own.Dependencies...)
	p.Held = append(p.Held, own.Held...)
	slices.SortFunc(p.Held, func(a, b watermark.HeldMessage) int { return a.Since.Compare(b.Since) })
	if own.Age > p.Age {
		p.Age = own.Age
		p.Retention = own.Retention
	}
}

// close holds every copy from now on.
func (w *watches) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	err := w.dependencies.Close()
	for _, watch := range w.ownGroups {
		err = errors.Join(err, watch.Close())
	}
	return err
}
