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
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
	// Failures are logged once they have lasted quietFor: a closed idle connection or a moved coordinator is no news.
	quietFor = 500 * time.Millisecond
	// A cooperative rebalance refuses commits for a while as a matter of course, and soon takes them again.
	rebalancePause    = 100 * time.Millisecond
	rebalanceQuietFor = 5 * time.Second
	// logEvery is the least time between two log lines of one kind.
	logEvery = 10 * time.Second
)

// failures paces the retries of one subscription's commits, and its log.
type failures struct {
	logger watermill.LoggerAdapter

	mu          sync.Mutex
	since       time.Time // It is when commits began to fail, and zero while they succeed.
	latest      error
	loggedAt    time.Time // It is when a failure was last logged.
	abandonedAt time.Time // It is when a commit that was given up was last logged.
}

// failed notes a failure, logs it if it has lasted, and returns the pause before the next attempt.
func (f *failures) failed(err error) time.Duration {
	quiet := quietFor
	if isRebalance(err) {
		quiet = rebalanceQuietFor
	}

	f.mu.Lock()
	f.latest = err
	if f.since.IsZero() {
		f.since = time.Now()
	}
	lasted := time.Since(f.since)
	log := false
	if lasted >= quiet {
		log = takeTurnToLog(&f.loggedAt)
	}
	f.mu.Unlock()

	if log {
		f.logger.Error("Cannot commit; retrying", withHint(err), watermill.LogFields{"failing_for": lasted.Round(time.Millisecond)})
	}
	longest := longestPause
	if isRebalance(err) && lasted <= quiet {
		longest = rebalancePause
	}
	return min(max(lasted, shortestPause), longest)
}

// isRebalance reports whether Kafka refuses commits with this error during an ordinary rebalance.
func isRebalance(err error) bool {
	code, _ := errors.AsType[sarama.KError](err)
	return code == sarama.ErrRebalanceInProgress || code == sarama.ErrIllegalGeneration || code == sarama.ErrUnknownMemberId
}

// withHint names the likely mistake if the group doesn't know the member.
func withHint(err error) error {
	if errors.Is(err, sarama.ErrUnknownMemberId) || errors.Is(err, sarama.ErrGroupIDNotFound) {
		return fmt.Errorf("%w; if this lasts, check that ConsumerGroup and Brokers were not changed after promptcommit.Wrap", err)
	}
	return err
}

// succeeded ends a run of failures, and logs that if the run was logged.
func (f *failures) succeeded() {
	f.mu.Lock()
	since := f.since
	logged := !since.IsZero() && f.loggedAt.After(since)
	f.since = time.Time{}
	f.latest = nil
	f.mu.Unlock()
	if logged {
		f.logger.Info("Committing again", watermill.LogFields{"failed_for": time.Since(since).Round(time.Millisecond)})
	}
}

// fenced logs that the writer has stopped for good.
func (f *failures) fenced(err error) {
	f.mu.Lock()
	f.latest = err
	f.mu.Unlock()
	f.logger.Error("Stopped committing: another member has this instance ID", err, nil)
}

// abandoned logs a claim that ended with a mark uncommitted. Claims end together, so only the first is logged.
func (f *failures) abandoned(p kafkaconn.Partition, cause error) {
	f.mu.Lock()
	cause = cmp.Or(cause, f.latest, kafkaconn.ErrUnanswered)
	log := takeTurnToLog(&f.abandonedAt)
	f.mu.Unlock()
	if log {
		f.logger.Error("Gave up the last commit; messages that were handled will come again", cause,
			watermill.LogFields{"topic": p.Topic, "partition": p.Index})
	}
}

// takeTurnToLog reports whether logEvery has passed since loggedAt, and if so sets that to now.
func takeTurnToLog(loggedAt *time.Time) bool {
	if time.Since(*loggedAt) < logEvery {
		return false
	}
	*loggedAt = time.Now()
	return true
}
