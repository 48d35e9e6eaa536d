package kernel

import (
	"bytes"
	"slices"
	"strings"
	"unsafe"
)

// A Reader gets the text that a cell stands for.
type Reader struct {
	Spellings *Spellings
	scratch   []byte
}

// Text returns a cell's text with its escapes undone, which is good until the
// next call. If the cell has no text, the note says why.
func (r *Reader) Text(in Input, c Cell) ([]byte, Note) {
	switch {
	case c.Size&Absent != 0:
		return nil, Note{Kind: IsAbsent}
	case c.Size&Null != 0:
		return nil, Note{Kind: IsNull}
	}
	text := c.Raw(in.Data)
	if c.Size&Quoted == 0 && (in.Dialect == CSV || in.Dialect == TSV) {
		if string(text) == `\N` || r.isChosenNull(text) {
			return nil, Note{Kind: IsNull}
		}
		if len(text) == 0 && in.Dialect == CSV {
			return nil, Note{Kind: IsEmpty}
		}
	}
	if c.Size&Escaped == 0 {
		return text, Note{}
	}
	var problem *Problem
	switch {
	case in.Dialect == CSV:
		r.scratch, _ = doubledQuote.AppendUnescaped(r.scratch[:0], text, '"')
	case in.Dialect == TSV || in.Data[c.Start-1] == '\'':
		var stray bool
		if r.scratch, stray = appendUnslashed(r.scratch[:0], text); in.Dialect == TSV && (stray || r.Spellings.UnsureEscapes && HasDrivePath(text)) {
			problem = strayBackslash
		}
	default:
		r.scratch, problem = AppendJSONText(r.scratch[:0], text)
	}
	return r.scratch, refuse(problem)
}

// value is Text for a column that is not text: spaces around the value do not
// count, and there are more ways to spell null.
func (r *Reader) value(in Input, c Cell) ([]byte, Note) {
	text, note := r.Text(in, c)
	if note.Kind == IsEmpty {
		note.Kind = IsNull
	}
	if note.Kind != None {
		return nil, note
	}
	text = bytes.TrimSpace(text)
	if len(text) == 0 && (in.Dialect == CSV || in.Dialect == TSV) || r.spellsNull(text) {
		return nil, Note{Kind: IsNull}
	}
	return text, Note{}
}

func (r *Reader) spellsNull(text []byte) bool {
	if r.Spellings.Nulls != nil {
		return r.isChosenNull(text)
	}
	return len(text) <= 4 && (isWord(text, "null", "na", "n/a") || string(text) == `\N`)
}

func (r *Reader) isChosenNull(text []byte) bool {
	return slices.Contains(r.Spellings.Nulls, view(text))
}

// refuse returns the note for a problem, which may be nil.
func refuse(problem *Problem) Note {
	if problem == nil {
		return Note{}
	}
	return Note{Kind: IsBad, Problem: problem}
}

// view returns text as a string that aliases it.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// isWord reports whether text is one of words, in any letter case.
func isWord(text []byte, words ...string) bool {
	for _, word := range words {
		if len(word) == len(text) && strings.EqualFold(view(text), word) {
			return true
		}
	}
	return false
}
