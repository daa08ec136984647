package watermark

import (
	"maps"
	"slices"
	"time"

	"github.com/headgate/headgate/watermark/internal/logging"
)

// runUpkeep writes the log and clears away what has ended, until the tracker closes. It releases nothing.
func (t *Tracker) runUpkeep() {
	ticker := time.NewTicker(logging.Every)
	defer ticker.Stop()
	for {
		select {
		case <-t.driver.Done():
			return
		case <-ticker.C:
			t.upkeep()
		}
	}
}

// upkeep is one round. It takes the lock anew for each watch, so that many watches delay no release.
func (t *Tracker) upkeep() {
	now := t.driver.Lock()
	t.shared.closeIdle(now)
	watches := slices.Collect(maps.Keys(t.watches))
	lines := t.log.Lines(now)
	t.driver.Unlock()

	for _, w := range watches {
		lines = append(lines, t.upkeepOf(w)...)
	}
	for _, write := range lines {
		write()
	}
}

// upkeepOf returns a watch's lines. A watch that has been closed gives its last, and is then dropped.
func (t *Tracker) upkeepOf(w *Watch) []logging.Line {
	now := t.driver.Lock()
	defer t.driver.Unlock()
	w.cursors.forgetClosedTopics()
	if w.ended {
		delete(t.watches, w)
	}
	return w.log.Lines(now)
}

// logSubject returns what the log needs to know of a watch.
func logSubject(w *Watch) logging.Subject {
	return logging.Subject{
		State:              w.state,
		Name:               w.config.Name,
		IgnoreFleetWaivers: w.config.IgnoreFleetWaivers,
		Groups:             w.groups,
		DependsOn:          w.groups.dependsOn,
		GroupsOnEveryTopic: len(w.config.Groups) > 0,
	}
}
