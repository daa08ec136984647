package commit

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// A retry waits as long as commits have been failing, within these bounds.
	shortestPause, longestPause = 10 * time.Millisecond, time.Second
	// Failures are logged once they have lasted quietFor: a closed idle connection or a moved coordinator is no news.
	quietFor = 500 * time.Millisecond
	// A cooperative rebalance refuses commits for a while as a matter of course, and soon takes them again.
	rebalancePause, rebalanceQuietFor = 100 * time.Millisecond, 5 * time.Second

	logEvery = 10 * time.Second
)

// failures paces the retries of one subscription's commits, and its log.
type failures struct {
	logger watermill.LoggerAdapter

	mu                    sync.Mutex
	since                 time.Time // Zero while commits succeed.
	latest                error
	loggedAt, abandonedAt time.Time
}

// failed returns the pause before the next attempt.
func (f *failures) failed(err error) time.Duration {
	longest, quiet := longestPause, quietFor
	switch code, _ := errors.AsType[sarama.KError](err); code {
	case sarama.ErrRebalanceInProgress, sarama.ErrIllegalGeneration, sarama.ErrUnknownMemberId:
		longest, quiet = rebalancePause, rebalanceQuietFor
	}
	f.mu.Lock()
	if f.latest = err; f.since.IsZero() {
		f.since = time.Now()
	}
	lasted := time.Since(f.since)
	log := lasted >= quiet && due(&f.loggedAt)
	f.mu.Unlock()
	if log {
		if errors.Is(err, sarama.ErrUnknownMemberId) || errors.Is(err, sarama.ErrGroupIDNotFound) {
			err = fmt.Errorf("%w; if this lasts, check that ConsumerGroup and Brokers were not changed after promptcommit.Wrap", err)
		}
		f.logger.Error("Cannot commit; retrying", err, watermill.LogFields{"failing_for": lasted.Round(time.Millisecond)})
	}
	if lasted > quiet {
		longest = longestPause
	}
	return min(max(lasted, shortestPause), longest)
}

func (f *failures) succeeded() {
	f.mu.Lock()
	since, logged := f.since, !f.since.IsZero() && f.loggedAt.After(f.since)
	f.since, f.latest = time.Time{}, nil
	f.mu.Unlock()
	if logged {
		f.logger.Info("Committing again", watermill.LogFields{"failed_for": time.Since(since).Round(time.Millisecond)})
	}
}

func (f *failures) fenced(err error) {
	f.mu.Lock()
	f.latest = err
	f.mu.Unlock()
	f.logger.Error("Stopped committing: another member has this instance ID", err, nil)
}

// abandoned logs a claim that ended with a mark uncommitted. Claims end together, and the first speaks for all.
func (f *failures) abandoned(p kafkaconn.Partition, cause error) {
	f.mu.Lock()
	cause, log := cmp.Or(cause, f.latest, kafkaconn.ErrUnanswered), due(&f.abandonedAt)
	f.mu.Unlock()
	if log {
		f.logger.Error("Gave up the last commit; messages that were handled will come again", cause,
			watermill.LogFields{"topic": p.Topic, "partition": p.Index})
	}
}

func due(loggedAt *time.Time) bool {
	if time.Since(*loggedAt) < logEvery {
		return false
	}
	*loggedAt = time.Now()
	return true
}
