package kafka

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"
)

// groupsAtOnce bounds the requests in flight while every group is read.
const groupsAtOnce = 16

// withClient runs a question that the tracker can't answer, on a client of its own.
func withClient[T any](c *Connection, ask func(sarama.Client) (T, error)) (T, error) {
	return patiently(c.Patience(), func() (T, error) {
		client, err := sarama.NewClient(c.brokers, c.config)
		if err != nil {
			var none T
			return none, err
		}
		defer func() { _ = client.Close() }()
		return ask(client)
	})
}

// OldestOffsets returns where each of the partitions begins, with one request for each leader.
func (c *Connection) OldestOffsets(topic string, partitions []int32) (map[int32]int64, error) {
	return withClient(c, func(client sarama.Client) (map[int32]int64, error) {
		requests := map[*sarama.Broker]*sarama.OffsetRequest{}
		for _, p := range partitions {
			leader, err := client.Leader(topic, p)
			if err != nil {
				return nil, err
			}
			if requests[leader] == nil {
				requests[leader] = sarama.NewOffsetRequest(c.config.Version)
			}
			requests[leader].AddBlock(topic, p, sarama.OffsetOldest, 1)
		}
		oldest := map[int32]int64{}
		for leader, request := range requests {
			response, err := leader.GetAvailableOffsets(request)
			if err != nil {
				return nil, err
			}
			for p, block := range response.Blocks[topic] {
				if errors.Is(block.Err, sarama.ErrNoError) {
					oldest[p] = block.Offset
				}
			}
		}
		return oldest, nil
	})
}

// UnreadableTopics returns those of the topics on which Kafka says that we lack the Read right. Before 2.3 it doesn't say.
func (c *Connection) UnreadableTopics(topics []string) ([]string, error) {
	return withClient(c, func(client sarama.Client) ([]string, error) {
		broker, err := client.Controller()
		if err != nil {
			return nil, err
		}
		request := sarama.NewMetadataRequest(c.config.Version, topics)
		request.IncludeTopicAuthorizedOperations = true
		response, err := broker.GetMetadata(request)
		if err != nil {
			return nil, err
		}
		var denied []string
		for _, topic := range response.Topics {
			if rights := topic.TopicAuthorizedOperations; rights > 0 && rights&(1<<sarama.AclOperationRead) == 0 {
				denied = append(denied, topic.Name)
			}
		}
		return denied, nil
	})
}

// GroupTopics has each group that we may see, and the topics on which it has a commit.
type GroupTopics map[string][]string

// ListGroups looks for commits on the given topics, which have that many partitions.
func (c *Connection) ListGroups(topics map[string]int) (GroupTopics, error) {
	partitions := map[string][]int32{}
	for topic, count := range topics {
		for p := range int32(count) {
			partitions[topic] = append(partitions[topic], p)
		}
	}
	return withClient(c, func(client sarama.Client) (GroupTopics, error) {
		admin, err := sarama.NewClusterAdminFromClient(client)
		if err != nil {
			return nil, err
		}
		listed, listErr := admin.ListConsumerGroups() // With an error, it still has the other brokers' groups.

		groups := GroupTopics{}
		var mu sync.Mutex
		var readers errgroup.Group
		readers.SetLimit(groupsAtOnce)
		for group := range listed {
			readers.Go(func() error {
				response, err := admin.ListConsumerGroupOffsets(group, partitions)
				if errors.Is(err, sarama.ErrGroupAuthorizationFailed) || errors.Is(err, sarama.ErrGroupIDNotFound) {
					return nil
				}
				if err == nil {
					mu.Lock()
					defer mu.Unlock()
					groups[group] = committedTopics(response, partitions)
				}
				return err
			})
		}
		err = cmp.Or(readers.Wait(), listErr)
		return groups, err
	})
}

func committedTopics(response *sarama.OffsetFetchResponse, partitions map[string][]int32) []string {
	var topics []string
	for topic := range partitions {
		if slices.ContainsFunc(partitions[topic], func(p int32) bool {
			block := response.GetBlock(topic, p)
			return block != nil && errors.Is(block.Err, sarama.ErrNoError) && block.Offset >= 0
		}) {
			topics = append(topics, topic)
		}
	}
	return topics
}

// On returns the groups with a commit on the topic, those whose names are most like the given one first.
func (g GroupTopics) On(topic, like string) []string {
	groups := []string{}
	for group, topics := range g {
		if slices.Contains(topics, topic) {
			groups = append(groups, group)
		}
	}
	slices.SortFunc(groups, func(a, b string) int { return cmp.Or(likeness(b, like)-likeness(a, like), cmp.Compare(a, b)) })
	return groups
}

// likeness counts the bytes that two names share at their starts and at their ends.
func likeness(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	var start, end int
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for start+end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	return start + end
}
