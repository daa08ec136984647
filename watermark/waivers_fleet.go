package watermark

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/headgate/headgate/watermark/internal/cluster"
	"github.com/headgate/headgate/watermark/internal/reading"
	"github.com/headgate/headgate/watermark/internal/waiver"
)

// WaiverRecord is a record of the waiver topic. It enforces if Until is zero.
type WaiverRecord struct {
	Waiver

	Offset int64 `json:"offset"`
	// Refused, if set, says why the record counts for nothing, and ended every waiver before it.
	Refused string `json:"refused,omitempty"`
}

// WaiveFleet writes a waiver to config.WaiverTopic, in place of any for that gate and group, and
// returns it as it was written. It needs Write on the topic, and can't tell whether the gate exists.
//
// Every field is required but Since, which it sets. A reason may have 1,000 bytes, and an author 200. Until
// may be 24 h away. It is cut to 23 h 58 min, since the broker's clock may be behind, and to the millisecond.
func WaiveFleet(ctx context.Context, config Config, w Waiver) (Waiver, error) {
	w.Since = time.Now()
	if length := w.Until.Sub(w.Since); length <= 0 || length > waiver.Longest {
		return Waiver{}, fmt.Errorf("a waiver must end within the next %s, and this one ends at %s",
			waiver.Longest, w.Until.UTC().Format(time.RFC3339))
	}
	if latest := w.Since.Add(waiver.Longest - waiver.ClockSkew); w.Until.After(latest) {
		w.Until = latest
	}
	w.Until = w.Until.UTC().Truncate(time.Millisecond)
	return writeWaiver(ctx, config, w)
}

// EnforceFleet ends the fleet's waiver of a group for a gate, if there is one. It needs Write on
// config.WaiverTopic. The author and the reason are for the history, and may be empty.
func EnforceFleet(ctx context.Context, config Config, gate, group, author, reason string) error {
	_, err := writeWaiver(ctx, config, Waiver{Gate: gate, Group: group, Author: author, Reason: reason, Since: time.Now()})
	return err
}

// ReadWaivers reads all of config.WaiverTopic, which needs Read. It returns the waivers that
// a tracker started now would follow, by gate and group, and every record, the oldest first.
func ReadWaivers(ctx context.Context, config Config) (inForce []Waiver, history []WaiverRecord, err error) {
	client, err := openWaiverTopic(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()

	var waivers waiver.Set
	var next int64
	for {
		batch := client.Waivers(ctx, config.WaiverTopic, next)
		if batch.Err != nil {
			return nil, nil, fmt.Errorf("reading the waiver topic: %w", batch.Err)
		}
		if batch.Start < next {
			return nil, nil, errors.New("reading the waiver topic: it was truncated meanwhile")
		}
		for _, entry := range batch.Records {
			record := WaiverRecord{Waiver: Waiver(entry.WaiverTerms), Offset: entry.Offset}
			if err := waivers.Apply(entry, time.Now()); err != nil {
				record.Refused = err.Error()
			}
			history = append(history, record)
		}
		if batch.Next >= batch.End {
			break
		}
		next = batch.Next
	}
	for _, w := range waivers.InForce(time.Now()) {
		inForce = append(inForce, Waiver(w))
	}
	return inForce, history, nil
}

// writeWaiver writes one record, and returns the waiver with the timestamp that the broker stored.
func writeWaiver(ctx context.Context, config Config, w Waiver) (Waiver, error) {
	if err := cmp.Or(validName("gate name", w.Gate), validName("group", w.Group)); err != nil {
		return Waiver{}, err
	}
	value, err := waiver.Encode(reading.WaiverTerms(w))
	if err != nil {
		return Waiver{}, err
	}
	client, err := openWaiverTopic(ctx, config)
	if err != nil {
		return Waiver{}, err
	}
	defer client.Close()

	stored, err := client.Produce(ctx, config.WaiverTopic, value, w.Since)
	if err != nil {
		return Waiver{}, fmt.Errorf("writing to the waiver topic: %w", err)
	}
	w.Since = stored.UTC().Truncate(time.Millisecond)
	if err := waiver.CheckLimits(reading.WaiverTerms(w), time.Now()); err != nil {
		return Waiver{}, fmt.Errorf("the record was written, but this machine's clock and the broker's differ, "+
			"so gates may refuse it and end every waiver: %w", err)
	}
	return w, nil
}

// openWaiverTopic returns a client that has found the topic fit for use.
func openWaiverTopic(ctx context.Context, config Config) (*cluster.Client, error) {
	if config.WaiverTopic == "" {
		return nil, errors.New("no waiver topic: set WaiverTopic")
	}
	if err := config.Validate(); err != nil {
		return nil, fmt.Errorf("invalid config: %w", err)
	}
	config.setDefaults()
	client, err := cluster.NewOnDemand(config.Brokers, config.OverwriteSaramaConfig, config.Timeout)
	if err != nil {
		return nil, err
	}
	infos, _, err := client.Metadata(ctx, []string{config.WaiverTopic})
	info := infos[config.WaiverTopic]
	err = cmp.Or(err, info.Err, waiver.OnePartition(info.Partitions))
	if err != nil {
		client.Close()
		return nil, fmt.Errorf("waiver topic %q: %w", config.WaiverTopic, waiver.Explain(config.WaiverTopic, err))
	}
	return client, nil
}
