package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARefundWaitsForTheWorkOrIsMarked(t *testing.T) {
	type counts = [violationCount]int
	archived, posted, booked := did(archive, 0), did(ledger, 0), did(books, 0)
	plain := given(refunder, 0)
	for name, test := range map[string]struct {
		journal []entry
		want    counts
	}{
		"all is done":                {[]entry{archived, posted, booked, plain}, counts{}},
		"never read, and marked":     {[]entry{given(refunder, refundMark(archive)|refundMark(ledger))}, counts{}},
		"Kafka lost the posting":     {[]entry{archived, posted, plain}, counts{}},
		"the archive never read it":  {[]entry{posted, booked, plain}, counts{unmarked: 1}},
		"the ledger never read it":   {[]entry{archived, plain}, counts{unmarked: 1}},
		"the mark names the other":   {[]entry{posted, booked, given(refunder, refundMark(ledger))}, counts{unmarked: 1}},
		"a restart forgot the mark":  {[]entry{posted, booked, given(refunder, refundMark(archive)), plain}, counts{unmarked: 1}},
		"the posting was on its way": {[]entry{archived, posted, plain, booked, booked}, counts{unwaived: 1}},
	} {
		assert.Equal(t, test.want, check(t, test.journal...).tallies[refunder].violations, name)
	}
}

func TestOnlyADeletedRefundMayGoUnhandled(t *testing.T) {
	at := func(id uint32, partition uint8, offset int64) entry {
		return entry{event: produced, group: refunder, payment: id, partition: partition, offset: offset}
	}
	c := check(t, at(0, 0, 4), at(1, 0, 5), at(2, 1, 4), entry{event: deleted, group: refunder, offset: 5})
	assert.Equal(t, 2, c.refunds.missing(refunder))
}

// goodRefunds is a journal in which the refunds were put to every test, and passed.
func goodRefunds() []entry {
	second := func(e entry) entry {
		e.payment = 1
		return e
	}
	return []entry{
		given(refunder, refundMark(archive)|refundMark(ledger)), given(markless, 0),
		second(did(archive, 0)), second(did(ledger, 0)), second(did(books, 0)), second(given(refunder, 0)),
	}
}
