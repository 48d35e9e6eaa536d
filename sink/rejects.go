package sink

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// An OffsetFinder is a table that can say which messages it holds.
type OffsetFinder interface {
	// FindOffsets returns the distinct offsets that the matching rows have.
	FindOffsets(ctx context.Context, search OffsetSearch) ([]int64, error)
}

// An OffsetSearch matches the rows whose offset is in [From, To) and whose other
// columns, keyed by name, have the values spelled in Equal.
type OffsetSearch struct {
	Column   string
	From, To int64
	Equal    map[string]string
	// Current refuses the answer of a replica that is behind the others.
	Current bool
}

// A RejectKey identifies a row of a rejects table, and is its sort key.
type RejectKey struct {
	Topic     string
	Partition int32
	Offset    int64
	Batch     string
}

// A RejectedMessage is what a rejects table keeps of a message.
type RejectedMessage struct {
	RejectKey
	// Time is zero, and Key and Value are nil, where the table has NULL.
	Time          time.Time
	Key, Value    []byte
	Headers       string
	FormatVersion int
}

// A RejectsTable is a table of rejects that can be read back. Its columns are
// listed in docs/delivery.md.
type RejectsTable interface {
	// ReadRejects returns up to limit of a pipeline's rejects that sort after the key.
	ReadRejects(ctx context.Context, pipeline string, after RejectKey, limit int) ([]RejectedMessage, error)
	// DeleteRejects removes rejects, within tx if the database is a Transactor.
	DeleteRejects(ctx context.Context, tx Tx, keys []RejectKey) error
}

// ParseRejects reads rows of text: the key's four columns, the time in Unix
// milliseconds, the message's key and value as "x" and hex digits, the headers
// and the format's version. NULL is the empty string.
func ParseRejects(rows [][]string) ([]RejectedMessage, error) {
	var problem error
	number := func(text string) int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		problem = errors.Join(problem, err)
		return n
	}
	bytes := func(text string) []byte {
		if text == "" {
			return nil
		}
		data, err := hex.AppendDecode([]byte{}, []byte(text[1:]))
		problem = errors.Join(problem, err)
		return data
	}
	messages := make([]RejectedMessage, len(rows))
	for i, row := range rows {
		messages[i] = RejectedMessage{
			RejectKey: RejectKey{Topic: row[0], Partition: int32(number(row[1])), Offset: number(row[2]), Batch: row[3]},
			Key:       bytes(row[5]), Value: bytes(row[6]), Headers: row[7], FormatVersion: int(number(row[8])),
		}
		if row[4] != "" {
			messages[i].Time = time.UnixMilli(number(row[4]))
		}
		if problem != nil {
			return nil, fmt.Errorf("reading the rejects: %w", problem)
		}
	}
	return messages, nil
}
