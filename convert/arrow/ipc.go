package arrow

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"millrace/convert/internal/arrowvec"
	"millrace/convert/internal/cast"
)

const (
	fileMark     = "ARROW1"
	continuation = "\xff\xff\xff\xff"
	maxMetadata  = 64 << 20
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

func cutShort() { cast.Refuse("the Arrow data is cut short; fetch or write it again") }

// readFull keeps a failure to read apart from damage, and from the end of the data.
func readFull(r io.Reader, dst []byte) []byte {
	_, err := io.ReadFull(r, dst)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		cutShort()
	} else if err != nil {
		cast.Refuse("%w", err)
	}
	return dst
}

func metadataSize(size int64) int {
	if size > maxMetadata {
		panic("the metadata is too large")
	}
	return int(size)
}

func optionsFor(allocator memory.Allocator, swap bool) []ipc.Option {
	return []ipc.Option{ipc.WithAllocator(allocator), ipc.WithBodySizeLimit(0), ipc.WithEnsureNativeEndian(swap)}
}

// openBytes reads a file or a stream where it lies. Only data of the other byte
// order is copied, because the library turns that around in place.
func openBytes(data []byte, allocator memory.Allocator) batches {
	var b batches
	if options := optionsFor(allocator, false); IsFile(data) {
		b = fileBatches(bytes.NewReader(data), int64(len(data)), func() (*ipc.FileReader, error) { return ipc.NewMappedFileReader(data, options...) })
	} else {
		b = streamBatches(&byteStream{data}, options)
	}
	if b.schema.IsNativeEndian() {
		return b
	}
	if b.close(); IsFile(data) {
		return openAt(bytes.NewReader(data), int64(len(data)), allocator)
	}
	return openStream(bytes.NewReader(data), allocator)
}

func openAt(at io.ReaderAt, size int64, allocator memory.Allocator) batches {
	return fileBatches(at, size, func() (*ipc.FileReader, error) {
		return ipc.NewFileReader(io.NewSectionReader(at, 0, size), optionsFor(allocator, true)...)
	})
}

func openStream(r io.Reader, allocator memory.Allocator) batches {
	return streamBatches(&readStream{bufio.NewReader(r), allocator}, optionsFor(allocator, true))
}

func fileBatches(at io.ReaderAt, size int64, open func() (*ipc.FileReader, error)) batches {
	read := func(start, n int64) []byte {
		if start < 0 || start > size-n {
			cutShort()
		}
		return readFull(io.NewSectionReader(at, start, n), make([]byte, metadataSize(n)))
	}
	check := func(block arrowvec.Block) {
		arrowvec.CheckMessage(bytes.TrimPrefix(read(block.Start, block.Size), []byte(continuation))[4:])
	}
	const endSize = 4 + int64(len(fileMark))
	end := read(size-endSize, endSize)
	if string(end[4:]) != fileMark {
		cutShort()
	}
	footerSize := int64(binary.LittleEndian.Uint32(end))
	dictionaries, blocks := arrowvec.CheckFooter(read(size-endSize-footerSize, footerSize))
	for _, block := range dictionaries {
		check(block)
	}
	r, done := cast.Must(open()), 0
	next := func() arrow.RecordBatch {
		if done == len(blocks) {
			return nil
		}
		check(blocks[done])
		done++
		return cast.Must(r.RecordBatchAt(done - 1))
	}
	return batches{r.Schema(), next, func() { _ = r.Close() }} // which only frees memory
}

// streamBatches reads one stream after another, as cat makes of several files.
func streamBatches(from stream, options []ipc.Option) batches {
	open := func() *ipc.Reader {
		if !from.more() {
			cutShort()
		}
		return cast.Must(ipc.NewReaderFromMessageReader(&messageReader{from: from}, options...))
	}
	r := open()
	schema := r.Schema()
	next := func() arrow.RecordBatch {
		for !r.Next() {
			if cast.Must(0, r.Err()); !from.more() {
				return nil
			}
			following := open()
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

// A stream is the bytes of the stream format.
type stream interface {
	more() bool
	// take returns the next bytes, for the caller to release.
	take(n int) *memory.Buffer
}

// A byteStream hands out memory without copying it.
type byteStream struct{ rest []byte }

func (s *byteStream) more() bool { return len(s.rest) > 0 }

func (s *byteStream) take(n int) *memory.Buffer {
	if n > len(s.rest) {
		cutShort()
	}
	taken := s.rest[:n:n]
	s.rest = s.rest[n:]
	return memory.NewBufferBytes(taken)
}

type readStream struct {
	*bufio.Reader
	allocator memory.Allocator
}

func (s *readStream) more() bool {
	_, err := s.Peek(1)
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		cast.Refuse("%s", err.Error()) // not wrapped, lest an EOF inside it pass for the end
	}
	return err == nil
}

func (s *readStream) take(n int) *memory.Buffer {
	b := memory.NewResizableBuffer(s.allocator)
	b.Resize(n)
	readFull(s.Reader, b.Bytes())
	return b
}

// A messageReader gives the library the messages of one stream, once they are checked.
type messageReader struct {
	from stream
	last *ipc.Message
}

func (m *messageReader) Retain() {}

func (m *messageReader) Release() {
	if m.last != nil {
		m.last.Release()
	}
	m.last = nil
}

func (m *messageReader) word() uint32 {
	b := m.from.take(4)
	defer b.Release()
	return binary.LittleEndian.Uint32(b.Bytes())
}

func (m *messageReader) Message() (*ipc.Message, error) {
	if m.Release(); !m.from.more() {
		return nil, io.EOF
	}
	size := m.word()
	if size == math.MaxUint32 { // the continuation mark
		size = m.word()
	}
	if size == 0 {
		return nil, io.EOF
	}
	meta := m.from.take(metadataSize(int64(size)))
	defer meta.Release()
	arrowvec.CheckMessage(meta.Bytes())
	bodiless := ipc.NewMessage(meta, meta)
	defer bodiless.Release()
	body := m.from.take(int(bodiless.BodyLen()))
	defer body.Release()
	m.last = ipc.NewMessage(meta, body)
	return m.last, nil
}
