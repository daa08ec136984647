package main

import (
	"context"
	"os"
	"path/filepath"
	"time"
)

// outage is a file whose presence keeps both processes of a dependency from working, through
// their restarts. Without one, a waived dependency mostly does its work while the copy is written.
type outage string

func outageOf(g group, journalPath string) outage {
	return outage(filepath.Join(filepath.Dir(journalPath), g.String()+".down"))
}

func (o outage) begin() error { return os.WriteFile(string(o), nil, 0o600) }

func (o outage) end() error { return os.RemoveAll(string(o)) }

// sitOut returns once there is no outage, or ctx has ended.
func (o outage) sitOut(ctx context.Context) {
	for {
		if _, err := os.Stat(string(o)); err != nil || !sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}
