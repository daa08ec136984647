package kafkaconn

import (
	"context"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

const (
	// batchVersion is the first version of OffsetFetch that takes many groups. It came with Kafka 3.0.
	batchVersion = 8
	// batchGroups and batchPartitions keep a request from being slow by its size.
	batchGroups     = 256
	batchPartitions = 10_000
	// searchConnections is how many connections a search may have to one broker.
	searchConnections = 6
)

// GroupCommits is one group's part of a search. Its fields are what [Client.Commits] returns.
type GroupCommits struct {
	Offsets map[string][]Offset
	Err     error
}

// SearchCommits reads many groups once, and has an entry for each. Unlike [Client.Commits] it opens
// no connection for each group, so a slow group delays others. It is quickest after [Client.Groups].
func (c *Client) SearchCommits(ctx context.Context, groups []string, partitions Partitions) map[string]GroupCommits {
	s := &search{client: c, partitions: partitions, found: map[string]GroupCommits{}, turns: map[int32]chan struct{}{}}
	byCoordinator := map[int32][]string{}
	for _, group := range groups {
		if id, known := c.knownCoordinator(group); known {
			byCoordinator[id] = append(byCoordinator[id], group)
		} else {
			s.requests.Go(func() { s.readAlone(ctx, group) })
		}
	}
	for id, coordinated := range byCoordinator {
		for batch := range slices.Chunk(coordinated, batchSize(partitions)) {
			s.requests.Go(func() { s.readBatch(ctx, id, batch) })
		}
	}
	s.requests.Wait()
	return s.found
}

// batchSize returns how many groups fit in a request that names these partitions for each.
func batchSize(partitions Partitions) int {
	count := 0
	for _, indexes := range partitions {
		count += len(indexes)
	}
	fit := batchPartitions / max(count, 1)
	return min(max(fit, 1), batchGroups)
}

// search is a call of SearchCommits under way.
type search struct {
	client     *Client
	partitions Partitions
	requests   sync.WaitGroup

	mu    sync.Mutex
	found map[string]GroupCommits
	turns map[int32]chan struct{} // Each has a token for every group that is being read alone at that broker.
}

// readBatch reads groups in one request. If that fails, one of them may be the cause, so it reads each alone.
func (s *search) readBatch(ctx context.Context, coordinator int32, groups []string) {
	asked := sendablePartitions(s.partitions)
	send := func(b *sarama.Broker, version int16) (r reply, err error) {
		if version < batchVersion {
			return reply{}, nil // Nothing is sent, and the connection stays open.
		}
		body := &sarama.OffsetFetchRequest{Version: version}
		for _, group := range groups {
			body.Groups = append(body.Groups, sarama.OffsetFetchRequestGroup{GroupId: group, Partitions: asked})
		}
		r.commits, err = b.FetchOffset(body)
		return r, err
	}
	answer, err := s.client.ask(ctx, coordinator, request{kind: kind{api: apiOffsetFetch}, connections: searchConnections, send: send})
	for _, group := range groups {
		if err != nil || answer.commits == nil {
			s.requests.Go(func() { s.readAlone(ctx, group) })
			continue
		}
		offsets, err := s.client.commitsIn(answer.commits, group, s.partitions)
		if mayHaveMoved(ctx, err) {
			s.client.Forget(nil, []string{group})
		}
		s.add(group, GroupCommits{offsets, err})
	}
}

// readAlone reads one group. It waits for a turn and not in a queue, where it would fail with a silent group ahead of it.
func (s *search) readAlone(ctx context.Context, group string) {
	coordinator, _ := s.client.knownCoordinator(group)
	turns := s.turnsAt(coordinator)
	turns <- struct{}{}
	defer func() { <-turns }()
	shared := request{kind: kind{api: apiOffsetFetch}, connections: searchConnections}
	offsets, _, err := s.client.readCommits(ctx, group, s.partitions, shared)
	s.add(group, GroupCommits{offsets, err})
}

func (s *search) turnsAt(coordinator int32) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns[coordinator] == nil {
		s.turns[coordinator] = make(chan struct{}, searchConnections)
	}
	return s.turns[coordinator]
}

func (s *search) add(group string, commits GroupCommits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found[group] = commits
}
