package wire

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"time"
)

// A socket fails once no byte has moved, either way, for its time-out.
type socket struct {
	net.Conn
	timeout time.Duration
	// chunked cuts what is sent into chunks, each a 32-bit size and that many bytes.
	chunked bool

	list, unsent net.Buffers
	size         [4]byte
}

// longestWrite is how much must move within one time-out.
const longestWrite = 4 << 20

var endOfChunks [4]byte

func (s *socket) Read(p []byte) (int, error) {
	if err := s.SetDeadline(time.Now().Add(s.timeout)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}

// drain sends the pieces in as few system calls as it can.
func (s *socket) drain(pieces [][]byte) error {
	size := 0
	s.list = append(s.list[:0], nil) // room for the chunk's size
	for _, piece := range pieces {
		for part := range slices.Chunk(piece, longestWrite) {
			if size >= longestWrite {
				if err := s.writeList(size); err != nil {
					return err
				}
				size, s.list = 0, s.list[:1]
			}
			size, s.list = size+len(part), append(s.list, part)
		}
	}
	return s.writeList(size)
}

func (s *socket) writeList(size int) error {
	defer clear(s.list)
	s.unsent = s.list[1:]
	if s.chunked {
		binary.LittleEndian.PutUint32(s.size[:], uint32(size))
		s.list[0], s.unsent = s.size[:], s.list
	}
	if err := s.SetDeadline(time.Now().Add(s.timeout)); err != nil {
		return err
	}
	_, err := s.unsent.WriteTo(s.Conn)
	return err
}

// An unchunker reads the bytes inside chunks.
type unchunker struct {
	source io.Reader
	left   int64
	size   [4]byte
}

func (u *unchunker) Read(p []byte) (int, error) {
	for u.left == 0 { // an empty chunk ends each packet
		if _, err := io.ReadFull(u.source, u.size[:]); err != nil {
			return 0, err
		}
		u.left = int64(binary.LittleEndian.Uint32(u.size[:]))
	}
	n, err := u.source.Read(p[:min(int64(len(p)), u.left)])
	u.left -= int64(n)
	return n, err
}
