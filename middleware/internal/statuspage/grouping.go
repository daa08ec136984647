package statuspage

import "github.com/headgate/headgate/watermark"

// sectionsOf sorts a gate's partitions into sections, with one for each situation.
func sectionsOf(status watermark.Status) []*section {
	g := grouping{status: status, bySituation: map[situation]*section{}}
	for _, hold := range status.OwnHolds {
		g.addOwnHold(hold)
	}
	for _, p := range status.Partitions {
		for _, standing := range p.Dependencies {
			g.addStanding(p, standing)
		}
	}
	if len(status.Partitions) == 0 {
		for _, group := range status.Groups {
			g.section(situation{Gate: status.Name, Dependency: group.Group, Stage: watermark.Stage{Group: group.Group}, Waived: group.Waived})
		}
	}
	g.countEarly()
	if status.Recheck != nil {
		g.addCopies(*status.Recheck)
	}
	return g.sections
}

// A grouping is the sections of one gate, while they are being made.
type grouping struct {
	status      watermark.Status
	sections    []*section
	bySituation map[situation]*section
}

// section returns the section for a situation, which it adds if there is none.
func (g *grouping) section(key situation) *section {
	if g.bySituation[key] == nil {
		g.bySituation[key] = &section{situation: key, waiting: map[string]bool{}}
		g.sections = append(g.sections, g.bySituation[key])
	}
	return g.bySituation[key]
}

func (g *grouping) addOwnHold(hold watermark.OwnHold) {
	key := situation{Gate: g.status.Name, Topic: hold.Topic, State: hold.State, Holding: true}
	standing := watermark.Standing{
		State: hold.State, Detail: hold.Detail, Holding: true, Held: hold.Held,
		Watermark: -1, Committed: -1, Needed: -1,
	}
	g.section(key).add(standing, watermark.PartitionStatus{Partition: hold.Partition}, g.status.Time)
}

func (g *grouping) addStanding(p watermark.PartitionStatus, standing watermark.Standing) {
	dependency := standing.Dependency
	key := situation{
		Gate:       g.status.Name,
		Topic:      p.Topic,
		Dependency: dependency.String(),
		Stage:      standing.Stage,
		State:      standing.State,
		Chain:      dependency.Origin != "" || len(dependency.Then) > 0,
		Holding:    standing.Holding,
		Waived:     standing.Waived,
		Overtaken:  standing.Overtaken,
	}
	g.section(key).add(standing, p, g.status.Time)
}

// countEarly gives each section the count of its dependency.
func (g *grouping) countEarly() {
	type dependency struct{ topic, name string }
	early := map[dependency]uint64{}
	for _, t := range g.status.Totals {
		early[dependency{t.Dependency.Topic, t.Dependency.String()}] += t.EarlyWaived + t.EarlyStale + t.EarlySkipped + t.EarlyUnproven
	}
	for _, s := range g.sections {
		s.Early = early[dependency{s.Topic, s.Dependency}]
	}
}

// addCopies adds only the sections that hold a copy. The others would repeat those of the live messages.
func (g *grouping) addCopies(copies watermark.Status) {
	for _, s := range sectionsOf(copies) {
		if s.Holding {
			s.Copies = true
			g.sections = append(g.sections, s)
		}
	}
}
