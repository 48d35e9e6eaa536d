package pgcopy

import (
	"cmp"
	"context"
	"crypto/rand"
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

// A pipeline sends each row as a Bind and an Execute, with one Sync at the end.
type pipeline struct {
	table *Table
	wire  *pgconn.Pipeline
	// prefix makes the statements' names unique on a pooler's connection.
	prefix   string
	prepared map[*shape]*prepared
	// unread counts the requests of the last window, and queued those of this one.
	unread, queued, queuedBytes int

	params [][]byte
}

type prepared struct {
	name    string
	formats []int16
	encoder *encoder
}

// pipe writes rows in the order given.
func (tx *Tx) pipe(ctx context.Context, t *Table, runs []run) error {
	if len(runs) == 0 {
		return nil
	}
	p := &pipeline{
		table: t, wire: tx.conn.StartPipeline(ctx),
		prefix: "millrace_" + rand.Text() + "_", prepared: map[*shape]*prepared{},
	}
	err := p.sendAll(ctx, runs)
	// After an error the server skips to the Sync, so the statements are closed
	// after it. That works in a failed transaction too.
	p.wire.SendPipelineSync()
	for _, statement := range p.prepared {
		p.wire.SendDeallocate(statement.name)
	}
	if err = cmp.Or(err, p.wire.Sync(), p.wire.Close()); err != nil {
		return classify(ctx, err)
	}
	return nil
}

func (p *pipeline) sendAll(ctx context.Context, runs []run) error {
	for _, r := range runs {
		statement := p.prepare(r.shape)
		for values := range statement.encoder.each(r.span) {
			p.queue(statement, values)
			if p.queued < windowRequests && p.queuedBytes < windowBytes {
				continue
			}
			if err := cmp.Or(ctx.Err(), p.sendWindow()); err != nil {
				return err
			}
		}
	}
	if err := p.sendWindow(); err != nil {
		return err
	}
	return p.readWindow()
}

func (p *pipeline) prepare(sh *shape) *prepared {
	if statement, ok := p.prepared[sh]; ok {
		return statement
	}
	statement := &prepared{encoder: newEncoder(p.table, sh.given)}
	if len(p.prepared) < maxPrepared {
		statement.name = p.prefix + strconv.Itoa(len(p.prepared))
		p.prepared[sh] = statement
	}
	var oids []uint32
	for _, i := range sh.given {
		oid, format := p.table.columns[i].parameterType()
		oids, statement.formats = append(oids, oid), append(statement.formats, format)
	}
	p.wire.SendPrepare(statement.name, p.table.statementSQL(sh, ""), oids)
	p.queued++
	return statement
}

func (p *pipeline) queue(statement *prepared, values []byte) {
	p.params = p.params[:0]
	for rest := values; len(rest) > 0; {
		var value []byte
		if length := be.Uint32(rest); length != nullLength {
			value = rest[4 : 4+length]
		}
		p.params, rest = append(p.params, value), rest[4+len(value):]
	}
	p.wire.SendQueryPrepared(statement.name, p.params, statement.formats, nil)
	p.queued++
	p.queuedBytes += len(values)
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
