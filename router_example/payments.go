package main

import (
	"fmt"
	"math/rand/v2"
)

// reportingLimit is the amount from which a bank must report a payment.
const reportingLimit = 10_000

type payment struct {
	ID     int    `json:"id"` // its index in the stream, or negative if it came by HTTP
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int    `json:"amount"`
}

func (p payment) inStream() bool { return p.ID >= 0 }

// A crime is a pattern of payments, each of which looks innocent alone.
type crime string

const (
	ring        crime = "ring"        // money goes round some accounts and back to the first
	structuring crime = "structuring" // one payer stays just under the reporting limit, again and again
	mule        crime = "mule"        // many victims pay into one private account
)

// patternSize is how many payments make a crime.
const patternSize = 4

// A plantedCase is a crime hidden in the stream. Only the score knows of it.
type plantedCase struct {
	crime    crime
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
	crimes := []crime{ring, structuring, mule}
	for i := range n / span {
		c := plantedCase{crime: crimes[i%len(crimes)]}
		account := func(k int) string { return fmt.Sprintf("account-%d", i*(patternSize+1)+k) }
		for k := range patternSize {
			const step = span / patternSize
			p := &s.payments[i*span+k*step+random.IntN(step)]
			switch c.crime {
			case ring:
				p.From, p.To, p.Amount = account(k), account((k+1)%patternSize), 7000-50*k
			case structuring:
				p.From, p.Amount = account(0), reportingLimit-1-random.IntN(900)
			case mule:
				p.To, p.From = account(patternSize), account(k)
			}
			c.payments = append(c.payments, p.ID)
		}
		s.cases = append(s.cases, c)
	}
	return s
}

// shopPrefix begins the name of an account that is expected to have many payers.
const shopPrefix = "shop-"

func (p payment) justUnderLimit() bool {
	return p.Amount >= reportingLimit*9/10 && p.Amount < reportingLimit
}
