package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

// Both axes are logarithmic, from 1 to a power of ten.
const (
	panelWidth, panelHeight = 440, 300
	left, top               = 62, 36
	innerWidth, innerHeight = 360, 216
	xDecades, yDecades      = 3.0, 3.0

	grey, orange, blue = "#57606a", "#b35900", "#0969da"
)

type point struct {
	way          way
	reads, delay float64
}

// panel is delay against requests, for one style of committing.
type panel struct {
	title  string
	points []point
}

func newPanel(title string, ways []way, scores map[way]score) panel {
	p := panel{title: title}
	for _, w := range ways {
		if w.followsCommits() {
			p.points = append(p.points, point{w, scores[w].reads, scores[w].median()})
		}
	}
	return p
}

// place puts a point that is off the scale on its edge.
func (p point) place() (x, y float64) {
	share := func(v, decades float64) float64 { return min(math.Log10(max(v, 1))/decades, 1) }
	return left + innerWidth*share(p.reads, xDecades), top + innerHeight*(1-share(p.delay, yDecades))
}

type canvas struct{ bytes.Buffer }

func (c *canvas) add(format string, args ...any) { _, _ = fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y float64, anchor, colour, s string) {
	c.add(`<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`, x, y, anchor, colour, html.EscapeString(s))
}

func (c *canvas) line(x1, y1, x2, y2 float64, colour, dashes string) {
	c.add(`<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="%s" stroke-dasharray="%s"/>`, x1, y1, x2, y2, colour, dashes)
}

// plot draws the panels as SVG, two to a row.
func plot(panels []panel) []byte {
	var c canvas
	c.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`,
		panelWidth*min(len(panels), 2), panelHeight*((len(panels)+1)/2))
	c.add(`<title>Delay from commit to handler, against requests a second</title>`)
	c.add(`<rect width="100%%" height="100%%" fill="white"/>`)
	for i, p := range panels {
		c.add(`<g transform="translate(%d %d)">`, i%2*panelWidth, i/2*panelHeight)
		c.axes(p.title)
		c.points(p.points)
		c.add(`</g>`)
	}
	c.add(`</svg>`)
	return c.Bytes()
}

func (c *canvas) axes(title string) {
	c.add(`<text x="%d" y="24" font-size="14" font-weight="bold">%s</text>`, left, html.EscapeString(title))
	for v := 1.0; v <= 1000; v *= 10 {
		x, y := point{reads: v, delay: v}.place()
		c.line(x, top, x, top+innerHeight, "#e1e4e8", "none")
		c.line(left, y, left+innerWidth, y, "#e1e4e8", "none")
		c.text(x, top+innerHeight+16, "middle", grey, fmt.Sprint(v))
		c.text(left-8, y+4, "end", grey, fmt.Sprint(v))
	}
	c.text(left+innerWidth/2, top+innerHeight+34, "middle", grey, "requests a second for each dependency")
	c.add(`<text transform="translate(20 %d) rotate(-90)" text-anchor="middle" fill="%s">commit to handler, p50 in ms</text>`, top+innerHeight/2, grey)
}

func (c *canvas) points(points []point) {
	var previous *point
	for _, p := range points {
		x, y := p.place()
		switch p.way.Kind {
		case floorKind:
			c.line(left, y, left+innerWidth, y, grey, "4 3")
			c.text(left+innerWidth-4, y-5, "end", grey, "the floor")
		case pollKind:
			if previous != nil {
				px, py := previous.place()
				c.line(px, py, x, y, grey, "none")
			}
			previous = &p
			c.add(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x, y, grey)
			switch p.way {
			case plainPoll: // Its neighbour's label covers the spot.
			case poll(ms):
				c.text(min(x+16, left+innerWidth), y-10, "end", grey, "1ms")
			case poll(1000 * ms):
				c.text(x+8, y-3, "start", grey, p.way.String())
			default:
				c.text(x+7, y-4, "start", grey, p.way.Pause.String())
			}
		case fetchKind:
			c.add(`<rect x="%.1f" y="%.1f" width="7" height="7" fill="%s"/>`, x-3.5, y-3.5, orange)
			c.text(min(x+40, left+innerWidth), y-9, "end", orange, p.way.String())
		case middlewareKind:
			c.add(`<circle cx="%.1f" cy="%.1f" r="6" fill="none" stroke="%s" stroke-width="1.5"/>`, x, y, blue)
		default:
			c.add(`<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"/>`, x, y, blue)
			c.text(x-11, y+4, "end", blue, "Headgate")
		}
	}
}
