package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	. "github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// LongestWaiver is how long after its record's timestamp a waiver may end.
	LongestWaiver = 24 * time.Hour
	// ClockSkew is how far in the future that timestamp may lie.
	ClockSkew = 2 * time.Minute
	// readWaiversEvery leaves time for two requests within the second in which a fleet follows.
	readWaiversEvery = 400 * time.Millisecond
)

// CheckLimits fails if the record's timestamp or its end lies too far ahead.
func CheckLimits(w Waiver, now time.Time) error {
	switch {
	case w.Since.Sub(now) > ClockSkew:
		return fmt.Errorf("its timestamp, %s, lies in the future", w.Since.UTC().Format(time.RFC3339))
	case !w.Until.IsZero() && w.Until.Sub(w.Since) > LongestWaiver:
		return fmt.Errorf("it ends more than %s after its timestamp", LongestWaiver)
	}
	return nil
}

// OnePartition fails for a waiver topic with any other number.
func OnePartition(partitions int) error {
	if partitions == 1 {
		return nil
	}
	return fmt.Errorf("it has %d partitions, which leaves its records in no order: delete it, and create it with one", partitions)
}

// Waivers is what stands after some records. Its zero value is what stands after none.
type Waivers struct{ last map[[2]string]Waiver }

// Apply takes the next record. One that isn't understood or breaks a limit ends every waiver, and the error says why.
func (w *Waivers) Apply(r WaiverRecord, now time.Time) error {
	err, key := cmp.Or(r.Err, CheckLimits(r.Waiver, now)), [2]string{r.Gate, r.Group}
	switch {
	case err != nil:
		w.last = nil
	case !r.Until.After(now):
		delete(w.last, key)
	case w.last == nil:
		w.last = map[[2]string]Waiver{key: r.Waiver}
	default:
		w.last[key] = r.Waiver
	}
	return err
}

// InForce returns the waivers that have not ended, by gate and group.
func (w *Waivers) InForce(now time.Time) (waivers []Waiver) {
	for _, waiver := range w.last {
		if now.Before(waiver.Until) {
			waivers = append(waivers, waiver)
		}
	}
	slices.SortFunc(waivers, func(a, b Waiver) int { return cmp.Or(cmp.Compare(a.Gate, b.Gate), cmp.Compare(a.Group, b.Group)) })
	return waivers
}

// Voiding is something that ended every waiver before it.
type Voiding struct {
	At    time.Time
	Cause error
}

// WaiverTopic is the job that follows the waiver topic, and what it has found there.
type WaiverTopic struct {
	topic   topic
	maxAge  time.Duration
	waivers Waivers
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
	inForce  []Waiver // After the latest answer.
	begun    []Waiver
}

// ErrWaiversUnread means that the waiver topic is still being read, and that nothing is wrong with it.
var ErrWaiversUnread = errors.New("it has yet to be read to its end")

// Name returns the topic's.
func (w *WaiverTopic) Name() string { return w.topic.name }

// Problem says why no waiver is in force, or is nil if they are.
func (w *WaiverTopic) Problem(now time.Time) error {
	if w.problem == nil && now.Sub(w.confirmedAt) > w.maxAge {
		return fmt.Errorf("it has not been read within MaxAge (%s)", w.maxAge)
	}
	return w.problem
}

// Voided returns the latest voiding, if it is recent enough to have ended a waiver that would still be in force.
func (w *WaiverTopic) Voided(now time.Time) (Voiding, bool) {
	return w.voided, now.Sub(w.voided.At) < LongestWaiver
}

// TakeBegun returns the waivers that have come into force since it was last called, however briefly.
func (w *WaiverTopic) TakeBegun() (begun []Waiver) {
	begun, w.begun = w.begun, nil
	return begun
}

// waives reports whether a waiver is in force for a gate and group. The topic may be nil.
func (w *WaiverTopic) waives(gate, group string, now time.Time) bool {
	if w == nil || now.Sub(w.confirmedAt) > w.maxAge {
		return false
	}
	return now.Before(w.waivers.last[[2]string{gate, group}].Until)
}

func (w *WaiverTopic) all(now time.Time) []Waiver {
	if w == nil || w.Problem(now) != nil {
		return nil
	}
	return w.waivers.InForce(now)
}

func (w *WaiverTopic) dueAt(time.Time) time.Time {
	if w.inFlight {
		return Never
	}
	return w.dueSince
}

func (w *WaiverTopic) begin(now time.Time) Request {
	w.inFlight, w.dueSince = true, now.Add(min(readWaiversEvery, w.maxAge/3))
	return &ReadWaivers{Describe: describe(now, w.topic.name), From: w.next}
}

func (w *WaiverTopic) discard() { w.inFlight = false }

// record takes an answer, and reports whether other waivers may be in force than before.
func (w *WaiverTopic) record(r WaiversRead, now time.Time) bool {
	lapsed, before := w.Problem(now) != nil, w.inForce
	w.inFlight, w.confirmedAt = false, time.Time{}
	if w.problem = w.apply(r, now); w.problem == nil {
		w.confirmedAt, w.readOnce = r.At, true
	}
	w.inForce = w.all(now)
	for _, waiver := range w.inForce {
		if !slices.Contains(before, waiver) {
			w.begun = append(w.begun, waiver)
		}
	}
	return !slices.Equal(before, w.inForce) || lapsed && len(w.inForce) > 0
}

func (w *WaiverTopic) apply(r WaiversRead, now time.Time) error {
	if w.topic.isOldNews(r.Info, now) {
		return ErrWaiversUnread // Its records may be the old topic's too.
	}
	if w.topic.describe(r.Info, r.At, now) == replaced {
		w.restart(errors.New("the topic was deleted and created again"), now)
		return ErrWaiversUnread
	}
	if err := cmp.Or(r.Info.Err, OnePartition(len(w.topic.ends)), r.Err); err != nil {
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
	return ErrWaiversUnread
}

func (w *WaiverTopic) take(r WaiverRecord, now time.Time) {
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
			at = earliest(now, slices.MaxFunc([]time.Time{r.Since, w.newest}, time.Time.Compare))
		}
		w.voided = Voiding{at, fmt.Errorf("the record at offset %d is refused: %w", r.Offset, err)}
	}
}

func (w *WaiverTopic) restart(cause error, now time.Time) {
	w.waivers, w.next, w.dueSince, w.voided = Waivers{}, 0, now, Voiding{now, cause}
}
