package wire

import (
	"context"
	"encoding/binary"
	"strconv"
	"time"
)

// A Query is one statement and what goes with it.
type Query struct {
	SQL      string
	Settings []Setting
	// Trace, if set, makes the server's spans part of the caller's trace.
	Trace *Trace
	// Observer, if set, is told what the server says while it works.
	Observer Observer
}

// A Setting changes how the server runs one query.
type Setting struct {
	Name, Value string
	// Important makes a server that does not know the setting fail, not ignore it.
	Important bool
}

// A Trace is a W3C trace context.
type Trace struct {
	TraceID [16]byte
	SpanID  [8]byte
	State   string
	Flags   byte
}

// An Observer hears what the server says besides results. Counts are increments.
type Observer interface {
	Log(priority int, source, text string)
	Progress(rowsWritten, bytesWritten uint64)
	Event(name string, count int64)
}

// Select runs a statement and returns its rows, if any, as text. See readValues.
// The statement can read external, unless that is nil, as a table of its name.
func (c *Conn) Select(ctx context.Context, q Query, external *Data) (rows [][]string, err error) {
	err = c.call(ctx, func() error {
		if err := c.sendQuery(q, external); err != nil {
			return err
		}
		for {
			block, err := c.nextBlock(q.Observer)
			if block == nil {
				return err
			}
			rows = append(rows, block.rows...)
		}
	})
	return rows, err
}

func (c *Conn) sendQuery(q Query, external *Data) error {
	return c.send(func() {
		c.writeQuery(q)
		if external != nil {
			c.writeData(external)
		}
		// This ends the external tables. The server waits for it, even in an INSERT.
		c.writeData(&Data{})
	})
}

func (c *Conn) writeQuery(q Query) {
	const stageComplete = 2
	w := c.out
	w.uvarint(clientQuery)
	w.string("") // the server picks the query's id
	c.writeClientInfo(q.Trace)
	c.writeSettings(q.Settings)
	if c.Revision >= revisionExternalRoles {
		w.string("\x00") // an empty list
	}
	if c.Revision >= revisionServerSecret {
		w.string("")
	}
	w.uvarint(stageComplete)
	w.byte(flag(c.options.Compression != None))
	w.string(q.SQL)
	if c.Revision >= revisionParameters {
		w.string("") // no parameters
	}
	c.endPacket()
}

func (c *Conn) writeSettings(settings []Setting) {
	for _, s := range settings {
		if c.Revision >= RevisionTextSettings {
			c.out.string(s.Name)
			c.out.byte(flag(s.Important))
			c.out.string(s.Value)
			continue
		}
		// An old server takes each value in its own type, and fails on a name that it
		// does not know. It has none of the features that our optional settings govern.
		if !s.Important {
			continue
		}
		c.out.string(s.Name)
		if n, err := strconv.Atoi(s.Value); err == nil {
			c.out.uvarint(n)
		} else {
			c.out.string(s.Value)
		}
	}
	c.out.string("")
}

func (c *Conn) writeClientInfo(trace *Trace) {
	const initialQuery, overTCP = 1, 1
	w := c.out
	// zeros writes fields that are empty, zero or false, if the revision has them.
	zeros := func(since, fields int) {
		if c.Revision >= since {
			clear(w.extend(fields))
		}
	}
	w.byte(initialQuery)
	zeros(OldestRevision, 2) // initial user and query id
	w.string("0.0.0.0:0")
	if c.Revision >= revisionStartTime {
		w.uint64(uint64(time.Now().UnixMicro()))
	}
	w.byte(overTCP)
	zeros(OldestRevision, 2) // system user and host name
	c.writeVersion()
	zeros(OldestRevision, 1) // quota key
	zeros(revisionDistributedDepth, 1)
	zeros(OldestRevision, 1) // patch
	if c.Revision >= revisionTrace {
		c.writeTrace(trace)
	}
	zeros(revisionParallelReplicas, 3)
	zeros(revisionScriptPosition, 2)
	zeros(revisionJWT, 1)
	zeros(revisionClientAgent, 1)
	zeros(revisionInternalQuery, 1)
	zeros(revisionCurrentRoles, 1)
}

func (c *Conn) writeTrace(trace *Trace) {
	c.out.byte(flag(trace != nil))
	if trace == nil {
		return
	}
	c.out.uint64(binary.BigEndian.Uint64(trace.TraceID[:8]))
	c.out.uint64(binary.BigEndian.Uint64(trace.TraceID[8:]))
	c.out.uint64(binary.BigEndian.Uint64(trace.SpanID[:]))
	c.out.string(trace.State)
	c.out.byte(trace.Flags)
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
