package harness

import (
	"fmt"
	"math/rand/v2"
)

// reportingLimit is the amount from which a bank must report a payment.
const reportingLimit = 10_000

type payment struct {
	ID     int    `json:"id"` // It is the index in the stream, or negative for a payment that came by HTTP.
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int    `json:"amount"`
}

func inStream(id int) bool { return id >= 0 }

// A crime is a pattern of payments, each of which looks innocent alone. The detectors' alerts use these names.
const (
	ring        = "ring"        // Money goes round some accounts and back to the first.
	structuring = "structuring" // One payer stays just under the reporting limit, again and again.
	mule        = "mule"        // Many victims pay into one private account.
)

// patternSize is how many payments make a crime.
const patternSize = 4

// A plantedCase is a crime hidden in the stream. Only the score knows of it.
type plantedCase struct {
	crime    string
	payments []int
}

type stream struct {
	payments []payment
	cases    []plantedCase
}

// newStream makes n everyday payments, and plants a crime in every few dozen.
// The same seed gives the same stream.
func newStream(seed uint64, n int) stream {
	random := rand.New(rand.NewPCG(seed, 0))
	s := stream{payments: make([]payment, n)}
	for id := range s.payments {
		s.payments[id] = payment{
			ID:     id,
			From:   fmt.Sprintf("customer-%d", random.IntN(500)),
			To:     fmt.Sprintf("%s%d", shopPrefix, random.IntN(40)),
			Amount: 5 + random.IntN(800),
		}
	}

	const span = 40
	crimes := []string{ring, structuring, mule}
	for i := range n / span {
		c := plantedCase{crime: crimes[i%len(crimes)]}
		account := func(k int) string { return fmt.Sprintf("account-%d", i*(patternSize+1)+k) }
		for k := range patternSize {
			const step = span / patternSize
			p := &s.payments[i*span+k*step+random.IntN(step)]
			switch c.crime {
			case ring:
				p.From = account(k)
				p.To = account((k + 1) % patternSize)
				p.Amount = 7000 - 50*k
			case structuring:
				p.From = account(0)
				p.Amount = reportingLimit - 1 - random.IntN(900)
			case mule:
				p.From = account(k)
				p.To = account(patternSize)
			}
			c.payments = append(c.payments, p.ID)
		}
		s.cases = append(s.cases, c)
	}
	return s
}

// shopPrefix begins the name of an account that is expected to have many payers.
const shopPrefix = "shop-"
