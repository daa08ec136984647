package start

import (
	"context"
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

func (r reporter) lost(p kafkaconn.Partition, first, end int64) {
	var counts []*Losses
	for _, gate := range r.gates {
		counts = append(counts, gate.Losses)
	}
	Loss{Reader: r.reader(p), First: first, End: end}.Report(r.logger, counts...)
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
