package convert

import (
	"bytes"
	"math/bits"
	"slices"

	"millrace/batch"
	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// A grid is the vector path's view of a stretch of CSV or TSV: where each field
// ends. It serves only if the rows are regular, with the right number of fields
// and quotes only around them. The careful path reads any other stretch.
type grid struct {
	masks []scan.Masks
	// Each of these has a mask a block.
	ends, escapes []uint64
	// starts has the place of each field, and of the one that would follow.
	starts []uint32
	// rowEnds counts the line ends outside quotes.
	rowEnds                          int
	hasEscape, hasWrapped, hasReturn bool
}

// The order of the masks of a block.
const (
	delimiterMask = iota
	lineEndMask
	specialMask // a quote in CSV, a backslash in TSV
	returnMask
)

// findCSV sets ends and escapes, and reports whether each quote opens a field,
// closes one or is doubled. If so, a byte is inside quotes when an odd number precede it.
func (g *grid) findCSV() bool {
	var inside, closed, misplaced, escapes, wrapped uint64
	ended, rowEnds := uint64(1), 0 // the first field starts as if after another
	ends, escapeMasks := g.ends[:len(g.masks)], g.escapes[:len(g.masks)]
	var returned uint64
	for i := range g.masks {
		m := &g.masks[i]
		inside = prefixXOR(m[specialMask]) ^ uint64(int64(inside)>>63)
		opening, closing := m[specialMask]&inside, m[specialMask]&^inside
		separators := (m[delimiterMask] | m[lineEndMask]) &^ inside
		afterClosing := closing<<1 | closed
		returns := afterClosing & m[returnMask] &^ separators
		misplaced |= opening&^(separators<<1|ended|afterClosing) |
			afterClosing&^(separators|opening|returns) |
			(returns<<1|returned)&^m[lineEndMask]
		ends[i], escapeMasks[i] = separators, opening&afterClosing
		escapes |= opening & afterClosing
		wrapped |= m[lineEndMask] & inside
		rowEnds += bits.OnesCount64(m[lineEndMask] &^ inside)
		ended, closed, returned = separators>>63, closing>>63, returns>>63
	}
	g.rowEnds, g.hasEscape, g.hasWrapped = rowEnds, escapes != 0, wrapped != 0
	return misplaced == 0
}

// prefixXOR sets each bit to the parity of the bits up to it.
func prefixXOR(mask uint64) uint64 {
	mask ^= mask << 1
	mask ^= mask << 2
	mask ^= mask << 4
	mask ^= mask << 8
	mask ^= mask << 16
	return mask ^ mask<<32
}

// findTSV sets ends and escapes, and reports whether no separator follows a backslash.
func (g *grid) findTSV() bool {
	var slashed, misplaced, escapes uint64
	g.rowEnds = 0
	for i := range g.masks {
		m := &g.masks[i]
		g.ends[i], g.escapes[i] = m[delimiterMask]|m[lineEndMask], m[specialMask]
		misplaced |= (m[specialMask]<<1 | slashed) & g.ends[i]
		escapes |= m[specialMask]
		g.rowEnds += bits.OnesCount64(m[lineEndMask])
		slashed = m[specialMask] >> 63
	}
	g.hasEscape, g.hasWrapped = escapes != 0, false
	return misplaced == 0
}

// find fills the grid from data[start:], and reports whether its quotes are regular.
func (g *grid) find(data []byte, start int, s separators) bool {
	special := byte(0xff) // which no valid text holds
	if s.quotes {
		special = '"'
	} else if s.kernel == kernel.TSV {
		special = '\\'
	}
	g.masks = scan.Classify(g.masks[:0], data[start:], [4]byte{s.delimiter, s.lineEnd, special, '\r'})
	blocks := len(g.masks)
	g.ends, g.escapes = slices.Grow(g.ends[:0], blocks)[:blocks], slices.Grow(g.escapes[:0], blocks)[:blocks]
	// With no quote in it, CSV is as simple as TSV with no backslash.
	if quoted := s.quotes && bytes.IndexByte(data[start:], '"') >= 0; !quoted && !g.findTSV() || quoted && !g.findCSV() {
		return false
	}
	g.starts = scan.Positions(append(g.starts[:0], uint32(start)), g.ends, uint32(start)+1)
	return true
}

// regularRows converts the whole rows of data[start:] if they are regular. It
// returns where they end, which is start if they are not, and their line ends.
func (d *delimited) regularRows(data []byte, start int, firstLine uint32) (end int, lines uint32) {
	// A stretch that stops just after a quote would seem to have one misplaced.
	data = data[:start+bytes.LastIndexByte(data[start:], d.lineEnd)+1]
	width := len(d.plan.fields)
	if !d.find(data, start, d.separators) || d.rowEnds == 0 || d.rowEnds*width >= len(d.starts) {
		return start, 0
	}
	rows := d.rowEnds
	end = int(d.starts[rows*width])
	if !scan.ValidUTF8(data[start:end]) {
		return start, 0
	}
	block := d.Result.Block
	known := block.Rows()
	block.Origins = slices.Grow(block.Origins, rows)
	origins := block.Origins[known : known+rows]
	if !d.setOrigins(data, origins, firstLine) || !d.unnamedAreEmpty(origins) {
		return start, 0
	}
	if lines = uint32(rows); d.hasWrapped {
		lines = d.countWrapped(data, origins)
	}
	block.Origins = block.Origins[:known+rows]
	d.setCells(data, origins)
	d.rows, d.written = rows, max(d.written, rows)
	d.flush()
	return end, lines
}

// setOrigins reports whether each row ends its line and has something in it.
func (d *delimited) setOrigins(data []byte, origins []batch.Origin, firstLine uint32) bool {
	width, starts, lineEnd, delimiter := len(d.plan.fields), d.starts, d.lineEnd, d.delimiter
	d.hasReturn = false
	first := starts[0]
	for row := range origins {
		next := starts[(row+1)*width]
		origins[row] = batch.Origin{Record: firstLine + uint32(row), Start: first, End: next - 1}
		if data[next-1] != lineEnd {
			return false
		}
		if c := data[first]; (c <= ' ' || c == delimiter || data[next-2] == '\r') && !d.trimOrigin(data, &origins[row]) {
			return false
		}
		first = next
	}
	return true
}

// trimOrigin leaves carriage returns out of a row, and reports whether what remains is one.
func (d *delimited) trimOrigin(data []byte, o *batch.Origin) bool {
	for o.End > o.Start && data[o.End-1] == '\r' {
		o.End, d.hasReturn = o.End-1, true
	}
	return d.blankIsRow || !d.isEmptyRow(data[o.Start:o.End])
}

func (d *delimited) unnamedAreEmpty(origins []batch.Origin) bool {
	for _, place := range d.unnamed {
		for row, origin := range origins {
			if starts := d.starts[row*len(d.plan.fields)+place:]; starts[0] < min(starts[1]-1, origin.End) {
				return false
			}
		}
	}
	return true
}

// countWrapped moves each row down by the line ends in quotes before it, and returns the lines of all.
func (d *delimited) countWrapped(data []byte, origins []batch.Origin) uint32 {
	var wrapped uint32
	for row, origin := range origins {
		origins[row].Record += wrapped
		wrapped += uint32(bytes.Count(data[origin.Start:origin.End], []byte{d.lineEnd}))
	}
	return uint32(len(origins)) + wrapped
}

func (d *delimited) setCells(data []byte, origins []batch.Origin) {
	fields, rows := d.plan.fields, len(origins)
	d.makeRoom(rows)
	trimming := &kernel.TrimCSV
	if !d.quotes {
		trimming = &kernel.TrimTSV
	}
	for place, field := range fields {
		if field != nil {
			kernel.Gather(d.cells[field.number][:rows], data, d.starts[place:], len(fields), trimming)
		}
	}
	if last := fields[len(fields)-1]; last != nil && d.hasReturn {
		for row, origin := range origins { // whose end leaves a carriage return out
			d.cells[last.number][row].Size -= d.starts[(row+1)*len(fields)] - 1 - origin.End
		}
	}
	if d.hasEscape {
		d.markEscapes(rows)
	}
}

// markEscapes flags the cells that have any. It looks for the next escape only from the end of the last such cell.
func (d *delimited) markEscapes(rows int) {
	fields, first := d.plan.fields, d.starts[0]
	row, place, ends := 0, 0, d.starts[1:rows*len(fields)+1]
	for from := uint32(0); int(from/scan.BlockSize) < len(d.escapes); {
		ahead := d.escapes[from/scan.BlockSize] >> (from % scan.BlockSize)
		if ahead == 0 {
			from += scan.BlockSize - from%scan.BlockSize
			continue
		}
		for at := first + from + uint32(bits.TrailingZeros64(ahead)); len(ends) > 0 && ends[0] <= at; {
			if ends, place = ends[1:], place+1; place == len(fields) {
				row, place = row+1, 0
			}
		}
		if len(ends) == 0 {
			return
		}
		if fields[place] != nil {
			d.cells[fields[place].number][row].Size |= kernel.Escaped
		}
		from = ends[0] - first
	}
}
