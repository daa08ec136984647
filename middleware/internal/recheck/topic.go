package recheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"

	"github.com/headgate/headgate/middleware/internal/retry"
	"github.com/headgate/headgate/watermark/kafkaconn"
)

const (
	// These are the pauses between two checks of the topic. Messages may be waiting for a bad one to be mended.
	checkGoodTopicEvery = 30 * time.Second
	checkBadTopicEvery  = time.Second
)

var errCompacted = errors.New("it is compacted, so a copy could be deleted before it is read: set its cleanup.policy to delete")

// topicCheck finds out whether the recheck topic can take copies, so that a mistake shows before the outage.
type topicCheck struct {
	kafka  *kafkaconn.Client
	topic  string
	logger watermill.LoggerAdapter

	// checked closes when Kafka has first said what the topic is like.
	checked chan struct{}

	mu      sync.Mutex
	problem error
}

// run checks the topic until ctx ends.
func (t *topicCheck) run(ctx context.Context) {
	markChecked := sync.OnceFunc(func() { close(t.checked) })
	var loggedAt time.Time
	for {
		known, problem := t.check(ctx)
		if known {
			t.mu.Lock()
			t.problem = problem
			t.mu.Unlock()
			markChecked()
		}
		if problem != nil && time.Since(loggedAt) > retry.LogAgainAfter {
			loggedAt = time.Now()
			t.logger.Error("The recheck topic can take no copy", problem, watermill.LogFields{"recheck_topic": t.topic})
		}
		pause := checkBadTopicEvery
		if known && problem == nil {
			pause = checkGoodTopicEvery
			loggedAt = time.Time{}
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// check returns what is wrong with the topic. known is false if Kafka gave no answer, which the tracker reports.
func (t *topicCheck) check(ctx context.Context) (known bool, problem error) {
	metadata, err := t.kafka.Metadata(ctx, t.topic)
	err = cmp.Or(err, metadata.Topics[t.topic].Err)
	switch {
	case errors.Is(err, kafkaconn.ErrNoTopic):
		return true, fmt.Errorf("topic %q does not exist: create it, or correct Recheck.Topic", t.topic)
	case errors.Is(err, kafkaconn.ErrDenied), errors.Is(err, kafkaconn.ErrLogin):
		return true, err
	case err != nil:
		return false, nil
	}

	// A login that may not read the settings, or a broker that has none to give, is no reason to refuse.
	settings, err := t.kafka.Configs(ctx, t.topic, "cleanup.policy")
	stillCompacted := err != nil && errors.Is(t.latest(), errCompacted)
	if stillCompacted || strings.Contains(settings["cleanup.policy"], "compact") {
		return true, errCompacted
	}

	denied, _ := t.kafka.Denied(ctx, sarama.AclOperationWrite, t.topic)
	if len(denied) > 0 {
		return true, fmt.Errorf("%w: the service needs Write on topic %q", kafkaconn.ErrDenied, t.topic)
	}
	return true, nil
}

// latest returns the problem that the latest check found, or nil.
func (t *topicCheck) latest() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problem
}

// refusal waits for the first check, and says why no copy may be written. A missing right is left
// for the write to find, which is the authority on that.
func (t *topicCheck) refusal(ctx context.Context) error {
	select {
	case <-t.checked:
	case <-ctx.Done():
		return ctx.Err()
	}
	if problem := t.latest(); !errors.Is(problem, kafkaconn.ErrDenied) {
		return problem
	}
	return nil
}

// sleep reports whether the pause has passed before ctx ended.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}
