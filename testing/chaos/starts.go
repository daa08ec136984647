package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Every Watermill group but two controls keeps the default start, at the newest offset. So the
// traffic begins once each has its start, and from then on none may miss a record.

// setToOldest does for the refunds' plain Watermill groups what the runbook has an operator do before their first start.
func setToOldest(ctx context.Context, admin *kadm.Client) error {
	for _, g := range []group{books, archive} {
		var offsets kadm.Offsets
		for p := range g.partitions() {
			offsets.AddOffset(g.topic(), p, 0, -1)
		}
		var err error
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		insist(ctx, func(ctx context.Context) bool {
			err = admin.CommitAllOffsets(ctx, g.String(), offsets)
			return err == nil
		})
		cancel()
		if err != nil {
			return fmt.Errorf("setting the offsets of %s: %w", g, err)
		}
	}
	return nil
}

// awaitStarts waits for the groups that commit their own start: the gated ones, and one with prompt commits.
func awaitStarts(ctx context.Context, admin *kadm.Client, o options) error {
	for _, g := range append(gatedGroups(o.control), balances, refunder) {
		if g == offByOne {
			continue // It starts at the oldest offset.
		}
		limited, cancel := context.WithTimeout(ctx, o.patience)
		awaitCommits(limited, admin, g, make([]int64, g.partitions()))
		late := limited.Err() != nil
		cancel()
		if late {
			return fmt.Errorf("%w: %s has not committed its start in %s", errStuck, g, o.patience)
		}
	}
	return nil
}

// awaitCommits waits until a group has committed the given offsets, or more.
func awaitCommits(ctx context.Context, admin *kadm.Client, g group, least []int64) {
	insist(ctx, func(ctx context.Context) bool {
		fetched, err := admin.FetchOffsets(ctx, g.String())
		commits := make([]int64, len(least))
		for p := range commits {
			commit, found := fetched.Lookup(g.topic(), int32(p))
			if err != nil || !found || commit.Err != nil {
				return false
			}
			commits[p] = commit.At
		}
		return reaches(commits, least)
	})
}

func reaches(offsets, least []int64) bool {
	for p := range least {
		if offsets[p] < least[p] {
			return false
		}
	}
	return true
}
