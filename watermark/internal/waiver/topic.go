package waiver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// readEvery leaves time for two requests within the second in which a fleet follows.
const readEvery = 400 * time.Millisecond

// Voiding is something that ended every waiver before it.
type Voiding struct {
	At    time.Time
	Cause error
}

// Follower is the job that follows the waiver topic, and what it has found there.
type Follower struct {
	topic   ledger.Topic
	maxAge  time.Duration
	waivers Set
	next    int64
	// newest is the latest timestamp of an accepted record. voidUpTo is what it was when the log was last cut back:
	// the lost records may have enforced, so no waiver that is read again counts.
	newest, voidUpTo time.Time
	// confirmedAt is when the latest reading was begun, if it reached the end. Otherwise it is zero, and no waiver is in force.
	confirmedAt time.Time
	readOnce    bool // To its end.
	problem     error
	voided      Voiding

	dueSince time.Time
	inFlight bool
	inForce  []reading.WaiverTerms // After the latest answer.
	begun    []reading.WaiverTerms
}

// ErrUnread means that the waiver topic is still being read, and that nothing is wrong with it.
var ErrUnread = errors.New("it has yet to be read to its end")

// NewFollower returns a topic that has yet to be read. A reading is believed for maxAge.
func NewFollower(name string, maxAge time.Duration) *Follower {
	return &Follower{topic: ledger.Topic{Name: name}, maxAge: maxAge, problem: ErrUnread}
}

// Name returns the topic's.
func (w *Follower) Name() string { return w.topic.Name }

// Problem says why no waiver is in force, or is nil if they are.
func (w *Follower) Problem(now time.Time) error {
	if w.problem == nil && now.Sub(w.confirmedAt) > w.maxAge {
		return fmt.Errorf("it has not been read within MaxAge (%s)", w.maxAge)
	}
	return w.problem
}

// Voided returns the latest voiding, if it is recent enough to have ended a waiver that would still be in force.
func (w *Follower) Voided(now time.Time) (Voiding, bool) {
	return w.voided, now.Sub(w.voided.At) < Longest
}

// TakeBegun returns the waivers that have come into force since it was last called, however briefly.
func (w *Follower) TakeBegun() (begun []reading.WaiverTerms) {
	begun, w.begun = w.begun, nil
	return begun
}

// Waives reports whether a waiver is in force for a gate and group. The topic may be nil.
func (w *Follower) Waives(gate, group string, now time.Time) bool {
	if w == nil || now.Sub(w.confirmedAt) > w.maxAge {
		return false
	}
	return now.Before(w.waivers.last[[2]string{gate, group}].Until)
}

// InForce returns the waivers that are, by gate and group. The topic may be nil.
func (w *Follower) InForce(now time.Time) []reading.WaiverTerms {
	if w == nil || w.Problem(now) != nil {
		return nil
	}
	return w.waivers.InForce(now)
}

// DueAt returns when to call Begin.
func (w *Follower) DueAt(time.Time) time.Time {
	if w.inFlight {
		return pace.Never
	}
	return w.dueSince
}

// Begin returns the next reading.
func (w *Follower) Begin(now time.Time) reading.Request {
	w.inFlight, w.dueSince = true, now.Add(min(readEvery, w.maxAge/3))
	return &reading.ReadWaivers{ReadMetadata: reading.ReadMetadata{Asked: reading.Asked{At: now}, Topics: []string{w.topic.Name}}, From: w.next}
}

// Discard follows an answer that can't be used.
func (w *Follower) Discard() { w.inFlight = false }

// Record takes an answer, and reports whether other waivers may be in force than before.
func (w *Follower) Record(r reading.WaiversRead, now time.Time) bool {
	lapsed, before := w.Problem(now) != nil, w.inForce
	w.inFlight, w.confirmedAt = false, time.Time{}
	if w.problem = w.apply(r, now); w.problem == nil {
		w.confirmedAt, w.readOnce = r.At, true
	}
	w.inForce = w.InForce(now)
	for _, waiver := range w.inForce {
		if !slices.Contains(before, waiver) {
			w.begun = append(w.begun, waiver)
		}
	}
	return !slices.Equal(before, w.inForce) || lapsed && len(w.inForce) > 0
}

func (w *Follower) apply(r reading.WaiversRead, now time.Time) error {
	if w.topic.IsOldNews(r.Info, now) {
		return ErrUnread // Its records may be the old topic's too.
	}
	if w.topic.RecordMetadata(r.Info, r.At, now) == ledger.Replaced {
		w.restart(errors.New("the topic was deleted and created again"), now)
		return ErrUnread
	}
	if err := cmp.Or(r.Info.Err, OnePartition(len(w.topic.Partitions())), r.Err); err != nil {
		return err
	}
	if r.Start < r.From {
		w.voidUpTo = w.newest
	}
	if r.Start != r.From && r.From > 0 {
		w.restart(fmt.Errorf("offset %d, which was to be read next, is no longer in the topic", r.From), now)
	}
	for _, record := range r.Records {
		w.take(record, now)
	}
	if w.next = r.Next; r.Next >= r.End {
		return nil
	}
	w.dueSince = now
	return ErrUnread
}

func (w *Follower) take(r reading.WaiverEntry, now time.Time) {
	if !r.Since.After(w.voidUpTo) {
		r.Until = time.Time{}
	}
	err := w.waivers.Apply(r, now)
	switch {
	case err == nil && r.Since.After(w.newest):
		w.newest = r.Since
	case err != nil:
		// Its timestamp may be wrong or missing. It came after the records before it, and just now if those had been read.
		at := now
		if !w.readOnce && r.Since.UnixMilli() > 0 {
			at = pace.Earliest(now, slices.MaxFunc([]time.Time{r.Since, w.newest}, time.Time.Compare))
		}
		w.voided = Voiding{at, fmt.Errorf("the record at offset %d is refused: %w", r.Offset, err)}
	}
}

func (w *Follower) restart(cause error, now time.Time) {
	w.waivers, w.next, w.dueSince, w.voided = Set{}, 0, now, Voiding{now, cause}
}

// Explain returns an error on the waiver topic as it is, unless the topic is missing. Then it says how to create it.
func Explain(topic string, err error) error {
	if fault, ok := errors.AsType[*reading.Fault](err); ok && fault.State == reading.TopicMissing {
		return fmt.Errorf("the topic does not exist: create it with kafka-topics.sh --bootstrap-server BROKERS --create --topic %s "+
			"--partitions 1 --config retention.ms=-1 --config message.timestamp.type=LogAppendTime", topic)
	}
	return err
}
