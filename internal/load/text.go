package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/zeebo/xxh3"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/sniff"
	"millrace/sources/file"
)

var (
	errEndlessRecord = recordError{fmt.Errorf("the record is longer than %s; look for a quote or bracket that is never closed",
		humanize.IBytes(convert.MaxRecord))}
	errOpenArray     = errors.New("the file ends before its JSON array does, so it may have been cut short; get the whole file, or add the closing ]")
	errGrewMidRecord = recordError{errors.New("an earlier run stored this line before it was complete; " +
		"delete that row, put a line end where the file then ended, and give the rest its own row")}
)

// A textInput is CSV, TSV or JSON. Its positions count bytes of UTF-8, header included.
type textInput struct {
	content    *file.Content
	reader     io.Reader
	plan       *convert.Plan
	layout     *layout
	readAs     string
	chunkBytes int
	rowLimit   *rowLimit // nil if no chunk can have too many rows
	keepChunks bool

	position int64
	// ahead has the bytes after position that have been read.
	ahead *[]byte
	// headerBytes and headerLines are what the next piece must pass over.
	headerBytes, headerLines int
	midLine                  bool // the last piece did not end its line
	// isArray says that the file is one JSON array, and closed that the pieces so far end in a bracket.
	isArray, closed bool
}

var aheadBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (l *loader) openText(ctx context.Context, source *file.Source, content *file.Content, recorded string) (input, error) {
	t := &textInput{
		content: content, reader: content.Text(l.Encoding), chunkBytes: l.Tuning.ChunkBytes, keepChunks: l.RejectsFile != "",
		ahead: aheadBuffers.Get().(*[]byte),
	}
	head, found, err := l.detect(t.reader, t.ahead, sniff.File{Name: content.Name, Reopen: l.reopener(ctx, source)})
	if err != nil || len(head.Head) == 0 {
		return t, err
	}
	if head.Whole && source.Path != "" { // a pipe may be read again, after it has served to design a table
		t.reader = strings.NewReader("")
		content.Close()
	}
	if l.schema == nil {
		return t, l.inference.AddFile(head, found)
	}
	m, err := l.readAs(recorded, found.Options, found.Start)
	if err != nil {
		return t, err
	}
	t.readAs = l.readingOf(m, found.Start)
	for _, note := range found.Notes {
		l.noteFile("%s: %s", source.Name, note)
	}
	t.headerBytes, t.headerLines, t.isArray = found.Start, found.Lines, m.Array
	t.layout, t.rowLimit = layoutOf(m.Options), newRowLimit(m.Options, t.chunkBytes, l.blockRows)
	t.plan, err = l.plan(m, source.Partitions(), func() []string {
		return fieldNames(m.Options, head.Head[found.Start:])
	})
	return t, err
}

func (t *textInput) next(w *worker, b bound) (piece, error) {
	data, end, err := t.cut(w, b)
	switch {
	case err != nil:
		return nil, err
	case end == 0 && t.isArray && !t.closed:
		return nil, errOpenArray
	case end == 0:
		t.finish()
		return nil, io.EOF
	case t.midLine && data[0] != '\n' && data[0] != '\r':
		return nil, errGrewMidRecord
	}
	if t.rowLimit != nil && !b.exact {
		start := min(t.headerBytes, end)
		end = start + t.rowLimit.shorten(data[start:end], t.plan)
		t.chunkBytes = min(2*end, t.rowLimit.chunkBytes)
	}
	*t.ahead = slices.Insert(*t.ahead, 0, data[end:]...)
	t.position += int64(end)
	p := &textPiece{input: t, data: data[:end], position: t.position, first: t.position == int64(end), headerBytes: min(t.headerBytes, end)}
	if t.headerBytes -= p.headerBytes; t.headerBytes == 0 {
		p.headerLines, t.headerLines = t.headerLines, 0
	}
	if text := bytes.TrimRight(p.data, " \t\r\n"); len(text) > 0 {
		t.closed = text[len(text)-1] == ']'
	}
	t.midLine = t.layout.Format != formatNames[convert.JSON] && data[end-1] != '\n' && data[end-1] != '\r'
	p.midLine = t.midLine
	return p, nil
}

