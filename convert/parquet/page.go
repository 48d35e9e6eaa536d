package parquet

import (
	"bytes"
	"hash/crc32"
	"math/bits"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"millrace/convert/internal/cast"
)

// maxPage bounds the size of a page, stored or decoded. Writers aim at 1 MiB.
const maxPage = cast.MaxValue

// A page is shared by the runs that have rows in it. The first to need it reads
// it, the first to need its values decodes it, and the last to leave frees it.
type page struct {
	pageHeader
	leaf  *leaf
	codec int
	file  *File
	start int64
	users atomic.Int32

	mu              sync.Mutex
	fetched, loaded bool
	stored          pageBuffer
	hash            uint64
	buffers         []pageBuffer

	// Levels have a byte an entry. There are no definition levels if all have a value.
	repetitionLevels, definitionLevels []byte
	// The entries that have a value have it in values, or else an index in indexes.
	values     cast.Vector
	indexes    []bookmark
	indexWidth int
}

func (p *page) retain() *page {
	p.users.Add(1)
	return p
}

func (p *page) release() {
	if p.users.Add(-1) > 0 {
		return
	}
	p.file.memory.put(&p.stored)
	for i := range p.buffers {
		p.file.memory.put(&p.buffers[i])
	}
}

func (p *page) alloc(size int) []byte {
	if size > maxPage {
		p.leaf.refuseLargePage()
	}
	p.buffers = append(p.buffers, p.file.memory.get(size))
	return p.buffers[len(p.buffers)-1].bytes
}

func (l *leaf) refuseLargePage() {
	cast.Refuse("the field %q has a page of more than %d MiB; write the file with smaller pages or values", l.path, (maxPage+1)>>20)
}

func (p *page) usesDictionary() bool {
	return p.kind != dictionaryPage && (p.encoding == encodingDictionary || p.encoding == encodingPlainDictionary)
}

// do calls work with the page locked. Unless wait is set, it leaves a page that another is working on.
func (p *page) do(work func(*page), wait bool) {
	if wait {
		p.mu.Lock()
	} else if !p.mu.TryLock() {
		return
	}
	defer p.mu.Unlock()
	work(p)
}

func (p *page) fetch() {
	if p.fetched {
		return
	}
	if p.stored.bytes == nil {
		stored := p.file.memory.get(p.size)
		defer p.file.memory.put(&stored) // if the read fails
		readAt(p.file.at, stored.bytes, p.start)
		p.stored, stored = stored, pageBuffer{}
	}
	if p.hasChecksum && crc32.ChecksumIEEE(p.stored.bytes) != p.checksum {
		panic("a page of " + p.leaf.path + " fails its checksum")
	}
	p.hash, p.fetched = xxh3.Hash(p.stored.bytes), true
}

func (p *page) load() {
	if p.loaded {
		return
	}
	p.fetch()
	data := cursor(p.stored.bytes)
	switch p.kind {
	case dictionaryPage:
		data = p.decompress(data, p.plainSize)
	case dataPageV1:
		data = p.decompress(data, p.plainSize)
		p.repetitionLevels = p.oldLevels(&data, p.repetitions, p.leaf.repetition)
		p.definitionLevels = p.oldLevels(&data, p.definitions, p.leaf.defined)
	default:
		p.repetitionLevels = p.levels(data.take(p.repetitions), p.leaf.repetition)
		p.definitionLevels = p.levels(data.take(p.definitions), p.leaf.defined)
		if size := p.plainSize - p.repetitions - p.definitions; !p.uncompressed {
			data = p.decompress(data, size)
		}
	}
	count := p.countValues(0, p.entries)
	if count == p.entries {
		p.definitionLevels = nil
	}
	if p.usesDictionary() && count > 0 {
		p.indexWidth = int(data.take(1)[0])
		p.indexes = bookmarksOf(data, p.indexWidth, count)
	} else {
		p.values = p.decodeValues(data, count)
	}
	if p.loaded = true; p.codec != codecNone && !p.uncompressed {
		p.file.memory.put(&p.stored)
	}
}

func (p *page) decompress(data []byte, size int) []byte {
	if p.codec == codecNone {
		return data
	}
	plain := p.alloc(size)
	if size > 0 { // some writers compress nothing to nothing
		decompress(plain, data, p.codec)
	}
	return plain
}

func (p *page) oldLevels(data *cursor, encoding int, highest byte) []byte {
	if highest == 0 {
		return nil
	}
	if encoding != encodingBitPacked {
		return p.levels(data.sized(), highest)
	}
	levels, width := p.alloc(p.entries), bits.Len8(highest)
	unpackHighFirst(levels, data.take((p.entries*width+7)/8), width)
	return levels
}

func (p *page) levels(data cursor, highest byte) []byte {
	if highest == 0 {
		return nil
	}
	levels := p.alloc(p.entries)
	if decodeHybrid(levels, data, bits.Len8(highest), 0) > uint32(highest) {
		panic("a level is too high")
	}
	return levels
}

// decodeIndexes reads indexes from a first on, and returns the highest.
func (p *page) decodeIndexes(dst []uint32, first int) int {
	from := p.indexes[sort.Search(len(p.indexes), func(i int) bool { return p.indexes[i].before > first })-1]
	return int(decodeHybrid(dst, from.runs, p.indexWidth, first-from.before))
}

// countValues counts the entries in a range that have a value.
func (p *page) countValues(start, end int) int {
	if p.definitionLevels == nil {
		return end - start
	}
	return bytes.Count(p.definitionLevels[start:end], []byte{p.leaf.defined})
}
