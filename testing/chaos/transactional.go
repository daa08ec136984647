package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// abortOneIn transactions are aborted on purpose, once their edges are written.
	abortOneIn = 8
	// transactionTimeout is how long a dead member's transaction can stay open.
	transactionTimeout = 4 * time.Second
)

// runTransactional is runPlain with each batch's edges and offsets in one transaction.
// An outage can time a transaction out or leave its outcome unknown. The client
// can't go on after that, and a new one takes its place.
func runTransactional(ctx context.Context, s spec, j *journal) error {
	for ctx.Err() == nil {
		session, err := kgo.NewGroupTransactSession(consumerOptions(s,
			kgo.TransactionalID(s.Group.String()), kgo.TransactionTimeout(transactionTimeout))...)
		if err != nil {
			return err
		}
		log.Println("the session ended:", transact(ctx, session, s, j))
		session.Close()
	}
	return nil
}

// transact runs one transaction after another until it fails or ctx ends. The
// journal never hears of work that is aborted on purpose, so a release that rests
// on it counts as early.
func transact(ctx context.Context, session *kgo.GroupTransactSession, s spec, j *journal) error {
	// This aborts whatever the last client left open.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return fmt.Errorf("getting a producer ID: %w", err)
	}
	for n := 0; ctx.Err() == nil; {
		records := poll(ctx, session.Client(), s)
		if len(records) == 0 {
			continue
		}
		if err := session.Begin(); err != nil {
			return fmt.Errorf("beginning a transaction: %w", err)
		}
		done, err := work(ctx, session.Client(), s, records)
		if err != nil {
			return err
		}
		end := kgo.TryAbort
		n++
		if n%abortOneIn != 2 {
			end = kgo.TryCommit
			j.record(done...)
		}
		didCommit, err := session.End(ctx, end)
		if err != nil {
			return fmt.Errorf("ending a transaction: %w", err)
		}
		outcome := aborted
		if didCommit {
			outcome = committed
		}
		j.record(entry{event: outcome, group: s.Group})
	}
	return ctx.Err()
}
