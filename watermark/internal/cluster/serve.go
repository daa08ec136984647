package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/headgate/headgate/watermark/internal/reading"
)

// Serve asks Kafka what the core wants to know, and gives each answer to emit, which may be called concurrently.
func (c *Client) Serve(ctx context.Context, request reading.Request, emit func(reading.Answer)) {
	switch r := request.(type) {
	case *reading.ReadCommits:
		offsets, coordinator, err := c.Commits(ctx, r.Group, r.Partitions)
		emit(reading.CommitsRead{ReadCommits: r, Offsets: offsets, Coordinator: coordinator, Err: err})
	case *reading.Describe:
		emit(c.described(ctx, r))
	case *reading.ReadEnds:
		var leaders sync.WaitGroup
		for leader, share := range c.ByLeader(r.Partitions) {
			leaders.Go(func() {
				emit(reading.EndsRead{ReadEnds: r, Leader: leader, Share: share, Offsets: c.Ends(ctx, leader, share)})
			})
		}
		leaders.Wait()
	case *reading.ReadTarget:
		emit(c.target(ctx, r, emit))
	case *reading.ReadWaivers:
		described := c.described(ctx, &r.Describe)
		emit(described)
		answer := reading.WaiversRead{ReadWaivers: r, Info: described.Infos[r.Topics[0]]}
		if answer.Info.Err == nil && answer.Info.Partitions == 1 {
			answer.WaiverBatch = c.Waivers(ctx, r.Topics[0], r.From)
		}
		emit(answer)
	case *reading.ReadRetention:
		emit(reading.RetentionRead{ReadRetention: r, Retention: c.Retention(ctx, r.Topic)})
	case *reading.ReadProbes:
		results := slices.Clone(r.Probes)
		c.Probe(ctx, r.Topic, results)
		if r.SkipDeleted {
			c.skipDeleted(ctx, r.Topic, results)
		}
		emit(reading.ProbesRead{ReadProbes: r, Results: results})
	}
}

var errTopicLeftOut = errors.New("the topic is missing from Kafka's answer")

func (c *Client) described(ctx context.Context, r *reading.Describe) reading.Described {
	answered, gone, err := c.Describe(ctx, r.Topics)
	infos := make(map[string]reading.TopicInfo, len(r.Topics))
	for _, topic := range r.Topics {
		info, ok := answered[topic]
		if !ok {
			info.Err = cmp.Or(err, errTopicLeftOut)
		}
		infos[topic] = info
	}
	return reading.Described{Describe: r, Infos: infos, Gone: gone}
}

func (c *Client) target(ctx context.Context, r *reading.ReadTarget, emit func(reading.Answer)) reading.TargetRead {
	// A fenced leader would give an old end, and the target would be too
	// low. Of two brokers in a row, one knows that it has been fenced.
	if c.brokerCount() > 1 {
		emit(c.described(ctx, &reading.Describe{}))
	}
	topic, described := r.Topics[0], c.described(ctx, &r.Describe)
	emit(described)
	answer := reading.TargetRead{ReadTarget: r, Err: described.Infos[topic].Err}
	if answer.Err == nil {
		answer.Ends, answer.Err = c.topicEnds(ctx, topic, described.Infos[topic].Partitions)
	}
	return answer
}

// skipDeleted moves each probe that got nowhere on to the start of its log, if that lies
// beyond it. That takes no right to read, so it also serves where the probe was refused.
func (c *Client) skipDeleted(ctx context.Context, topic string, probes []reading.Probe) {
	var partitions []int32
	stopped := map[int32]*reading.Probe{}
	for i := range probes {
		if p := &probes[i]; p.Stop == reading.AtDeleted || p.Err != nil {
			partitions, stopped[p.Partition] = append(partitions, p.Partition), p
		}
	}
	for leader, share := range c.ByLeader(reading.Partitions{topic: partitions}) {
		for i, oldest := range c.Oldest(ctx, leader, share)[topic] {
			if p := stopped[share[topic][i]]; oldest.Err == nil && oldest.Offset > p.To {
				p.To, p.Stop, p.Err = oldest.Offset, reading.AtEnd, nil
			}
		}
	}
}
