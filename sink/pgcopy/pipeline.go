package pgcopy

import (
	"cmp"
	"context"
	"crypto/rand"
	"hash/maphash"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// A window of requests is sent before the replies to the last are read, so the
	// server always has work. Two windows of replies fit in a socket's buffer.
	windowBytes, windowRequests = 128 << 10, 256
	// maxPrepared bounds the server's memory where rows have very many shapes.
	maxPrepared = 256
)

// A pipeline sends rows as Bind and Execute messages, with one Sync at the end.
type pipeline struct {
	table *Table
	wire  *pgconn.Pipeline
	// prefix makes the statements' names unique on a pooler's connection.
	prefix   string
	prepared map[statementKey]*statement
	// unread counts the requests of the last window, and queued those of this one.
	unread, queued, queuedBytes int

	// The rows that wait for a statement have one shape and different keys.
	shape       *shape
	maxRows     int
	values, key rowEncoder
	encoded     []byte
	ends        []int // of each row in encoded
	hashes      []uint64
	seed        maphash.Seed

	scratch []byte
	params  [][]byte
}

type statementKey struct {
	shape *shape
	rows  int
}

type statement struct {
	name    string
	formats []int16
}

// sendStatements writes rows by INSERT, UPDATE and DELETE.
func (tx *Tx) sendStatements(ctx context.Context, s *shaper) error {
	p := &pipeline{
		table: s.table, wire: tx.conn.StartPipeline(ctx), seed: maphash.MakeSeed(),
		prefix: "millrace_" + rand.Text() + "_", prepared: map[statementKey]*statement{},
		key: rowEncoder{table: s.table, columns: s.table.key},
	}
	err := p.sendAll(ctx, s)
	// After an error the server skips to the Sync, so the statements are closed
	// after it. That works in a failed transaction too.
	p.wire.SendPipelineSync()
	for _, prepared := range p.prepared {
		p.wire.SendDeallocate(prepared.name)
	}
	if err = cmp.Or(err, p.wire.Sync(), p.wire.Close()); err != nil {
		return classify(ctx, err)
	}
	return nil
}

func (p *pipeline) sendAll(ctx context.Context, s *shaper) error {
	runs := s.runs
	if !s.orderMatters() {
		runs = nil
		for _, sh := range s.shapes {
			for _, part := range sh.rows {
				runs = append(runs, run{part, sh})
			}
		}
	}
	for _, r := range runs {
		p.switchTo(r.shape)
		for row := r.from; row < r.to; row++ {
			p.add(r, row)
			if p.queued < windowRequests && p.queuedBytes < windowBytes {
				continue
			}
			if err := cmp.Or(ctx.Err(), p.sendWindow()); err != nil {
				return err
			}
		}
	}
	p.queueRows()
	if err := p.sendWindow(); err != nil {
		return err
	}
	return p.readWindow()
}

func (p *pipeline) switchTo(sh *shape) {
	if sh != p.shape {
		p.queueRows()
		p.shape, p.maxRows = sh, p.table.statementRows(sh)
		p.values = rowEncoder{table: p.table, columns: sh.given, sources: p.values.sources}
	}
}

func (p *pipeline) add(r run, row int) {
	if p.table.upsert && p.maxRows > 1 {
		p.scratch = appendValues(p.scratch[:0], p.key.sourcesOf(r.block), row)
		hash := maphash.Bytes(p.seed, p.scratch)
		if slices.Contains(p.hashes, hash) {
			p.queueRows()
		}
		p.hashes = append(p.hashes, hash)
	}
	p.encoded = appendValues(p.encoded, p.values.sourcesOf(r.block), row)
	p.ends = append(p.ends, len(p.encoded))
	if len(p.ends) == p.maxRows || len(p.encoded) >= windowBytes {
		p.queueRows()
	}
}

// queueRows queues the waiting rows, in statements of only a few sizes.
func (p *pipeline) queueRows() {
	start, size := 0, p.maxRows
	for ends := p.ends; len(ends) > 0; ends = ends[size:] {
		for size > len(ends) {
			size = max(1, size/4)
		}
		p.queue(size, p.encoded[start:ends[size-1]])
		start = ends[size-1]
	}
	p.encoded, p.ends, p.hashes = p.encoded[:0], p.ends[:0], p.hashes[:0]
}

func (p *pipeline) queue(rows int, encoded []byte) {
	prepared := p.prepare(rows)
	p.queued++
	p.queuedBytes += len(encoded)
	p.params = p.params[:0]
	for len(encoded) > 0 {
		var value []byte
		if length := be.Uint32(encoded); length != nullLength {
			value = encoded[4 : 4+length]
		}
		p.params, encoded = append(p.params, value), encoded[4+len(value):]
	}
	p.wire.SendQueryPrepared(prepared.name, p.params, prepared.formats, nil)
}

func (p *pipeline) prepare(rows int) *statement {
	key := statementKey{p.shape, rows}
	if prepared, ok := p.prepared[key]; ok {
		return prepared
	}
	prepared := &statement{}
	if len(p.prepared) < maxPrepared {
		prepared.name = p.prefix + strconv.Itoa(len(p.prepared))
		p.prepared[key] = prepared
	}
	var oids []uint32
	for range rows {
		for _, i := range p.shape.given {
			oid, format := p.table.columns[i].parameterType()
			oids, prepared.formats = append(oids, oid), append(prepared.formats, format)
		}
	}
	p.wire.SendPrepare(prepared.name, p.table.statementSQL(p.shape, rows), oids)
	p.queued++
	return prepared
}

func (p *pipeline) sendWindow() error {
	p.wire.SendFlushRequest()
	if err := p.wire.Flush(); err != nil {
		return err
	}
	err := p.readWindow()
	p.unread, p.queued, p.queuedBytes = p.queued, 0, 0
	return err
}

func (p *pipeline) readWindow() error {
	for ; p.unread > 0; p.unread-- {
		result, err := p.wire.GetResults()
		if reader, ok := result.(*pgconn.ResultReader); ok {
			_, err = reader.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
