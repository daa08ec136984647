package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/headgate/headgate/watermark/internal/core"
)

// Serve asks Kafka what the core wants to know, and gives each answer to emit, which may be called concurrently.
func (c *Client) Serve(ctx context.Context, request core.Request, emit func(core.Event)) {
	switch r := request.(type) {
	case *core.ReadCommits:
		offsets, coordinator, err := c.Commits(ctx, r.Group, r.Partitions)
		emit(core.CommitsRead{ReadCommits: r, Offsets: offsets, Coordinator: coordinator, Err: err})
	case *core.Describe:
		emit(c.described(ctx, r))
	case *core.ReadEnds:
		var leaders sync.WaitGroup
		for leader, share := range c.ByLeader(r.Partitions) {
			leaders.Go(func() {
				emit(core.EndsRead{ReadEnds: r, Leader: leader, Share: share, Offsets: c.Ends(ctx, leader, share)})
			})
		}
		leaders.Wait()
	case *core.ReadTarget:
		emit(c.target(ctx, r, emit))
	case *core.ReadWaivers:
		described := c.described(ctx, &r.Describe)
		emit(described)
		answer := core.WaiversRead{ReadWaivers: r, Info: described.Infos[r.Topics[0]]}
		if answer.Info.Err == nil && answer.Info.Partitions == 1 {
			answer.WaiverBatch = c.Waivers(ctx, r.Topics[0], r.From)
		}
		emit(answer)
	case *core.ReadRetention:
		emit(core.RetentionRead{ReadRetention: r, Retention: c.Retention(ctx, r.Topic)})
	case *core.ReadProbes:
		results := slices.Clone(r.Probes)
		c.Probe(ctx, r.Topic, results)
		if r.SkipDeleted {
			c.skipDeleted(ctx, r.Topic, results)
		}
		emit(core.ProbesRead{ReadProbes: r, Results: results})
	}
}

var errTopicLeftOut = errors.New("the topic is missing from Kafka's answer")

func (c *Client) described(ctx context.Context, r *core.Describe) core.Described {
	answered, gone, err := c.Describe(ctx, r.Topics)
	infos := make(map[string]core.TopicInfo, len(r.Topics))
	for _, topic := range r.Topics {
		info, ok := answered[topic]
		if !ok {
			info.Err = cmp.Or(err, errTopicLeftOut)
		}
		infos[topic] = info
	}
	return core.Described{Describe: r, Infos: infos, Gone: gone}
}

func (c *Client) target(ctx context.Context, r *core.ReadTarget, emit func(core.Event)) core.TargetRead {
	// A fenced leader would give an old end, and the target would be too
	// low. Of two brokers in a row, one knows that it has been fenced.
	if c.brokerCount() > 1 {
		emit(c.described(ctx, &core.Describe{}))
	}
	topic, described := r.Topics[0], c.described(ctx, &r.Describe)
	emit(described)
	answer := core.TargetRead{ReadTarget: r, Err: described.Infos[topic].Err}
	if answer.Err == nil {
		answer.Ends, answer.Err = c.topicEnds(ctx, topic, described.Infos[topic].Partitions)
	}
	return answer
}

// skipDeleted moves each probe that got nowhere on to the start of its log, if that lies
// beyond it. That takes no right to read, so it also serves where the probe was refused.
func (c *Client) skipDeleted(ctx context.Context, topic string, probes []core.Probe) {
	var partitions []int32
	stopped := map[int32]*core.Probe{}
	for i := range probes {
		if p := &probes[i]; p.Stop == core.AtDeleted || p.Err != nil {
			partitions, stopped[p.Partition] = append(partitions, p.Partition), p
		}
	}
	for leader, share := range c.ByLeader(core.Partitions{topic: partitions}) {
		for i, oldest := range c.Oldest(ctx, leader, share)[topic] {
			if p := stopped[share[topic][i]]; oldest.Err == nil && oldest.Offset > p.To {
				p.To, p.Stop, p.Err = oldest.Offset, core.AtEnd, nil
			}
		}
	}
}
