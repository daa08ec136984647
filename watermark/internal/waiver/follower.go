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

// readEvery leaves time for two requests within the second in which a fleet follows a waiver.
const readEvery = 400 * time.Millisecond

// ErrUnread means that the waiver topic is still being read, and that nothing is wrong with it.
var ErrUnread = errors.New("it has yet to be read to its end")

// Voiding is something that ended every waiver before it.
type Voiding struct {
	At    time.Time
	Cause error
}

// Follower is the job that reads the waiver topic, and has what it found there. A waiver is in force only
// while the topic is known to have been read to its end, since a record that is still unread may end it.
type Follower struct {
	topic  ledger.Topic
	maxAge time.Duration

	// waivers is what stands after the records below the offset next.
	waivers Set
	next    int64
	// newest is the latest timestamp of an accepted record.
	newest time.Time
	// voidUpTo is what newest was when the log was last cut back. The lost
	// records may have enforced, so no waiver that is read again counts.
	voidUpTo time.Time

	// confirmedAt is when the latest reading was begun, if it reached the end. Otherwise it is zero, and problem says why.
	confirmedAt time.Time
	problem     error
	// readOnce is true once any reading has reached the end.
	readOnce bool
	voided   Voiding

	dueAt    time.Time
	inFlight bool
	// inForce has the waivers that were in force after the latest answer.
	inForce []reading.WaiverTerms
	// begun has those that have come into force since the last call of TakeBegun.
	begun []reading.WaiverTerms
}

// NewFollower returns a follower that has yet to read its topic. A reading is believed for maxAge.
func NewFollower(topic string, maxAge time.Duration) *Follower {
	return &Follower{topic: ledger.Topic{Name: topic}, maxAge: maxAge, problem: ErrUnread}
}

// Name returns the name of the waiver topic.
func (f *Follower) Name() string { return f.topic.Name }

// Problem says why no waiver is in force. It returns nil if the topic's waivers count.
func (f *Follower) Problem(now time.Time) error {
	if f.problem == nil && !f.confirmed(now) {
		return fmt.Errorf("it has not been read within MaxAge (%s)", f.maxAge)
	}
	return f.problem
}

// confirmed reports whether the latest reading reached the end, and is new enough to be believed.
func (f *Follower) confirmed(now time.Time) bool { return now.Sub(f.confirmedAt) <= f.maxAge }

// Voided returns the latest voiding, and reports whether it is recent enough to have ended a waiver that would still stand.
func (f *Follower) Voided(now time.Time) (Voiding, bool) {
	return f.voided, now.Sub(f.voided.At) < Longest
}

// TakeBegun returns the waivers that have come into force since it was last called, however briefly.
func (f *Follower) TakeBegun() []reading.WaiverTerms {
	begun := f.begun
	f.begun = nil
	return begun
}

// Waives reports whether a waiver is in force for a gate and a group. The follower may be nil.
func (f *Follower) Waives(gate, group string, now time.Time) bool {
	return f != nil && f.confirmed(now) && f.waivers.waives(gate, group, now)
}

// InForce returns the waivers that are in force, sorted by gate and group. The follower may be nil.
func (f *Follower) InForce(now time.Time) []reading.WaiverTerms {
	if f == nil || f.Problem(now) != nil {
		return nil
	}
	return f.waivers.InForce(now)
}

// DueAt returns when to call Begin.
func (f *Follower) DueAt(time.Time) time.Time {
	if f.inFlight {
		return pace.Never
	}
	return f.dueAt
}

// Begin returns the request for the next reading.
func (f *Follower) Begin(now time.Time) reading.Request {
	f.inFlight = true
	f.dueAt = now.Add(min(readEvery, f.maxAge/3))
	metadata := reading.ReadMetadata{Asked: reading.Asked{At: now}, Topics: []string{f.topic.Name}}
	return &reading.ReadWaivers{ReadMetadata: metadata, From: f.next}
}

// Discard is called in place of Record, for an answer that can't be used.
func (f *Follower) Discard() { f.inFlight = false }

// Record takes an answer, and reports whether other waivers may be in force than before.
func (f *Follower) Record(answer reading.WaiversRead, now time.Time) (changed bool) {
	hadLapsed := f.Problem(now) != nil
	before := f.inForce

	f.inFlight = false
	f.confirmedAt = time.Time{}
	f.problem = f.apply(answer, now)
	if f.problem == nil {
		f.confirmedAt = answer.At
		f.readOnce = true
	}

	f.inForce = f.InForce(now)
	for _, terms := range f.inForce {
		if !slices.Contains(before, terms) {
			f.begun = append(f.begun, terms)
		}
	}
	backInForce := hadLapsed && len(f.inForce) > 0
	return backInForce || !slices.Equal(before, f.inForce)
}

// apply takes an answer's records. It returns nil only if they reach the topic's end.
func (f *Follower) apply(answer reading.WaiversRead, now time.Time) error {
	if f.topic.IsOldNews(answer.Info, now) {
		return ErrUnread // The records may be the old topic's too.
	}
	news := f.topic.RecordMetadata(answer.Info, answer.At, now)
	if news == ledger.Replaced {
		f.restart(errors.New("the topic was deleted and created again"), now)
		return ErrUnread
	}
	if err := cmp.Or(answer.Info.Err, OnePartition(len(f.topic.Partitions())), answer.Err); err != nil {
		return err
	}

	cutBack := answer.Start < answer.From
	if cutBack {
		f.voidUpTo = f.newest
	}
	lostPlace := answer.From > 0 && answer.Start != answer.From
	if lostPlace {
		f.restart(fmt.Errorf("offset %d, which was to be read next, is no longer in the topic", answer.From), now)
	}

	for _, entry := range answer.Records {
		f.take(entry, now)
	}
	f.next = answer.Next
	if answer.Next < answer.End {
		f.dueAt = now
		return ErrUnread
	}
	return nil
}

// take applies one record.
func (f *Follower) take(entry reading.WaiverEntry, now time.Time) {
	if !entry.Since.After(f.voidUpTo) {
		entry.Until = time.Time{} // With no end, the record enforces.
	}
	if err := f.waivers.Apply(entry, now); err != nil {
		cause := fmt.Errorf("the record at offset %d is refused: %w", entry.Offset, err)
		f.voided = Voiding{At: f.writtenAt(entry, now), Cause: cause}
		return
	}
	f.newest = pace.Latest(f.newest, entry.Since)
}

// writtenAt guesses when a refused record was written, since its timestamp may be wrong or missing.
// It came after the records before it, and just now if those had been read already.
func (f *Follower) writtenAt(entry reading.WaiverEntry, now time.Time) time.Time {
	hasTimestamp := entry.Since.UnixMilli() > 0
	if f.readOnce || !hasTimestamp {
		return now
	}
	return pace.Earliest(now, pace.Latest(entry.Since, f.newest))
}

// restart ends every waiver, and has the topic read again from its start.
func (f *Follower) restart(cause error, now time.Time) {
	f.waivers = Set{}
	f.next = 0
	f.dueAt = now
	f.voided = Voiding{At: now, Cause: cause}
}

// Explain returns an error on the waiver topic as it is, unless the topic is missing. Then it says how to create it.
func Explain(topic string, err error) error {
	if fault, ok := errors.AsType[*reading.Fault](err); ok && fault.State == reading.TopicMissing {
		return fmt.Errorf("the topic does not exist: create it with kafka-topics.sh --bootstrap-server BROKERS --create --topic %s "+
			"--partitions 1 --config retention.ms=-1 --config message.timestamp.type=LogAppendTime", topic)
	}
	return err
}
