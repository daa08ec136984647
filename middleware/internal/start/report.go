package start

import (
	"context"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/judge"
	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

// longestPause is the most time between two attempts at starting a partition.
const longestPause = 10 * time.Second

// reporter tells one log, and the status of every gate on a session, what happens at a start.
type reporter struct {
	group  string
	logger watermill.LoggerAdapter
	gates  []*Gate
}

// newReporter logs where the first gate does, if there is a gate.
func newReporter(configs []Config) reporter {
	r := reporter{group: configs[0].Subscriber.ConsumerGroup, logger: configs[0].Logger}
	for _, config := range configs {
		if config.Gate == nil {
			continue
		}
		if len(r.gates) == 0 {
			r.logger = config.Logger
		}
		r.gates = append(r.gates, config.Gate)
	}
	return r
}

func (r reporter) reader(p kafkaconn.Partition) judge.Reader {
	return judge.Reader{Topic: p.Topic, Partition: p.Index, ConsumerGroup: r.group}
}

// planned logs and counts a start that is not where the group's commit was.
func (r reporter) planned(p kafkaconn.Partition, at standing, planned plan) {
	committed := at.commit.offset
	fields := r.reader(p).Fields()
	switch planned.situation {
	case addedPartition:
		r.logger.Info("The partition is new to the group; starting at its oldest record", fields)
	case deleted:
		var counts []*Losses
		for _, gate := range r.gates {
			counts = append(counts, gate.Losses)
		}
		Loss{Reader: r.reader(p), First: committed, End: at.oldest}.Report(r.logger, counts...)
	case maybeMarkers:
		r.logger.Info("Passing deleted offsets that may have been transaction markers",
			fields.Add(watermill.LogFields{"committed": committed, "oldest": at.oldest}))
	case beyondEnd:
		r.logger.Error("The group's commit lies beyond the partition's end; resuming at the oldest record",
			fmt.Errorf("topic %q partition %d ends at offset %d, but the commit is %d", p.Topic, p.Index, at.end, committed),
			fields.Add(watermill.LogFields{"committed": committed, "end": at.end}))
	case inRange:
		if planned.commit.offset < committed {
			r.logger.Info("A leader gave an end below the group's commit for a moment; resuming at that end",
				fields.Add(watermill.LogFields{"committed": committed, "end": planned.commit.offset}))
		}
	}
}

// holdUntil shows the partition as held until attempt succeeds, and reports whether it did while the partition was ours.
func (r reporter) holdUntil(owned context.Context, p kafkaconn.Partition, offset int64, attempt func() error) bool {
	var holds []*judge.OwnHold
	for _, gate := range r.gates {
		hold := gate.OwnHolds.New(r.reader(p), offset, watermark.StateAwaitingOwnCommit)
		hold.Show("")
		defer hold.Hide()
		holds = append(holds, hold)
	}
	return retry.Until(owned, longestPause, attempt, func(err error, lasting bool) {
		for _, hold := range holds {
			hold.Show(err.Error())
		}
		if lasting {
			r.logger.Error("Holding a partition until its starting offset is committed", err, r.reader(p).Fields())
		}
	})
}

// holdIfFailing is as holdUntil, but shows nothing during the first attempt. Every rebalance makes one.
func (r reporter) holdIfFailing(owned context.Context, p kafkaconn.Partition, offset int64, attempt func() error) bool {
	return attempt() == nil || r.holdUntil(owned, p, offset, attempt)
}
