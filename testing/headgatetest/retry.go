package headgatetest

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// patience is generous because a new cluster on a busy machine takes many
	// seconds to load its first coordinator.
	patience      = time.Minute
	retryInterval = 20 * time.Millisecond
)

// retry calls attempt for as long as Kafka says to try again.
func retry(attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		err := attempt(ctx)
		if !kerr.IsRetriable(err) {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return fmt.Errorf("still failing after %v: %w", patience, err)
		}
	}
}
