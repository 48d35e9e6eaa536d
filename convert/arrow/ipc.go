package arrow

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"millrace/convert/internal/cast"
)

const (
	fileMark     = "ARROW1"
	continuation = "\xff\xff\xff\xff"
)

// IsFile reports whether data that starts with head is in the IPC file format, also called Feather.
func IsFile(head []byte) bool { return bytes.HasPrefix(head, []byte(fileMark+"\x00\x00")) }

// IsStream does so for the IPC stream format. Streams from before Arrow 0.15 lack
// the first mark, but their first message starts as every flatbuffer does.
func IsStream(head []byte) bool {
	head, marked := bytes.CutPrefix(head, []byte(continuation))
	if len(head) < 8 {
		return false
	}
	size, root := binary.LittleEndian.Uint32(head), binary.LittleEndian.Uint32(head[4:])
	return size%4 == 0 && root%4 == 0 && root > 0 && root < size && (marked || root <= 32 && size < 1<<24)
}

// batches yields the record batches of IPC data. Its methods run under cast.Guard.
type batches struct {
	schema *arrow.Schema
	// next returns a batch for the caller to release, or nil at the end.
	next  func() arrow.RecordBatch
	close func()
}

// must passes on the library's errors as the panics that many of them began as.
func must[T any](value T, err error) T {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		cutShort()
	}
	if failure, ok := errors.AsType[readError](err); ok {
		cast.Refuse("%s", failure.Error()) // not wrapped, lest an EOF inside it pass for the end
	}
	return cast.Must(value, err)
}

func cutShort() { cast.Refuse("the Arrow data is cut short; fetch or write it again") }

// A readError is a failure to read, which says nothing of the data.
type readError struct{ error }

type markedReader struct{ io.Reader }

func (r markedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		err = readError{err}
	}
	return n, err
}

func optionsFor(allocator memory.Allocator, swap bool) []ipc.Option {
	return []ipc.Option{ipc.WithAllocator(allocator), ipc.WithBodySizeLimit(0), ipc.WithEnsureNativeEndian(swap)}
}

// openBytes reads a file or a stream where it lies. Only data of the other byte
// order is copied, because the library turns that around in place.
func openBytes(data []byte, allocator memory.Allocator) batches {
	options := optionsFor(allocator, false)
	var b batches
	if IsFile(data) {
		checkEnd(data[max(len(data)-len(fileMark), 0):])
		b = fileBatches(must(ipc.NewMappedFileReader(data, options...)))
	} else {
		messages := &byteMessages{data}
		b = streamBatches(func() ipc.MessageReader { return messages }, func() bool { return len(messages.rest) > 0 }, options)
	}
	if b.schema.IsNativeEndian() {
		return b
	}
	if b.close(); IsFile(data) {
		return openAt(bytes.NewReader(data), int64(len(data)), allocator)
	}
	return openStream(bytes.NewReader(data), allocator)
}

func checkEnd(end []byte) {
	if string(end) != fileMark {
		cutShort()
	}
}

func openAt(at io.ReaderAt, size int64, allocator memory.Allocator) batches {
	end := make([]byte, len(fileMark))
	must(io.ReadFull(markedReader{io.NewSectionReader(at, max(size-int64(len(end)), 0), size)}, end))
	checkEnd(end)
	return fileBatches(must(ipc.NewFileReader(io.NewSectionReader(at, 0, size), optionsFor(allocator, true)...)))
}

func fileBatches(r *ipc.FileReader) batches {
	read := 0
	next := func() arrow.RecordBatch {
		if read == r.NumRecords() {
			return nil
		}
		read++
		return must(r.RecordBatchAt(read - 1))
	}
	return batches{r.Schema(), next, func() { _ = r.Close() }} // which only frees memory
}

func openStream(r io.Reader, allocator memory.Allocator) batches {
	buffered, options := bufio.NewReader(markedReader{r}), optionsFor(allocator, true)
	more := func() bool {
		_, err := buffered.Peek(1)
		return !errors.Is(err, io.EOF) && must(true, err)
	}
	return streamBatches(func() ipc.MessageReader { return ipc.NewMessageReader(buffered, options...) }, more, options)
}

// streamBatches reads one stream after another, as cat makes of several files.
func streamBatches(messages func() ipc.MessageReader, more func() bool, options []ipc.Option) batches {
	r := must(ipc.NewReaderFromMessageReader(messages(), options...))
	schema := r.Schema()
	next := func() arrow.RecordBatch {
		for !r.Next() {
			if must(0, r.Err()); !more() {
				return nil
			}
			following := must(ipc.NewReaderFromMessageReader(messages(), options...))
			if !following.Schema().Equal(schema) {
				cast.Refuse("the Arrow stream is followed by one with another schema; load them one at a time")
			}
			r.Release()
			r = following
		}
		r.RecordBatch().Retain()
		return r.RecordBatch()
	}
	return batches{schema, next, func() { r.Release() }}
}

// byteMessages hands out the messages of a stream without copying them.
type byteMessages struct{ rest []byte }

func (m *byteMessages) Retain()  {}
func (m *byteMessages) Release() {}

func (m *byteMessages) take(n int64) []byte {
	if n > int64(len(m.rest)) {
		cutShort()
	}
	taken := m.rest[:n:n]
	m.rest = m.rest[n:]
	return taken
}

func (m *byteMessages) Message() (*ipc.Message, error) {
	if len(m.rest) == 0 {
		return nil, io.EOF
	}
	size := m.take(4)
	if string(size) == continuation {
		size = m.take(4)
	}
	meta := memory.NewBufferBytes(m.take(int64(binary.LittleEndian.Uint32(size))))
	if meta.Len() == 0 {
		return nil, io.EOF
	}
	body := m.take(ipc.NewMessage(meta, meta).BodyLen())
	return ipc.NewMessage(meta, memory.NewBufferBytes(body)), nil
}
