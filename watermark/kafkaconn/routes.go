package kafkaconn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// routes is what a client knows of the cluster's brokers, leaders and coordinators. The client's lock guards it.
type routes struct {
	addrs    map[int32]string // These are the brokers that the latest metadata lists, by ID.
	listedAt time.Time        // That metadata was asked for then.
	listedBy string           // The broker at this address gave it.

	confirmedAt  map[int32]time.Time // Each broker was last listed by another one then.
	left         map[int32]string    // These brokers are no longer listed, and had these addresses.
	leaders      map[string][]int32  // Each topic has a leader's ID for each partition, or -1.
	coordinators map[string]int32
}

func newRoutes() routes {
	return routes{
		confirmedAt:  map[int32]time.Time{},
		left:         map[int32]string{},
		leaders:      map[string][]int32{},
		coordinators: map[string]int32{},
	}
}

// lists reports whether the latest metadata has a broker at the address.
func (r *routes) lists(addr string) bool {
	return slices.Contains(slices.Collect(maps.Values(r.addrs)), addr)
}

// addr returns the address of a listed broker.
func (r *routes) addr(id int32) (string, error) {
	if addr, listed := r.addrs[id]; listed {
		return addr, nil
	}
	if id < 0 {
		return "", errors.New("the partition has no leader")
	}
	return "", fmt.Errorf("broker %d is not in the cluster", id)
}

// rotation returns the listed brokers' addresses, from skip places after the one that last gave metadata.
func (r *routes) rotation(skip int) []string {
	addrs := slices.Sorted(maps.Values(r.addrs))
	if len(addrs) == 0 {
		return nil
	}
	latest := max(slices.Index(addrs, r.listedBy), 0)
	first := (latest + skip) % len(addrs)
	return slices.Concat(addrs[first:], addrs[:first])
}

// learnBrokers takes the list that came from an address, unless a later one is known.
// It returns the brokers that have left, and when another last listed each.
func (r *routes) learnBrokers(brokers []*sarama.Broker, from string, askedAt time.Time) map[int32]time.Time {
	if askedAt.Before(r.listedAt) {
		return nil
	}
	before := r.addrs
	r.addrs = map[int32]string{}
	r.listedAt = askedAt
	r.listedBy = from
	for _, b := range brokers {
		r.addrs[b.ID()] = b.Addr()
		delete(r.left, b.ID())
		if b.Addr() != from {
			r.confirmedAt[b.ID()] = askedAt
		}
	}

	gone := map[int32]time.Time{}
	for id, addr := range before {
		if _, listed := r.addrs[id]; !listed {
			gone[id] = r.confirmedAt[id]
			r.left[id] = addr
		}
	}
	return gone
}

// checkCurrent fails for a list that has both a broker which has left and one which has stayed. The list
// may be from before the first was cut off. If that broker is truly back, the one that stayed will say so.
func (r *routes) checkCurrent(brokers []*sarama.Broker) error {
	firstIn := func(addrs map[int32]string) int {
		return slices.IndexFunc(brokers, func(b *sarama.Broker) bool { return addrs[b.ID()] == b.Addr() })
	}
	left := firstIn(r.left)
	stayed := firstIn(r.addrs)
	if left >= 0 && stayed >= 0 {
		return fmt.Errorf("it lists broker %d, which has left the cluster, and no broker that stayed answers", brokers[left].ID())
	}
	return nil
}

// askLast makes the next metadata come from another broker than this one, if any other answers.
func (r *routes) askLast(id int32) { r.listedBy = r.addrs[id] }

// learnLeaders takes a topic's metadata. It never changes a slice that it has stored, since callers keep those.
func (r *routes) learnLeaders(t *sarama.TopicMetadata) {
	if len(t.Partitions) == 0 {
		delete(r.leaders, t.Name)
		return
	}
	leaders := slices.Repeat([]int32{-1}, len(t.Partitions))
	if known := r.leaders[t.Name]; len(known) > len(leaders) {
		leaders = append(leaders, known[len(leaders):]...) // This broker may not have heard of them yet.
	}
	for _, p := range t.Partitions {
		if p.ID >= 0 && int(p.ID) < len(leaders) {
			leaders[p.ID] = p.Leader
		}
	}
	r.leaders[t.Name] = leaders
}

func (r *routes) learnCoordinator(group string, id int32) { r.coordinators[group] = id }

// coordinator returns the ID of a group's coordinator, if that is known and still in the cluster.
func (r *routes) coordinator(group string) (id int32, ok bool) {
	id, known := r.coordinators[group]
	_, listed := r.addrs[id]
	return id, known && listed
}

func (r *routes) forget(topics, groups []string) {
	for _, topic := range topics {
		delete(r.leaders, topic)
	}
	for _, group := range groups {
		delete(r.coordinators, group)
	}
}
