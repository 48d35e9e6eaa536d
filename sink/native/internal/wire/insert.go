package wire

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// explainWait is how long, after a failure to send, we listen for an exception that explains it.
const explainWait = time.Second

// A SchemaError says that the server expects other columns than those at hand.
type SchemaError struct{ Have, Want Heading }

func (e *SchemaError) Error() string {
	return fmt.Sprintf("column %q of type %s is now %q of type %s", e.Have.Name, e.Have.Type, e.Want.Name, e.Want.Type)
}

// Insert runs an INSERT that takes data as its one block. After an error, delivered
// says whether the server may have had the whole block: if not, it stored nothing.
func (c *Conn) Insert(ctx context.Context, q Query, data *Data) (delivered bool, err error) {
	err = c.call(ctx, func() error {
		if err := c.sendQuery(q, nil); err != nil {
			return err
		}
		if err := c.checkSchema(q, data); err != nil {
			return err
		}
		// The server may fail, or talk, before it has read everything.
		outcome := make(chan error, 1)
		go func() { outcome <- c.awaitEnd(q.Observer) }()
		sendErr := c.send(func() {
			c.writeBlock(data)
			c.out.flush()
			delivered = c.out.err == nil
			c.endPacket()
			c.writeData(&Data{})
		})
		if sendErr != nil {
			defer time.AfterFunc(explainWait, c.Close).Stop()
		}
		return explained(sendErr, <-outcome)
	})
	return delivered, err
}

// InsertBlind is Insert in one round trip: it sends the rows before it has seen which columns the
// server expects. The server may cast them, so it is only for a table whose columns never change.
func (c *Conn) InsertBlind(ctx context.Context, q Query, data *Data) error {
	return c.call(ctx, func() error {
		sendErr := c.send(func() {
			c.writeQuery(q)
			c.writeData(&Data{})
			c.writeData(data)
			c.writeData(&Data{})
		})
		if sendErr != nil {
			defer time.AfterFunc(explainWait, c.Close).Stop()
		}
		err := c.checkSchema(q, data)
		if err == nil {
			err = c.awaitEnd(q.Observer)
		}
		return explained(sendErr, err)
	})
}

// explained prefers what the server said to the failure to send that it caused.
func explained(sendErr, answer error) error {
	if sendErr != nil && (answer == nil || errors.Is(answer, net.ErrClosed)) {
		return sendErr
	}
	return answer
}

func (c *Conn) checkSchema(q Query, data *Data) error {
	schema, err := c.nextBlock(q.Observer)
	if err != nil {
		return err
	}
	if schema == nil || len(schema.headings) != len(data.Columns) {
		return ProtocolError("the server did not ask for the insert's columns")
	}
	for i, want := range schema.headings {
		if have := data.Columns[i].Heading; have != want {
			return &SchemaError{Have: have, Want: want}
		}
	}
	return nil
}

func (c *Conn) awaitEnd(observer Observer) error {
	block, err := c.nextBlock(observer)
	if block != nil {
		err = ProtocolError("the server sent rows in answer to an insert")
	}
	if err != nil {
		c.Close() // frees the writer
	}
	return err
}
