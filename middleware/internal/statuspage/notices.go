package statuspage

import (
	"cmp"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark"
)

// notices is what the page says of one gate, above the table.
type notices struct {
	Gate         string
	Time         time.Time
	Retentions   []retentionNotice
	Lost         []watermark.Lost
	Skipped      []unreadNotice
	Unproven     []unreadNotice
	KeepingUp    []string // These groups are waived, and can be enforced.
	Waivers      []watermark.Waiver
	WaiverTopic  *watermark.WaiverTopicStatus
	RecheckTopic *watermark.RecheckTopicStatus
}

// retentionNotice is about the partition of a topic that has the least time left.
type retentionNotice struct {
	watermark.Retention

	Partition int32 // For copies, it is the partition of their originals.
	Copies    bool
}

// unreadNotice is about messages that a dependency never read, or may not have.
type unreadNotice struct {
	watermark.Totals

	Copies bool
}

func noticesOf(status watermark.Status) notices {
	n := notices{Gate: status.Name, Time: status.Time, Waivers: status.Waivers, WaiverTopic: status.WaiverTopic, RecheckTopic: status.RecheckTopic}
	for _, g := range status.Groups {
		if g.KeepingUp {
			n.KeepingUp = append(n.KeepingUp, g.Group)
		}
	}
	n.addLosses(status, false)
	n.addRetention(status, false)
	if status.Recheck != nil {
		n.addLosses(*status.Recheck, true)
		n.addRetention(*status.Recheck, true)
	}
	return n
}

// addLosses adds the messages that the service or a dependency never got.
func (n *notices) addLosses(status watermark.Status, copies bool) {
	for _, l := range status.Lost {
		if l.Offsets > 0 {
			n.Lost = append(n.Lost, l)
		}
	}
	for _, t := range status.Totals {
		if t.EarlySkipped > 0 {
			n.Skipped = append(n.Skipped, unreadNotice{t, copies})
		}
		if t.EarlyUnproven > 0 {
			n.Unproven = append(n.Unproven, unreadNotice{t, copies})
		}
	}
}

// addRetention adds, for each topic, the partition that has the least time left.
func (n *notices) addRetention(status watermark.Status, copies bool) {
	for _, p := range status.Partitions {
		if p.Retention == nil {
			continue
		}
		notice := retentionNotice{*p.Retention, p.Partition, copies}
		notice.Topic = cmp.Or(notice.Topic, p.Topic)
		i := slices.IndexFunc(n.Retentions, func(r retentionNotice) bool { return r.Topic == notice.Topic })
		if i < 0 {
			n.Retentions = append(n.Retentions, notice)
		} else if notice.Left < n.Retentions[i].Left {
			n.Retentions[i] = notice
		}
	}
}

// needALook reports whether a notice tells of trouble that goes on. A waiver has its own section, and a voiding is over.
func (n notices) needALook() bool {
	cannotWaive := n.WaiverTopic != nil && n.WaiverTopic.Problem != ""
	cannotRecheck := n.RecheckTopic != nil && (n.RecheckTopic.Problem != "" || n.RecheckTopic.Unread > 0)
	return cannotWaive || cannotRecheck || slices.ContainsFunc(n.Retentions, retentionNotice.Soon)
}

// Soon reports whether less than a quarter of the retention is left, which is when the log warns.
func (r retentionNotice) Soon() bool { return r.Period > 0 && r.Left < r.Period/4 }
