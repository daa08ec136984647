package kafkaconn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// routes is what a client knows of who is in the cluster, and who leads and coordinates what. The client's lock guards it.
type routes struct {
	addrs        map[int32]string    // The brokers that the latest metadata lists.
	listedAt     time.Time           // When that metadata was asked for.
	witness      string              // The broker that gave it.
	vouchedAt    map[int32]time.Time // When each was last listed by another.
	left         map[int32]string    // The last address of each that is no longer listed.
	leaders      map[string][]int32
	coordinators map[string]int32
}

func newRoutes() routes {
	return routes{vouchedAt: map[int32]time.Time{}, left: map[int32]string{}, leaders: map[string][]int32{}, coordinators: map[string]int32{}}
}

func (r *routes) lists(addr string) bool {
	return slices.Contains(slices.Collect(maps.Values(r.addrs)), addr)
}

func (r *routes) addr(id int32) (string, error) {
	if addr, listed := r.addrs[id]; listed {
		return addr, nil
	}
	if id < 0 {
		return "", errors.New("the partition has no leader")
	}
	return "", fmt.Errorf("broker %d is not in the cluster", id)
}

func (r *routes) rotation(skip int) []string {
	addrs := slices.Sorted(maps.Values(r.addrs))
	if len(addrs) == 0 {
		return nil
	}
	first := (max(slices.Index(addrs, r.witness), 0) + skip) % len(addrs)
	return slices.Concat(addrs[first:], addrs[:first])
}

// relist takes a witness's list of brokers, unless a later one is known. It
// returns those that have left, and when another last listed each.
func (r *routes) relist(brokers []*sarama.Broker, witness string, askedAt time.Time) map[int32]time.Time {
	if askedAt.Before(r.listedAt) {
		return nil
	}
	before, gone := r.addrs, map[int32]time.Time{}
	r.addrs, r.listedAt, r.witness = map[int32]string{}, askedAt, witness
	for _, b := range brokers {
		delete(r.left, b.ID())
		if r.addrs[b.ID()] = b.Addr(); b.Addr() != witness {
			r.vouchedAt[b.ID()] = askedAt
		}
	}
	for id, addr := range before {
		if _, listed := r.addrs[id]; !listed {
			gone[id], r.left[id] = r.vouchedAt[id], addr
		}
	}
	return gone
}

// outdated fails for a list that has a broker which has left beside one which is still there. It may be
// from before the first was cut off, and if that one is truly back, the second will say so.
func (r *routes) outdated(brokers []*sarama.Broker) error {
	firstIn := func(addrs map[int32]string) int {
		return slices.IndexFunc(brokers, func(b *sarama.Broker) bool { return addrs[b.ID()] == b.Addr() })
	}
	if i := firstIn(r.left); i >= 0 && firstIn(r.addrs) >= 0 {
		return fmt.Errorf("it lists broker %d, which has left the cluster, and no broker that stayed answers", brokers[i].ID())
	}
	return nil
}

// askLast makes the next metadata come from another broker than this one, if any other answers.
func (r *routes) askLast(id int32) { r.witness = r.addrs[id] }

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

// coordinator returns a group's, if that is known and still in the cluster.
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
