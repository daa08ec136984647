package watermark

import (
	"errors"
	"time"

	"github.com/headgate/headgate/watermark/internal/core"
)

// A job is called with the lock held, to ask the board what to request. What it
// returns is called without the lock, to send the request and hand back the answer.
type job func(now time.Time) func()

// start gives a job a goroutine that runs it whenever it is due, unless it has one. The caller holds the lock.
func (t *Tracker) start(bell core.Bell, due func(time.Time) time.Time, begin job) {
	if t.running[bell] || t.ctx.Err() != nil {
		return
	}
	t.running[bell] = true
	t.jobs.Go(func() {
		timer := time.NewTimer(0)
		defer timer.Stop()
		for t.ctx.Err() == nil {
			var request func()
			t.locked(func(now time.Time) {
				if pause := due(now).Sub(now); pause > 0 {
					timer.Reset(pause)
				} else {
					request = begin(now)
				}
			})
			if request != nil {
				request()
				continue
			}
			select {
			case <-timer.C:
			case <-bell:
			case <-t.ctx.Done():
			}
		}
	})
}

func (t *Tracker) locked(f func(now time.Time)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changes.Add(1)
	f(time.Now())
}

// track starts the jobs that a route needs. The caller holds the lock.
func (t *Tracker) track(route *core.Route) {
	for _, group := range route.Groups() {
		t.start(group.Bell, group.Due, t.read(group))
	}
	if route.IsChain() {
		t.start(route.Bell, route.Due, t.step(route))
	}
}

func (t *Tracker) read(group *core.Group) job {
	return func(now time.Time) func() {
		reading := group.Begin(now)
		return func() {
			partitions := map[string][]int32{}
			for topic, offsets := range reading.Offsets {
				for p := range offsets {
					partitions[topic] = append(partitions[topic], int32(p))
				}
			}
			reading.Offsets, reading.Coordinator, reading.Err = t.client.Commits(t.ctx, group.Name, partitions)
			t.locked(func(now time.Time) { group.Finish(reading, now) })
		}
	}
}

func (t *Tracker) survey(now time.Time) func() {
	topics := t.board.Survey.Begin(now)
	return func() { t.describe(topics, now) }
}

// describe brings the board up to date on the brokers and the given topics.
func (t *Tracker) describe(topics []string, askedAt time.Time) map[string]core.TopicInfo {
	answered, gone, err := t.client.Describe(t.ctx, topics)
	if err == nil {
		err = errors.New("the topic is missing from Kafka's answer")
	}
	infos := map[string]core.TopicInfo{}
	t.locked(func(now time.Time) {
		for _, topic := range topics {
			info, ok := answered[topic]
			if !ok {
				info.Err = err
			}
			infos[topic] = info
			t.board.Described(topic, info, askedAt, now)
		}
		for broker, listedAt := range gone {
			t.board.BrokerGone(broker, listedAt, now)
		}
	})
	return infos
}

// audit doesn't wait for the answers, so that one slow leader delays no other.
func (t *Tracker) audit(now time.Time) func() {
	all := t.board.Audit.Begin(now)
	return func() {
		partitions, byPlace := map[string][]int32{}, map[core.Place][]core.Claim{}
		for _, claim := range all {
			if byPlace[claim.Place] == nil {
				partitions[claim.Topic] = append(partitions[claim.Topic], claim.Partition)
			}
			byPlace[claim.Place] = append(byPlace[claim.Place], claim)
		}
		for leader, share := range t.client.ByLeader(partitions) {
			t.jobs.Go(func() {
				var claims []core.Claim
				ends := map[core.Place]core.Offset{}
				for topic, offsets := range t.client.Ends(t.ctx, leader, share) {
					for i, end := range offsets {
						at := core.Place{Topic: topic, Partition: share[topic][i]}
						claims, ends[at] = append(claims, byPlace[at]...), end
					}
				}
				t.locked(func(now time.Time) { t.board.Audit.Finish(claims, leader, ends, now) })
			})
		}
	}
}

func (t *Tracker) step(route *core.Route) job {
	return func(now time.Time) func() {
		step := route.Begin(now)
		if len(step.Probes) > 0 {
			return func() {
				t.client.Probe(t.ctx, step.Topic, step.Probes)
				t.locked(func(now time.Time) { route.Tails(step, now) })
			}
		}
		return func() {
			var ends []int64
			// A fenced leader would give an old end, and the target would be too
			// low. Of two brokers in a row, one knows that it has been fenced.
			if t.client.Brokers() > 1 {
				t.describe(nil, now)
			}
			info := t.describe([]string{step.Topic}, now)[step.Topic]
			if info.Err == nil {
				ends, info.Err = t.client.TopicEnds(t.ctx, step.Topic, info.Partitions)
			}
			t.locked(func(now time.Time) { route.Ends(step, ends, info.Err, now) })
		}
	}
}
