package native

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/go-faster/city"

	"millrace/batch"
	"millrace/sink/native/internal/chtype"
)

// A keyFunc fills keys with each row's sharding key, or reports that the block lacks
// the values for it. The server sends a row to slot key % the sum of the weights.
type keyFunc func(block *batch.Block, token string, keys []uint64) bool

func isRandom(key string) bool { return key == "rand()" || key == "rand32()" || key == "rand64()" }

// keyFunc returns nil for a key that only the server can compute.
func (t *Table) keyFunc(key string) keyFunc {
	if key == "" { // allowed only with one shard
		return func(_ *batch.Block, _ string, keys []uint64) bool { clear(keys); return true }
	}
	if isRandom(key) {
		return scatter
	}
	function, args, rest, err := chtype.CutCall(key)
	if args == nil {
		function, args = "", []string{key}
	}
	name, after := chtype.CutName(args[0], " (")
	field := slices.IndexFunc(t.fields, func(f field) bool { return f.Name == name && f.unwritable == nil })
	if err != nil || rest != "" || after != "" || len(args) != 1 || field < 0 {
		return nil
	}
	hash := hashFunc(function, t.schema.Fields[field].Type)
	if hash == nil {
		return nil
	}
	return func(block *batch.Block, _ string, keys []uint64) bool {
		hashValues(&block.Columns[field], keys, hash)
		return block.Absences[field].Count == 0 || t.fields[field].expression == ""
	}
}

// hashFunc returns the server's function of that name for values of a type, or nil.
func hashFunc(function string, t *batch.Type) func([]byte) uint64 {
	integer := (t.Kind == batch.Int || t.Kind == batch.UInt) && t.Width <= 8
	text := t.Base().Kind == batch.String && !t.HoldsNull()
	switch {
	case integer && function == "":
		return func(value []byte) uint64 {
			if t.Width < 8 {
				return uint64(uint32(widen(value, t.Kind == batch.Int)))
			}
			return widen(value, false)
		}
	case integer && function == "intHash64":
		return func(value []byte) uint64 { return intHash64(widen(value, t.Kind == batch.Int)) }
	case integer && function == "cityHash64":
		return func(value []byte) uint64 { return intHash64(widen(value, false)) }
	case text && function == "cityHash64":
		return city.CH64
	case (integer || text) && function == "xxHash64":
		return xxhash.Sum64
	}
	return nil
}

// widen reads a little-endian integer of up to 8 bytes.
func widen(value []byte, signed bool) uint64 {
	var padded [8]byte
	copy(padded[:], value)
	n, spare := binary.LittleEndian.Uint64(padded[:]), 64-8*len(value)
	if signed {
		return uint64(int64(n) << spare >> spare)
	}
	return n
}

// intHash64 is MurmurHash3's finalizer, of a number salted as ClickHouse salts it.
func intHash64(n uint64) uint64 {
	n ^= 0x4CF2D2BAAE6DA887
	n = (n ^ n>>33) * 0xff51afd7ed558ccd
	n = (n ^ n>>33) * 0xc4ceb9fe1a85ec53
	return n ^ n>>33
}

// scatter stands in for rand(). It hashes the token and the row's first values, so a
// repeat sends each row to the same shard, in whatever order the rows come.
func scatter(block *batch.Block, token string, keys []uint64) bool {
	const mostColumns = 8
	seed, hashes, used := xxhash.Sum64String(token), make([]uint64, len(keys)), 0
	for row := range keys {
		keys[row] = seed
	}
	for i := 0; i < len(block.Columns) && used < mostColumns; i++ {
		if !hashValues(&block.Columns[i], hashes, xxhash.Sum64) {
			continue
		}
		used++
		for row, hash := range hashes {
			if block.Absences[i].At(row) == batch.Given {
				keys[row] = intHash64(keys[row] ^ hash)
			}
		}
	}
	return true
}

// hashValues hashes each value of a column that holds single values, with 0 for NULL.
func hashValues(c *batch.Column, hashes []uint64, hash func([]byte) uint64) bool {
	switch t := c.Type; {
	case t.Kind.IsFixed():
		for row := range hashes {
			hashes[row] = hash(c.Data[row*t.Width:][:t.Width])
		}
	case t.Kind.IsString():
		values := c.Strings()
		for row := range hashes {
			hashes[row] = hash(values.Next())
		}
	case t.Kind == batch.LowCardinality:
		entries := make([]uint64, c.Children[0].Len)
		if hashValues(&c.Children[0], entries, hash); t.NullIndex && len(entries) > 0 {
			entries[0] = 0
		}
		for row := range hashes {
			hashes[row] = entries[c.Index(row)]
		}
	case t.Kind == batch.Nullable && hashValues(&c.Children[0], hashes, hash):
		for row, null := range c.Data {
			if null != 0 {
				hashes[row] = 0
			}
		}
	default:
		return false
	}
	return true
}
