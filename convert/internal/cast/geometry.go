package cast

import (
	"encoding/binary"
	"math"
)

// The kinds of geometry, as well-known binary numbers them.
const (
	wkbPoint = iota + 1
	wkbLine
	wkbPolygon
	wkbPoints
	wkbLines
	wkbPolygons
)

// geometries has the kind that each of ClickHouse's geo types holds.
var geometries = map[string]uint32{
	"Point": wkbPoint, "LineString": wkbLine, "Ring": wkbLine, "Polygon": wkbPolygon,
	"MultiPoint": wkbPoints, "MultiLineString": wkbLines, "MultiPolygon": wkbPolygons,
}

// spellGeometry returns the routine that spells well-known binary of one kind, as
// GeoParquet has it, as nested lists. Any other value stays as it is.
func spellGeometry(kind uint32) func(dst []byte, v *Vector, row int) []byte {
	return func(dst []byte, v *Vector, row int) []byte {
		w := wkb{rest: v.bytes(row), text: dst}
		if w.geometry(kind); w.broken || len(w.rest) > 0 {
			return append(w.text[:len(dst)], v.bytes(row)...)
		}
		return w.text
	}
}

type wkb struct {
	rest, text        []byte
	bigEndian, broken bool
}

func (w *wkb) number(size int) uint64 {
	if w.broken = w.broken || len(w.rest) < size; w.broken {
		return 0
	}
	var word [8]byte
	w.rest = w.rest[copy(word[:size], w.rest):]
	if w.bigEndian {
		return binary.BigEndian.Uint64(word[:]) >> (64 - 8*size)
	}
	return binary.LittleEndian.Uint64(word[:])
}

func (w *wkb) geometry(kind uint32) {
	w.bigEndian = w.number(1) == 0
	w.broken = w.number(4) != uint64(kind) || w.broken
	w.body(kind)
}

func (w *wkb) body(kind uint32) {
	w.text = append(w.text, '[')
	if kind == wkbPoint {
		w.text = append(appendFloat(w.text, math.Float64frombits(w.number(8)), 64), ',')
		w.text = append(appendFloat(w.text, math.Float64frombits(w.number(8)), 64), ']')
		return
	}
	for i, count := uint64(0), w.number(4); i < count && !w.broken; i++ {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if kind >= wkbPoints {
			w.geometry(kind - wkbPolygon)
		} else {
			w.body(kind - 1)
		}
	}
	w.text = append(w.text, ']')
}
