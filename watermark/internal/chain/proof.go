package chain

import (
	"errors"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/ledger"
	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// A group never commits past what it is never given: a transaction marker, an
// aborted record, or a compacted gap with nothing after it. So where a group
// stands short of a target, its stage probes what lies in between.

// proof is a range of offsets, from from up to but not including to, that has nothing
// for the group. It is kept, since after retention it can't be made again.
type proof struct {
	from, to int64
	stop     reading.Stop
	fault    *reading.Fault
	seenAt   time.Time // The answer came at this time.
	// endsAtRecord means that a probe has found a record at to. It stays so when retention deletes the record.
	endsAtRecord bool
}

// includes reports whether a group that stands at an offset has nothing to read up to the proof's end.
func (p *proof) includes(offset int64) bool { return p.from <= offset && offset <= p.to }

// awaitsKafka reports whether what lies after the proof can't be fetched yet.
func (p *proof) awaitsKafka() bool {
	return p.stop == reading.AtOpen || p.stop == reading.AtUnreplicated
}

// awaitsGroup reports whether the proof can't grow until the group commits again, or a fault is mended.
func (p *proof) awaitsGroup() bool {
	return p.stop == reading.AtRecord || p.stop == reading.AtDeleted || p.fault != nil
}

// deepProbes bounds a request's probes of real backlogs, which fetch records only
// to find that they are there. A gap as small as a marker is always probed.
const deepProbes = 8

// hasProof reports whether a proof is worth keeping while the topic isn't followed,
// which takes an ID by which to know the topic again.
func (s *targetStage) hasProof() bool {
	return s.Topic.HasID() && slices.ContainsFunc(s.proofs, func(p proof) bool { return p.to > p.from })
}

// dropProofs is called when the topic's ends have fallen from those given. Only a topic
// with an ID is known to be the same one still, so that its other partitions keep their proofs.
func (s *targetStage) dropProofs(before []int64) {
	for p := range int32(len(s.proofs)) {
		if at(s.ends.offsets, p) < at(before, p) || !s.Topic.HasID() {
			s.proofs[p] = proof{}
		}
	}
}

// proof returns the partition's proof, if the group's commit lies within it.
func (s *targetStage) proof(p int32, now time.Time) (*proof, bool) {
	committed, ok := s.Believed(p, now)
	if !ok || int(p) >= len(s.proofs) {
		return nil, false
	}
	proof := &s.proofs[p]
	from := max(committed, 0)
	return proof, !proof.seenAt.IsZero() && proof.includes(from)
}

// position returns the first offset that the group may yet be given.
func (s *targetStage) position(p int32, now time.Time) int64 {
	if proof, ok := s.proof(p, now); ok {
		return proof.to
	}
	committed, _ := s.Believed(p, now)
	return max(committed, 0)
}

// goal returns the ends that the group must pass next.
func (s *targetStage) goal() []int64 {
	if pending := s.pending(); len(pending) > 0 {
		return pending[0].ends
	}
	return s.ends.offsets
}

// shortOf returns the partitions where the group is short of a goal, and
// whether one of them is known to stay so until the group commits again.
func (s *targetStage) shortOf(goal []int64, now time.Time) (short []int32, stuck bool) {
	for p := range int32(len(goal)) {
		_, believed := s.Believed(p, now)
		if !believed || s.position(p, now) >= goal[p] {
			continue
		}
		short = append(short, p)
		if proof, ok := s.proof(p, now); ok && proof.awaitsGroup() {
			stuck = true
		}
	}
	return short, stuck
}

// probeDue returns when to probe next. That is soon only while a probe may let the group off.
func (s *targetStage) probeDue(quick time.Duration, now time.Time) time.Time {
	short, stuck := s.shortOf(s.goal(), now)
	switch {
	case len(short) == 0:
		return pace.Never
	case stuck:
		return s.probedAt.Add(max(quick, time.Second))
	}
	for _, p := range short {
		if proof, ok := s.proof(p, now); !ok || !proof.awaitsKafka() {
			return s.probedAt.Add(quick)
		}
	}
	return s.probedAt.Add(5 * quick)
}

// beginProbes returns the probes of a request, with the partitions that were probed longest ago first.
func (s *targetStage) beginProbes(now time.Time) []reading.Probe {
	ends := s.ends.offsets
	s.probedAt = now
	for len(s.proofs) < len(ends) {
		s.proofs = append(s.proofs, proof{})
	}
	short, stuck := s.shortOf(s.goal(), now)
	if stuck {
		// The hold may outlast the tails that other partitions have grown since.
		short, _ = s.shortOf(ends, now)
	}
	slices.SortStableFunc(short, func(p, q int32) int { return s.proofs[p].seenAt.Compare(s.proofs[q].seenAt) })
	var probes []reading.Probe
	deep := 0
	for _, p := range short {
		from := s.position(p, now)
		if ends[p]-from > ledger.MarkerGap {
			deep++
			if deep > deepProbes {
				continue
			}
		}
		probes = append(probes, reading.Probe{Partition: p, From: from, LogEnd: ends[p]})
	}
	return probes
}

func (s *targetStage) recordProbes(results []reading.Probe, now time.Time) {
	for _, probe := range results {
		s.proofs[probe.Partition].extend(probe, now)
	}
}

// extend adds what a probe has found. A probe that began elsewhere than at the proof's end replaces it.
func (p *proof) extend(probe reading.Probe, now time.Time) {
	if p.to != probe.From {
		*p = proof{from: probe.From, to: probe.From}
	}
	wasDeleted := p.stop == reading.AtDeleted
	p.endsAtRecord = p.endsAtRecord && probe.To <= p.to
	p.to = max(p.to, probe.To) // A long tail may take several probes that each run out of time.
	p.fault = reading.FaultOf(probe.Err)
	if p.fault == nil {
		p.stop = probe.Stop
		p.endsAtRecord = p.endsAtRecord || probe.Stop == reading.AtRecord
	}
	if !wasDeleted || p.stop != reading.AtDeleted {
		p.seenAt = now
	}
}

var errDeletedUnread = errors.New("the log starts beyond the commit, " +
	"and what was deleted is not known to have been only markers or aborted records")

var errUnreplicated = errors.New("the leader has records that its followers have yet to copy, and no group can read them until then")

// explain says why the group has not passed a pending target.
func (s *targetStage) explain(goal *target, since, now time.Time) reading.Verdict {
	p := s.pending()[0].short // Probes serve the oldest target, and what holds that holds them all.
	v := s.Reached(p, goal.ends[p], time.Time{}, since, now)
	switch v.State {
	case reading.Clear:
		v.State = reading.Unread
	case reading.Behind, reading.Stalled, reading.NeverCommitted, reading.Rewound:
		if proof, ok := s.proof(p, now); ok {
			return proof.refine(v)
		}
	}
	return v
}

// refine adds what the probes have found to the verdict on a group that is short of its target.
func (p *proof) refine(v reading.Verdict) reading.Verdict {
	switch {
	// Kafka Streams deletes what it has committed, so only a commit that was
	// read after the log start shows that records went unread.
	case p.stop == reading.AtDeleted && v.ReadAt.After(p.seenAt):
		v.State = reading.DeletedUnread
		v.Err = errDeletedUnread
	case p.fault != nil && p.fault.State == reading.Behind:
		v.Err = p.fault.Err // The probe was only put off, so the group's own state stands.
	case v.State == reading.Rewound:
		// The rewind says more than anything that lies above the commit.
	case p.fault != nil:
		v.Fail(p.fault)
	case p.stop == reading.AtOpen:
		v.State = reading.OpenTransaction
	case p.stop == reading.AtUnreplicated:
		v.Err = errUnreplicated
	}
	return v
}
