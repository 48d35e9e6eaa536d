package file

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
)

const (
	// headSize is enough for the mark at the start of any format.
	headSize = 64
	// maxPeek bounds what is kept of a pipe.
	maxPeek = 128 << 20
)

// Content is an open source with any compression undone.
type Content struct {
	// Name is the source's name less any suffix such as .gz.
	Name string
	// Head is the first few bytes. Stream yields them too.
	Head []byte
	// Stream yields all the bytes in order.
	Stream io.Reader
	// At reads the same Size bytes in any order, and is safe for concurrent use.
	// It is nil for a pipe, compressed input, or a server that cannot send ranges.
	At   io.ReaderAt
	Size int64
	// File is set if At reads a local file, which can then be mapped.
	File *os.File

	stored   stored
	cancel   func() // ends a read that is waiting
	decoder  io.Closer
	ahead    *ahead
	consumed atomic.Int64
	closed   atomic.Bool
}

// Open opens the source. Reads end when ctx does.
func (s *Source) Open(ctx context.Context) (*Content, error) {
	if c := s.peeked; c != nil {
		s.peeked = nil
		context.AfterFunc(ctx, func() { _ = c.stored.Close() })
		return c, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	raw, err := s.open(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	c := &Content{Name: s.Name, Size: raw.size, File: raw.file, stored: raw, cancel: cancel}
	if raw.at != nil {
		c.At = counter{c}
	}
	if err = c.peek(counter{c}); err == nil {
		err = c.decompress()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Peek lets use read the source ahead of its time. What it reads of a pipe is kept for the next Open.
func (s *Source) Peek(ctx context.Context, use func(*Content) error) error {
	c, err := s.Open(ctx)
	if err != nil {
		return err
	}
	if s.Path != "" {
		defer c.Close()
		return use(c)
	}
	var seen bytes.Buffer
	rest := c.Stream
	c.Stream = io.TeeReader(io.LimitReader(rest, maxPeek), &seen)
	if err = use(c); seen.Len() == maxPeek {
		err = errors.New("too much of it must be read before loading can start; save it to a file first")
	}
	c.Stream, s.peeked = io.MultiReader(&seen, rest), c
	return err
}

// Consumed returns how many stored bytes have been read.
func (c *Content) Consumed() int64 { return c.consumed.Load() }

// Consume counts bytes that were read from a mapping.
func (c *Content) Consume(bytes int64) { c.consumed.Add(bytes) }

// StoredSize returns how many there are in all, or -1.
func (c *Content) StoredSize() int64 { return c.stored.size }

// IsOpen reports whether Close has yet to be called.
func (c *Content) IsOpen() bool { return !c.closed.Load() }

// Close closes the source and frees its decoder, unless that has been done.
func (c *Content) Close() {
	if c.closed.Swap(true) {
		return
	}
	c.cancel()
	if c.ahead != nil {
		c.ahead.close()
	}
	if c.decoder != nil {
		_ = c.decoder.Close() // reading has reported whatever matters
	}
	_ = c.stored.Close()
	c.Stream, c.decoder, c.ahead = nil, nil, nil
}

func (c *Content) peek(r io.Reader) error {
	c.Head = make([]byte, headSize)
	n, err := Fill(r, c.Head)
	c.Head = c.Head[:n]
	c.Stream = io.MultiReader(bytes.NewReader(c.Head), r)
	return err
}

// Fill reads until buffer is full or r ends. Unlike io.ReadFull, it does not
// let a truncated archive pass for the end of the input.
func Fill(r io.Reader, buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = r.Read(buffer[n:])
		n += more
	}
	if err == io.EOF { // only a bare EOF is a clean end
		err = nil
	}
	return n, err
}

type counter struct{ *Content }

func (c counter) Read(p []byte) (int, error) {
	n, err := c.stored.Read(p)
	c.consumed.Add(int64(n))
	return n, err
}

func (c counter) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.stored.at.ReadAt(p, offset)
	c.consumed.Add(int64(n))
	return n, err
}

var compressedSuffixes = []string{".gz", ".gzip", ".zst", ".zstd", ".lz4", ".bz2", ".xz"}

// decompress goes by the content, because downloads often keep a suffix that is no longer true.
func (c *Content) decompress() error {
	if suffix := path.Ext(c.Name); slices.Contains(compressedSuffixes, strings.ToLower(suffix)) {
		c.Name = strings.TrimSuffix(c.Name, suffix)
	}
	if bytes.HasPrefix(c.Head, []byte("PK\x03\x04")) {
		return errors.New("it is a zip archive or a spreadsheet; unzip it, or save the sheet as CSV")
	}
	method := compression(string(c.Head))
	if method == "" {
		return nil
	}
	c.At, c.File, c.Size = nil, nil, -1
	plain, err := c.newDecoder(method, bufio.NewReaderSize(c.Stream, 64<<10))
	if err != nil {
		return damaged(method, err)
	}
	c.ahead = &ahead{source: decompressed{plain, method}}
	return c.peek(c.ahead)
}

func compression(head string) string {
	switch {
	case strings.HasPrefix(head, "\x1f\x8b"):
		return "gzip"
	case strings.HasPrefix(head, "\x28\xb5\x2f\xfd"), strings.HasPrefix(head, "\x50\x2a\x4d\x18"):
		return "zstd"
	case strings.HasPrefix(head, "\x04\x22\x4d\x18"):
		return "lz4"
	case strings.HasPrefix(head, "\xfd7zXZ\x00"):
		return "xz"
	case len(head) >= 10 && head[:3] == "BZh" && (head[4:10] == "1AY&SY" || head[4:10] == "\x17rE8P\x90"):
		return "bzip2"
	}
	return ""
}

func (c *Content) newDecoder(method string, r io.Reader) (io.Reader, error) {
	switch method {
	case "gzip":
		return gzip.NewReader(r)
	case "lz4":
		return lz4.NewReader(r), nil
	case "xz":
		return xz.NewReader(bufio.NewReader(&xzEnd{Reader: r}))
	case "bzip2":
		return bzip2.NewReader(r), nil
	}
	decoder, err := zstd.NewReader(r)
	if err != nil {
		return nil, err
	}
	c.decoder = decoder.IOReadCloser()
	return decoder, nil
}

// xzEnd insists on the mark that ends an xz stream, because the decoder takes
// a file that is cut between two blocks for a whole one.
type xzEnd struct {
	io.Reader
	last [2]byte // of those that are not padding
}

func (x *xzEnd) Read(p []byte) (int, error) {
	n, err := x.Reader.Read(p)
	data := bytes.TrimRight(p[:n], "\x00")
	for _, b := range data[max(0, len(data)-2):] {
		x.last = [2]byte{x.last[1], b}
	}
	if errors.Is(err, io.EOF) && string(x.last[:]) != "YZ" {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// decompressed names the method in a decoder's errors.
type decompressed struct {
	io.Reader
	method string
}

func (d decompressed) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		err = damaged(d.method, err)
	}
	return n, err
}

func damaged(method string, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fmt.Errorf("the %s data is cut short; fetch or write the file again", method)
	}
	return fmt.Errorf("cannot read the %s data: %w", method, err)
}
