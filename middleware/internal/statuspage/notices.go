package statuspage

import (
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
)

// notices is what the page says of one gate, above the table.
type notices struct {
	Gate        string
	Time        time.Time
	Retentions  []retentionNotice // One for each topic that has a long hold.
	Lost        []watermark.Lost
	Waivers     []watermark.Waiver
	WaiverTopic *watermark.WaiverTopicStatus
}

// retentionNotice is about the partition of a topic that has the least time left.
type retentionNotice struct {
	watermark.Retention

	Topic     string
	Partition int32
}

func noticesOf(status watermark.Status) notices {
	n := notices{Gate: status.Name, Time: status.Time, Waivers: status.Waivers, WaiverTopic: status.WaiverTopic}
	n.Lost = status.Lost
	if status.Recheck != nil {
		n.Lost = slices.Concat(n.Lost, status.Recheck.Lost)
	}
	n.Lost = slices.DeleteFunc(slices.Clone(n.Lost), func(l watermark.Lost) bool { return l.Offsets == 0 })
	for _, p := range status.Partitions {
		if p.Retention == nil {
			continue
		}
		notice := retentionNotice{*p.Retention, p.Topic, p.Partition}
		if i := slices.IndexFunc(n.Retentions, func(r retentionNotice) bool { return r.Topic == p.Topic }); i < 0 {
			n.Retentions = append(n.Retentions, notice)
		} else if notice.Left < n.Retentions[i].Left {
			n.Retentions[i] = notice
		}
	}
	return n
}

// needALook leaves out a waiver, which has its section, and a voiding, which is over.
func (n notices) needALook() bool {
	return n.WaiverTopic != nil && n.WaiverTopic.Problem != "" || slices.ContainsFunc(n.Retentions, retentionNotice.Soon)
}

// Soon reports whether less than a quarter of the retention is left, which is when the log warns.
func (r retentionNotice) Soon() bool { return r.Period > 0 && r.Left < r.Period/4 }
