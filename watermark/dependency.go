package watermark

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/headgate/headgate/watermark/internal/core"
	"github.com/headgate/headgate/watermark/internal/reading"
)

// Position is where a message lies in Kafka.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// Dependency is a consumer group that must have handled a topic's messages first.
type Dependency struct {
	// Topic is the topic whose messages are held.
	Topic string `json:"topic"`

	// Group must have committed past the message.
	Group string `json:"group"`

	// Origin, if set, is the topic that Group reads, and that Topic is made
	// from. Group must have passed all that Origin held when the message was
	// written. Set to Topic, it is a barrier over all partitions.
	Origin string `json:"origin,omitempty"`

	// Then follows what Group writes. Each stage must have passed all that the
	// one before derived from the message. That holds if each stage commits
	// only once its output has been acknowledged, on Redpanda with acks=all.
	Then []Stage `json:"then,omitempty"`
}

// Stage is a derived topic and the group that reads it.
type Stage struct {
	Topic string `json:"topic"`
	Group string `json:"group"`
}

// Validate reports why the dependency could never release a message.
func (d Dependency) Validate() error {
	err := validTopic(d.Topic)
	seen := map[reading.GroupTopic]bool{}
	for _, s := range d.stages() {
		err = cmp.Or(err, validTopic(s.Topic), validName("group", s.Group))
		if err == nil && seen[s] {
			err = fmt.Errorf("group %.300q is on topic %q twice, and a loop can't be gated through: name each stage once", s.Group, s.Topic)
		}
		seen[s] = true
	}
	if err != nil {
		return fmt.Errorf("dependency %.300q on topic %.300q: %w", d, d.Topic, err)
	}
	return nil
}

// Groups returns the group of each stage, in order.
func (d Dependency) Groups() []string {
	groups := []string{d.Group}
	for _, s := range d.Then {
		groups = append(groups, s.Group)
	}
	return groups
}

// String names the dependency in logs and metrics: "graph" if it is direct, and
// for example "extractor > graph@edges" or "graph@payments" if not.
func (d Dependency) String() string { return d.spec().String() }

// stages returns each group with the topic that it reads, the first stage included.
func (d Dependency) stages() []reading.GroupTopic {
	stages := []reading.GroupTopic{{Topic: cmp.Or(d.Origin, d.Topic), Group: d.Group}}
	for _, s := range d.Then {
		stages = append(stages, reading.GroupTopic(s))
	}
	return stages
}

// spec returns the dependency in the core's form.
func (d Dependency) spec() core.DependencySpec {
	return core.DependencySpec{Topic: d.Topic, Origin: d.Origin != "", Stages: d.stages()}
}

// newDependency undoes spec.
func newDependency(spec core.DependencySpec) Dependency {
	d := Dependency{Topic: spec.Topic, Group: spec.Stages[0].Group}
	if spec.Origin {
		d.Origin = spec.Stages[0].Topic
	}
	for _, s := range spec.Stages[1:] {
		d.Then = append(d.Then, Stage(s))
	}
	return d
}

func (d Dependency) equal(e Dependency) bool {
	sameFirstStage := d.Topic == e.Topic && d.Group == e.Group && d.Origin == e.Origin
	return sameFirstStage && slices.Equal(d.Then, e.Then)
}

// cloneAll returns a deep copy, which the caller's later changes don't reach.
func cloneAll(dependencies []Dependency) (clones []Dependency) {
	for _, d := range dependencies {
		d.Then = slices.Clone(d.Then)
		clones = append(clones, d)
	}
	return clones
}

// validTopic returns an error unless Kafka allows a topic to have the name.
func validTopic(name string) error {
	err := validName("topic", name)
	if err == nil && !isTopicName(name) {
		return fmt.Errorf(`no topic can be named %.300q: Kafka allows up to 249 of a-z, A-Z, 0-9, ".", "_" and "-"`, name)
	}
	return err
}

// validName returns an error for a name that is most likely a slip. The kind says in the error what is named.
func validName(kind, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("a %s is empty: give its name", kind)
	case name != strings.TrimSpace(name):
		return fmt.Errorf("%s %.300q has space around it: trim it", kind, name)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%s %.300q has a character that isn't text: remove it", kind, name)
	}
	return nil
}
