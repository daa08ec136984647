package core

import (
	"time"

	"github.com/headgate/headgate/watermark/internal/pace"
	"github.com/headgate/headgate/watermark/internal/reading"
)

const (
	// retentionAfter is how old a message at the gate must be before its topic's retention is asked for.
	retentionAfter = 5 * time.Second
	// retentionEvery is how often it is asked for from then on.
	retentionEvery = time.Minute
)

// retentions is the job that reads topics' retention settings, each while a gate has an old message of that topic.
type retentions struct {
	byTopic map[string]*topicRetention
	// readyBy tells the machine when the job is due.
	readyBy func(time.Time)
}

// topicRetention is that job's state for one topic.
type topicRetention struct {
	// config is the latest answer, if answered is true.
	config   reading.RetentionConfig
	answered bool

	// reports has those that may have a message of the topic, and neededAt is when one may first need the answer.
	reports  map[*TopicReport]bool
	neededAt time.Time
	askedAt  time.Time
	inFlight bool
}

func newRetentions(readyBy func(time.Time)) *retentions {
	return &retentions{byTopic: map[string]*topicRetention{}, readyBy: readyBy}
}

// of returns a topic's limits, and reports whether they are known.
func (all *retentions) of(topic string) (reading.RetentionConfig, bool) {
	if r := all.byTopic[topic]; r != nil {
		return r.config, r.answered
	}
	return reading.RetentionConfig{}, false
}

// follow has a report looked at again at the time when it may need its topic's retention.
func (all *retentions) follow(report *TopicReport, neededAt time.Time) {
	topic := report.RetainedIn()
	r := all.byTopic[topic]
	if r == nil {
		r = &topicRetention{reports: map[*TopicReport]bool{}, neededAt: pace.Never}
		all.byTopic[topic] = r
	}
	r.add(report, neededAt)
	all.readyBy(r.dueAt())
}

// DueAt returns when the first topic is due.
func (all *retentions) DueAt(time.Time) time.Time {
	due := pace.Never
	for _, r := range all.byTopic {
		due = pace.Earliest(due, r.dueAt())
	}
	return due
}

// Begin returns a request for one topic that is due, or nil if the old messages have all gone meanwhile.
func (all *retentions) Begin(now time.Time) reading.Request {
	for topic, r := range all.byTopic {
		if now.Before(r.dueAt()) {
			continue
		}
		needed := r.begin(now)
		if needed {
			return &reading.ReadRetention{Asked: reading.Asked{At: now}, Topic: topic}
		}
		if r.neededAt.Equal(pace.Never) {
			delete(all.byTopic, topic)
		}
	}
	return nil
}

func (all *retentions) record(answer reading.RetentionRead) {
	all.byTopic[answer.Topic].record(answer.RetentionConfig)
}

func (r *topicRetention) add(report *TopicReport, neededAt time.Time) {
	r.reports[report] = true
	r.neededAt = pace.Earliest(r.neededAt, neededAt)
}

func (r *topicRetention) dueAt() time.Time {
	if r.inFlight {
		return pace.Never
	}
	pause := retentionEvery
	if !r.answered || unreachable(r.config) {
		pause = retentionAfter
	}
	return pace.Latest(r.neededAt, r.askedAt.Add(pause))
}

// begin reports whether any report needs the retention now, and if so takes it as asked for.
// If none does, the latest answer is dropped, since it is no longer kept up to date.
func (r *topicRetention) begin(now time.Time) (needed bool) {
	r.neededAt = pace.Never
	for report := range r.reports {
		due := report.retentionDue(now)
		r.neededAt = pace.Earliest(r.neededAt, due)
		if due.Equal(pace.Never) {
			delete(r.reports, report)
		}
	}
	if r.neededAt.After(now) {
		r.config = reading.RetentionConfig{}
		r.answered = false
		return false
	}
	r.askedAt = now
	r.inFlight = true
	return true
}

// record takes an answer. While Kafka is unreachable, the answer before it stays.
func (r *topicRetention) record(config reading.RetentionConfig) {
	if !unreachable(config) || !r.answered {
		r.config = config
	}
	r.answered = true
	r.inFlight = false
}

func unreachable(config reading.RetentionConfig) bool {
	return config.Err != nil && reading.FaultOf(config.Err).State == reading.Unreachable
}