// cut reads into the worker's buffer until data[:end] is a piece.
func (t *textInput) cut(w *worker, b bound) (data []byte, end int, err error) {
	data = w.buffer[:0]
	for size := t.chunkBytes; ; size *= 2 {
		left := b.end - t.position
		bounded := b.end > 0 && (b.exact || left <= int64(size))
		if bounded {
			size = int(left)
		}
		data, err = t.fill(data, size)
		if w.buffer = data; err != nil || bounded || len(data) < size {
			return data, len(data), err
		}
		records := data[min(t.headerBytes, len(data)):]
		if n := t.plan.Cut(records); n > 0 {
			return data, len(data) - len(records) + n, nil
		}
		if len(records) > convert.MaxRecord {
			return nil, 0, errEndlessRecord
		}
	}
}

// fill extends data to size bytes, or to the end of the input.
func (t *textInput) fill(data []byte, size int) ([]byte, error) {
	if t.ahead == nil {
		return data, nil
	}
	have, ahead := len(data), *t.ahead
	data = slices.Grow(data, size-have)[:size]
	copied := copy(data[have:], ahead)
	*t.ahead = ahead[:copy(ahead, ahead[copied:])]
	have += copied
	n, err := file.Fill(t.reader, data[have:])
	return data[:have+n], err
}

// finish frees the file and its buffers at the end of the input, long before the last piece is released.
func (t *textInput) finish() {
	if t.ahead != nil {
		aheadBuffers.Put(t.ahead)
		t.ahead, t.reader = nil, nil
		if t.plan != nil {
			t.content.Close()
		}
	}
}

func (t *textInput) place(record int64) string { return ":" + strconv.FormatInt(record+1, 10) }
func (t *textInput) reading() string           { return t.readAs }
func (t *textInput) close()                    { t.finish() }

// A rowLimit keeps short records for a wide table from making a huge block.
type rowLimit struct {
	rows, chunkBytes int
	mark             []byte // occurs at least once in each record
}

func newRowLimit(options convert.Options, chunkBytes, rows int) *rowLimit {
	// Counting costs time, so it is spared where even the shortest records would make a tolerable block.
	const shortestRecord, tolerable = len("{}\n"), 8
	if chunkBytes/max(shortestRecord, len(options.Header)) <= tolerable*rows {
		return nil
	}
	mark := "\n"
	if options.Format == convert.JSON {
		mark = "{"
	} else if options.BareCR {
		mark = "\r"
	}
	return &rowLimit{rows: rows, chunkBytes: chunkBytes, mark: []byte(mark)}
}

// shorten returns the length of a run of whole records that is near enough to the limit.
func (l *rowLimit) shorten(records []byte, plan *convert.Plan) int {
	for bytes.Count(records, l.mark) > l.rows {
		n := plan.Cut(records[:len(records)/2])
		for size := len(records) / 2; n == 0 && size < len(records)-1; n = plan.Cut(records[:size]) {
			size += (len(records) - size) / 2 // the first record is long
		}
		if n == 0 {
			break
		}
		records = records[:n]
	}
	return len(records)
}

type textPiece struct {
	input                    *textInput
	data                     []byte // in the worker's buffer until decoded
	position                 int64
	headerBytes, headerLines int
	first, midLine           bool
	sample                   []uint64 // of a first piece; see edit.go
}

func (p *textPiece) end() int64   { return p.position }
func (p *textPiece) hash() uint64 { return xxh3.Hash(p.data) }
func (p *textPiece) held() int    { return len(p.data) }
func (p *textPiece) release()     {}

func (p *textPiece) decode(w *worker) (convert.Result, error) {
	records := p.data[p.headerBytes:]
	result := w.decoder(p.input.plan).Decode(records)
	shiftLines(&result, p.headerLines)
	if origins := result.Block.Origins; p.first {
		p.sample = hashRecords(records, origins[:min(len(origins), sampledRecords)])
	}
	if p.data = nil; cap(w.buffer) > 4*chunkBytes {
		w.buffer = nil // one huge record is no reason to keep its room
	}
	if p.input.keepChunks {
		p.data = bytes.Clone(records) // the server may yet refuse any row
	}
	return result, nil
}

func (p *textPiece) record(origin batch.Origin) ([]byte, *layout) {
	return recordText(p.data, origin), p.input.layout
}

// recordText returns a record without its line end.
func recordText(records []byte, origin batch.Origin) []byte {
	return bytes.TrimRight(records[origin.Start:origin.End], "\r\n")
}

// shiftLines counts lines that came before the decoded records.
func shiftLines(result *convert.Result, lines int) {
	if lines == 0 {
		return
	}
	result.Lines += lines
	for i := range result.Block.Origins {
		result.Block.Origins[i].Record += uint32(lines)
	}
	for i := range result.Rejects {
		result.Rejects[i].Origin.Record += uint32(lines)
	}
}
