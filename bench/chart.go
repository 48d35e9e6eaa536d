package main

import (
	"fmt"
	"html"
	"math"
	"os"
	"strings"
)

// A bar is one case's speed as a multiple of its fastest peer's.
type bar struct {
	name, peer string
	ratio      float64
}

// writeChart draws the bars as SVG, with a line where the peer stands.
func writeChart(path string, bars []bar) error {
	const left, plot, right, top, row = 210, 380, 190, 34, 24
	longest := 1.0
	for _, b := range bars {
		longest = max(longest, b.ratio)
	}
	bottom := top + row*len(bars)
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="20" font-weight="bold">Speed as a multiple of the fastest peer's</text>
`, left+plot+right, bottom+24, left)
	for i, b := range bars {
		y, width := top+row*i, plot*b.ratio/longest
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="17" fill="#2f6f9f"/>`,
			left-8, y+13, html.EscapeString(b.name), left, y, width)
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d">%.1fx <tspan fill="#666">%s</tspan></text>`+"\n", left+width+6, y+13, b.ratio, html.EscapeString(b.peer))
	}
	fmt.Fprintf(&svg, `<path d="M%.0f %d V%d" stroke="#222" stroke-dasharray="3"/><text x="%[1]v" y="%[4]d" text-anchor="middle">1x</text>`+"\n</svg>\n",
		math.Round(left+plot/longest), top-4, bottom, bottom+15)
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
