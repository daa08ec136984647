package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// endsAtOnce keeps the tracker's lock short: each end is checked against every group on its topic.
const endsAtOnce = 64

// Serve asks Kafka what the core wants to know, and gives each answer to emit, which may be called concurrently.
func (c *Client) Serve(ctx context.Context, request reading.Request, emit func(reading.Answer)) {
	switch r := request.(type) {
	case *reading.ReadCommits:
		offsets, coordinator, err := c.kafka.Commits(ctx, r.Group, r.Partitions)
		emit(reading.CommitsRead{ReadCommits: r, Offsets: offsetsOf(offsets), Coordinator: coordinator, Err: fault(err)})
	case *reading.ReadMetadata:
		emit(c.metadataRead(ctx, r))
	case *reading.ReadEnds:
		c.askLeaders(r.Partitions, func(leader int32, share reading.Partitions) { c.ends(ctx, r, leader, share, emit) })
	case *reading.ReadStarts:
		c.askLeaders(r.Partitions, func(leader int32, share reading.Partitions) {
			starts := c.kafka.OffsetsFrom(ctx, leader, kafkaconn.Oldest, share)
			emit(reading.StartsRead{ReadStarts: r, Share: share, Offsets: offsetsOf(starts)})
		})
	case *reading.ReadTarget:
		emit(c.target(ctx, r, emit))
	case *reading.ReadWaivers:
		emit(c.waiversRead(ctx, r, emit))
	case *reading.ReadRetention:
		emit(reading.RetentionRead{ReadRetention: r, RetentionConfig: c.Retention(ctx, r.Topic)})
	case *reading.ReadProbes:
		emit(c.probesRead(ctx, r))
	}
}

// askLeaders calls ask with each leader's share of the partitions, all at once, and waits for the calls.
func (c *Client) askLeaders(partitions reading.Partitions, ask func(leader int32, share reading.Partitions)) {
	var leaders sync.WaitGroup
	for leader, share := range c.kafka.ByLeader(partitions) {
		leaders.Go(func() { ask(leader, share) })
	}
	leaders.Wait()
}

// Metadata asks for the topics' metadata, and has an entry for each even if it fails. It also
// returns the brokers that have left the cluster since the last call, and when another last listed each.
func (c *Client) Metadata(ctx context.Context, topics []string) (map[string]reading.TopicInfo, map[int32]time.Time, error) {
	metadata, err := c.kafka.Metadata(ctx, topics...)
	return infosOf(topics, metadata, err), metadata.Gone, fault(err)
}

func infosOf(topics []string, metadata kafkaconn.Metadata, err error) map[string]reading.TopicInfo {
	infos := make(map[string]reading.TopicInfo, len(topics))
	for _, name := range topics {
		topic := metadata.Topics[name]
		infos[name] = reading.TopicInfo{ID: topic.ID, Partitions: topic.Partitions, Err: fault(cmp.Or(err, topic.Err))}
	}
	return infos
}

func (c *Client) metadataRead(ctx context.Context, r *reading.ReadMetadata) reading.MetadataRead {
	infos, gone, _ := c.Metadata(ctx, r.Topics)
	return reading.MetadataRead{ReadMetadata: r, Infos: infos, Gone: gone}
}

// waiversRead emits the waiver topic's metadata, and then reads its records if it is fit for use.
func (c *Client) waiversRead(ctx context.Context, r *reading.ReadWaivers, emit func(reading.Answer)) reading.WaiversRead {
	topic := r.Topics[0]
	metadata := c.metadataRead(ctx, &r.ReadMetadata)
	emit(metadata)
	answer := reading.WaiversRead{ReadWaivers: r, Info: metadata.Infos[topic]}
	if answer.Info.Err == nil && answer.Info.Partitions == 1 {
		answer.WaiverBatch = c.Waivers(ctx, topic, r.From)
	}
	return answer
}

// probesRead fills in a copy of the probes, since a request must not be changed.
func (c *Client) probesRead(ctx context.Context, r *reading.ReadProbes) reading.ProbesRead {
	results := slices.Clone(r.Probes)
	c.Probe(ctx, r.Topic, results)
	if r.SkipDeleted {
		c.skipDeleted(ctx, r.Topic, results)
	}
	return reading.ProbesRead{ReadProbes: r, Results: results}
}

// ends reads one leader's share in one request, and emits it in small answers.
func (c *Client) ends(ctx context.Context, r *reading.ReadEnds, leader int32, share reading.Partitions, emit func(reading.Answer)) {
	answer := c.kafka.OffsetsFrom(ctx, leader, kafkaconn.End, share)
	for topic, ends := range offsetsOf(answer) {
		for from := 0; from < len(ends); from += endsAtOnce {
			to := min(from+endsAtOnce, len(ends))
			emit(reading.EndsRead{
				ReadEnds: r,
				Leader:   leader,
				Share:    reading.Partitions{topic: share[topic][from:to]},
				Offsets:  map[string][]reading.Offset{topic: ends[from:to]},
			})
		}
	}
}

// target reads a topic's ends. It first asks every broker for its metadata, and emits that, since
// a partition that is missed, or a fenced leader's old end, would make the target too low.
func (c *Client) target(ctx context.Context, r *reading.ReadTarget, emit func(reading.Answer)) reading.TargetRead {
	topic := r.Topics[0]
	metadata, doubt, err := c.kafka.MetadataFromAll(ctx, topic)
	infos := infosOf(r.Topics, metadata, err)
	emit(reading.MetadataRead{ReadMetadata: &r.ReadMetadata, Infos: infos, Gone: metadata.Gone})
	answer := reading.TargetRead{ReadTarget: r, Err: cmp.Or(infos[topic].Err, fault(doubt))}
	if answer.Err == nil {
		answer.Ends, answer.Err = c.topicEnds(ctx, boundOf(r), topic, infos[topic].Partitions)
	}
	return answer
}

func boundOf(r *reading.ReadTarget) kafkaconn.Bound {
	if r.Replicated {
		return kafkaconn.End
	}
	return kafkaconn.LogEnd
}

// topicEnds returns the ends of all of a topic's partitions, or an error if any is unknown.
func (c *Client) topicEnds(ctx context.Context, bound kafkaconn.Bound, topic string, partitions int) (ends []int64, err error) {
	all := make([]int32, partitions)
	for p := range all {
		all[p] = int32(p)
	}
	found := c.kafka.Offsets(ctx, bound, topic, all)
	for _, p := range all {
		ends = append(ends, found[p].Offset)
		err = cmp.Or(err, found[p].Err)
	}
	return ends, fault(err)
}

// skipDeleted moves each probe that got nowhere on to the start of its log, if that lies
// beyond it. That takes no right to read, so it also serves where the probe was refused.
func (c *Client) skipDeleted(ctx context.Context, topic string, probes []reading.Probe) {
	var partitions []int32
	stopped := map[int32]*reading.Probe{}
	for i := range probes {
		if p := &probes[i]; p.Stop == reading.AtDeleted || p.Err != nil {
			partitions = append(partitions, p.Partition)
			stopped[p.Partition] = p
		}
	}
	for partition, oldest := range c.kafka.Offsets(ctx, kafkaconn.Oldest, topic, partitions) {
		if p := stopped[partition]; oldest.Err == nil && oldest.Offset > p.To {
			p.To = oldest.Offset
			p.Stop = reading.AtEnd
			p.Err = nil
		}
	}
}
