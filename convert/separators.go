package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"millrace/convert/internal/kernel"
	"millrace/convert/internal/scan"
)

// separators is the syntax of CSV or TSV. Its methods are the careful reading,
// byte by byte, which defines what a record is.
type separators struct {
	kernel             kernel.Dialect
	delimiter, lineEnd byte
	quotes             bool
}

func separatorsOf(options Options) (separators, error) {
	s := separators{kernel.CSV, cmp.Or(options.Delimiter, ','), '\n', !options.Verbatim}
	if options.Format == TSV {
		s = separators{kernel.TSV, cmp.Or(options.Delimiter, '\t'), '\n', false}
	}
	if options.BareCR {
		s.lineEnd = '\r'
	}
	if s.delimiter >= 0x80 || strings.IndexByte("\"\\\r\n", s.delimiter) >= 0 {
		return s, fmt.Errorf("%q cannot separate fields; use another ASCII character", s.delimiter)
	}
	return s, nil
}

var (
	unclosedQuote  = &Reject{Reason: kernel.Syntax, Problem: "a quoted field is never closed", Fix: `close it, and write a quote inside it as ""`}
	textAfterQuote = &Reject{Reason: kernel.Syntax, Problem: "a quoted field goes on after its closing quote", Fix: `write a quote inside it as "", or check the separator`}
)

// record reads the record at data[start:]. It appends the first few fields to
// cells and counts them all. end is the place of the line end, or len(data).
func (s separators) record(data []byte, start int, cells []kernel.Cell, few int) (_ []kernel.Cell, count, end int, fault *Reject) {
	for end = start - 1; count == 0 || end < len(data) && data[end] == s.delimiter; count++ {
		var cell kernel.Cell
		if s.quotes && scan.At(data, end+1) == '"' {
			var problem *Reject
			cell, end, problem = s.quotedField(data, end+1)
			fault = cmp.Or(fault, problem)
		} else {
			cell, end = s.bareField(data, end+1)
		}
		if count < few {
			cells = append(cells, cell)
		}
	}
	return cells, count, end, fault
}

func (s separators) bareField(data []byte, start int) (cell kernel.Cell, end int) {
	var flags uint32
	textEnd := start
	for end = start; end < len(data) && data[end] != s.delimiter && data[end] != s.lineEnd; end++ {
		if data[end] == '\\' && s.kernel == kernel.TSV {
			flags, end = kernel.Escaped, min(end+1, len(data)-1)
		}
		textEnd = end + 1
	}
	// Text mode on Windows doubles the carriage return of a writer that adds its own.
	for textEnd > start && data[textEnd-1] == '\r' && scan.At(data, end) != s.delimiter {
		textEnd--
	}
	return kernel.Cell{Start: uint32(start), Size: uint32(textEnd-start) | flags}, end
}

func (s separators) quotedField(data []byte, start int) (cell kernel.Cell, end int, fault *Reject) {
	closing, doubled := closingQuote(data, start+1)
	if closing == len(data) {
		return cell, len(data), unclosedQuote
	}
	cell = kernel.Cell{Start: uint32(start + 1), Size: uint32(closing-start-1) | kernel.Quoted}
	if doubled {
		cell.Size |= kernel.Escaped
	}
	after, end := s.bareField(data, closing+1)
	if len(bytes.TrimLeft(after.Raw(data), " ")) > 0 {
		fault = textAfterQuote
	}
	return cell, end, fault
}

// closingQuote returns the place of the first quote from i that is not doubled, or len(data).
func closingQuote(data []byte, i int) (at int, doubled bool) {
	for ; ; i, doubled = i+2, true {
		skipped := bytes.IndexByte(data[i:], '"')
		if skipped < 0 {
			return len(data), doubled
		}
		if i += skipped; scan.At(data, i+1) != '"' {
			return i, doubled
		}
	}
}

// Fields returns the text of the fields of the CSV or TSV record at the start of
// data, and the record's length with its line end. The error is a *Reject if the
// record is malformed, and then the length still holds. Of a record with too many
// fields it returns one more than MaxFields.
func Fields(data []byte, options Options) (fields []string, length int, err error) {
	s, err := separatorsOf(options)
	if err != nil {
		return nil, 0, err
	}
	var room [32]kernel.Cell
	cells, _, end, fault := s.record(data, 0, room[:0], MaxFields+1)
	length = min(end+1, len(data))
	if fault = cmp.Or(fault, checkRecord(data[:end])); fault != nil {
		return nil, length, fault
	}
	reader := kernel.Reader{Spellings: &options.Values}
	fields = make([]string, 0, len(cells))
	for _, cell := range cells {
		text, _ := reader.Text(kernel.Input{Data: data, Dialect: s.kernel}, cell)
		fields = append(fields, string(text))
	}
	return fields, length, nil
}

// cut implements Plan.Cut.
func (s separators) cut(data []byte) int {
	if s.kernel == kernel.TSV {
		for end := len(data); ; {
			end = bytes.LastIndexByte(data[:end], s.lineEnd)
			if end < 0 || (end-len(bytes.TrimRight(data[:end], `\`)))%2 == 0 {
				return end + 1
			}
		}
	}
	if !s.quotes {
		return bytes.LastIndexByte(data, s.lineEnd) + 1
	}
	// Reading quotes from the start is one more pass over the data, so first look
	// near the end for a place that is certain to be outside them.
	const nearEnd = 4 << 10
	if from := s.outsideQuotes(data, max(len(data)-nearEnd, 1)); from > 0 {
		if cut := s.lastRecordEnd(data, from); cut > 0 {
			return cut
		}
	}
	return s.lastRecordEnd(data, 0)
}

// outsideQuotes returns a place from i on that no quoted field spans, or 0. A lone
// quote after an ordinary character either closes a field or is a character in a bare one.
func (s separators) outsideQuotes(data []byte, i int) int {
	for ; i < len(data)-1; i++ {
		skipped := bytes.IndexByte(data[i:len(data)-1], '"')
		if skipped < 0 {
			break
		}
		if i += skipped; !s.separates(data[i-1]) && data[i-1] != '"' && data[i+1] != '"' {
			return i + 1
		}
	}
	return 0
}

func (s separators) separates(c byte) bool { return c == s.delimiter || c == s.lineEnd }

// lastRecordEnd reads on from a place outside quotes, and returns the place
// after the last line end that is outside them too, or 0.
func (s separators) lastRecordEnd(data []byte, from int) (cut int) {
	for from < len(data) {
		quote := len(data)
		if skipped := bytes.IndexByte(data[from:], '"'); skipped >= 0 {
			quote = from + skipped
		}
		if at := bytes.LastIndexByte(data[from:quote], s.lineEnd); at >= 0 {
			cut = from + at + 1
		}
		if quote < len(data) && (quote == 0 || s.separates(data[quote-1])) {
			quote, _ = closingQuote(data, quote+1)
		}
		from = quote + 1
	}
	return cut
}
