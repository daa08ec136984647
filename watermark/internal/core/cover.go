package core

import (
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

// Cover is a watch's dependencies on one topic, and the messages that they hold.
// It lasts for as long as something has it covered or is held.
type Cover struct {
	Topic   string
	Watched []*Watched // In the order of the config. Never empty.

	users     usage
	holds     map[int32][]*Hold // By partition.
	retention *retention
}

// Holds returns the messages that are held now.
func (c *Cover) Holds() iter.Seq[*Hold] { return c.holdsIn(maps.Keys(c.holds)) }

// holdsOn returns the messages that are held on some partitions, and on others too if that is quicker.
func (c *Cover) holdsOn(partitions []int32) iter.Seq[*Hold] {
	if len(c.holds) < len(partitions)/8 {
		return c.Holds()
	}
	return c.holdsIn(slices.Values(partitions))
}

func (c *Cover) holdsIn(partitions iter.Seq[int32]) iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) {
		for p := range partitions {
			for _, h := range c.holds[p] {
				if !yield(h) {
					return
				}
			}
		}
	}
}

// Holding reports whether there are any.
func (c *Cover) Holding() bool { return len(c.holds) > 0 }

// Partitions returns how many partitions the topic is known to have.
func (c *Cover) Partitions() int { return len(c.Watched[0].dependency.held.ends) }

// Closed reports whether the cover has ended, or its watch or tracker is closed.
func (c *Cover) Closed() bool { return c.Watched[0].closed }

// Standings returns how each dependency stands on a partition, given its holds, the longest held first.
func (c *Cover) Standings(p int32, holds []*Hold, now time.Time) []Standing {
	standings := make([]Standing, len(c.Watched))
	for i, w := range c.Watched {
		standings[i] = w.current(p, holds, now)
	}
	return standings
}

// HeldIn is a message, and the state in which one dependency holds it.
type HeldIn struct {
	*Hold

	State State
}

// Worst returns, for each of Watched, the longest held of the messages that it holds
// in its worst state, or a nil Hold. Only those count that arrived before the given time.
func (c *Cover) Worst(before time.Time) []HeldIn {
	worst := make([]HeldIn, len(c.Watched))
	for h := range c.Holds() {
		if !h.Since.Before(before) {
			continue
		}
		for i, state := range h.heldIn {
			switch w := worst[i]; {
			case state == "":
			case w.Hold == nil, w.State.Ordinary() && !state.Ordinary(), w.State.Ordinary() == state.Ordinary() && h.Since.Before(w.Since):
				worst[i] = HeldIn{h, state}
			}
		}
	}
	return worst
}

// Passes reports whether every dependency is past a message.
func (c *Cover) Passes(q Query, now time.Time) bool {
	for _, w := range c.Watched {
		if w.closed || w.dependency.judge(q, now).State != Clear {
			return false
		}
	}
	return true
}

// watermark returns the least of the dependencies' watermarks, waived or not.
func (c *Cover) watermark(p int32, now time.Time) int64 {
	watermark := int64(math.MaxInt64)
	for _, w := range c.Watched {
		watermark = min(watermark, w.watermark(p, now))
	}
	return watermark
}

// Expiry says when retention may delete the oldest of some held messages, once that is known.
func (c *Cover) Expiry(holds iter.Seq[*Hold]) (Expiry, bool) { return c.retention.expiry(holds) }

// Backlog splits a partition's records, from an offset on, into those that may pass now and those that would be held.
func (c *Cover) Backlog(p int32, from int64, now time.Time) (releasable, held int64) {
	end, watermark := None, int64(math.MaxInt64)
	for _, w := range c.Watched {
		end = max(end, w.dependency.end(p))
		if !w.Waived(now) {
			watermark = min(watermark, w.watermark(p, now))
		}
	}
	if watermark == math.MaxInt64 {
		watermark = end
	}
	return max(watermark-from, 0), max(end-max(watermark, from), 0)
}

func (c *Cover) hold(h *Hold) {
	c.holds[h.Partition] = append(c.holds[h.Partition], h)
	c.retention.hold(h)
}

func (c *Cover) drop(h *Hold) {
	if c.holds[h.Partition] = slices.DeleteFunc(c.holds[h.Partition], func(other *Hold) bool { return other == h }); len(c.holds[h.Partition]) == 0 {
		delete(c.holds, h.Partition)
	}
	c.retention.drop(h)
}

func (c *Cover) inUse() bool { return c.users.used() || c.Holding() }

// refresh follows news of one dependency, and appends the holds to wake.
func (c *Cover) refresh(wake []*Hold, d *dependency, holds iter.Seq[*Hold], now time.Time) []*Hold {
	for i, w := range c.Watched {
		if w.dependency != d {
			continue
		}
		w.refresh(now)
		for h := range holds {
			if h.refresh(i, now) {
				wake = append(wake, h)
			}
		}
	}
	return wake
}

// rejudge follows a change of the rules, and appends the holds to wake.
func (c *Cover) rejudge(wake []*Hold, now time.Time) []*Hold {
	for h := range c.Holds() {
		if h.rejudge(now) {
			wake = append(wake, h)
		}
	}
	return wake
}
