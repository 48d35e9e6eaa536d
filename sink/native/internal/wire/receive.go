package wire

import (
	"slices"
	"strconv"
	"strings"
)

// nextBlock reads up to the next block of data. It returns nil at the end of the query.
func (c *Conn) nextBlock(observer Observer) (*textBlock, error) {
	r, side := c.in, c.in
	if c.Revision >= revisionFramedLogs {
		side = c.blockIn
	}
	for {
		code := r.uvarint()
		if err := c.readError(); err != nil {
			return nil, err
		}
		switch code {
		case serverEndOfStream:
			return nil, nil
		case serverException:
			return nil, c.readException()
		case serverData:
			block := c.readBlock(c.blockIn)
			if err := c.readError(); err != nil {
				return nil, err
			}
			return block, nil
		case serverTotals, serverExtremes:
			c.readBlock(c.blockIn)
		case serverProgress:
			c.readProgress(observer)
		case serverProfileInfo:
			c.skipProfileInfo()
		case serverLog, serverProfileEvents:
			if block := c.readBlock(side); observer != nil && c.readError() == nil {
				report(observer, code, block)
			}
		case serverTableColumns:
			side.string()
			side.string()
		case serverTimezone:
			// The session's zone, which does not bear on the instants that we send.
			r.string()
		default:
			return nil, protocolErrorf("the server sent packet %d, which is not known here", code)
		}
	}
}

func (c *Conn) readError() error {
	if c.in.err != nil {
		return c.in.err
	}
	return c.blockIn.err
}

func (c *Conn) readException() error {
	var outermost *Exception
	for more := true; more; more = c.in.uint(1) != 0 {
		code := int32(c.in.uint(4))
		class, message := c.in.string(), c.in.string()
		c.in.string() // stack trace
		if outermost == nil {
			outermost = &Exception{Code: int(code), Message: strings.TrimPrefix(message, class+": ")}
			outermost.InView = strings.Contains(message, "while pushing to view")
		}
	}
	if c.in.err != nil {
		return c.in.err
	}
	return outermost
}

func (c *Conn) readProgress(observer Observer) {
	r := c.in
	for range 3 { // rows and bytes read, total rows
		r.uvarint()
	}
	if c.Revision >= revisionTotalBytes {
		r.uvarint()
	}
	if c.Revision >= revisionWriteProgress {
		if rows, bytes := r.uvarint(), r.uvarint(); observer != nil {
			observer.Progress(rows, bytes)
		}
	}
	if c.Revision >= revisionElapsed {
		r.uvarint()
	}
}

func (c *Conn) skipProfileInfo() {
	fields := 6 // counts and flags; a flag reads as a one-byte count
	if c.Revision >= revisionAggregatedRows {
		fields += 2
	}
	for range fields {
		c.in.uvarint()
	}
}

// report passes on the rows of a Log or ProfileEvents packet.
func report(observer Observer, code uint64, block *textBlock) {
	for _, row := range block.rows {
		field := func(name string) string {
			if i := slices.IndexFunc(block.headings, func(h Heading) bool { return h.Name == name }); i >= 0 {
				return row[i]
			}
			return ""
		}
		if code == serverLog {
			priority, _ := strconv.Atoi(field("priority"))
			observer.Log(priority, field("source"), field("text"))
		} else if field("type") == "increment" && field("thread_id") == "0" { // the sum over threads
			count, _ := strconv.ParseInt(field("value"), 10, 64)
			observer.Event(field("name"), count)
		}
	}
}
