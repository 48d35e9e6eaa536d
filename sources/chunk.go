// Package sources defines the chunks of whole records that its subpackages
// read from files and Kafka. It knows nothing of column types or databases.
//
// A chunk's bytes belong to the source that made it. Decoders read them and
// never write to them, so a rejected record can be kept exactly as it came.
package sources

// A Span is the bytes Data[Start:End] of a chunk.
type Span struct{ Start, End uint32 }

// Of returns the span's bytes, without copying.
func (s Span) Of(data []byte) []byte { return data[s.Start:s.End:s.End] }

// Messages is a chunk of consecutive messages from one partition of a topic.
// Every span points into Data, which may hold other bytes between them.
type Messages struct {
	Topic     string
	Partition int32
	Data      []byte
	List      []Message
	Headers   []Header
}

// A Message is one record of a topic, with its envelope.
type Message struct {
	Offset     int64
	UnixMilli  int64
	Key, Value Span
	// The message's headers are Messages.Headers[FirstHeader:EndHeader].
	FirstHeader, EndHeader uint32
	// Null is not the same as empty: a null value is a tombstone.
	NullKey, NullValue bool
}

// A Header is one name and value in a message's envelope.
type Header struct {
	Name, Value Span
	NullValue   bool
}
