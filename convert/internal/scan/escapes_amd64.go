//go:build !purego

package scan

// unescapeVector undoes the escapes in a start of text, which may be all of it.
// dst must have room for vectorSize bytes more than text has.
func unescapeVector(dst, text []byte, mark byte, table *Escapes) (wrote, read int) {
	if !Vector || cap(text)-len(text) < vectorSize {
		return 0, 0
	}
	return unescapeAVX2(dst, text, mark, table, &squeezes)
}

// skipTextVector returns a place from i, not inside an escape, up to which data
// has only what a JSON string may. It says if that has escapes.
func skipTextVector(data []byte, i int) (end int, escaped bool) {
	if !Vector {
		return i, false
	}
	return skipTextAVX2(data, i, &JSONEscapes)
}

// squeezes has the shuffle that drops the bytes of a word that a mask marks.
var squeezes = func() (shuffles [256][8]byte) {
	for mask := range shuffles {
		kept := shuffles[mask][:0]
		for i := range byte(8) {
			if mask>>i&1 == 0 {
				kept = append(kept, i)
			}
		}
	}
	return shuffles
}()

//go:noescape
func unescapeAVX2(dst, text []byte, mark byte, table *Escapes, squeezes *[256][8]byte) (wrote, read int)

//go:noescape
func skipTextAVX2(data []byte, i int, table *Escapes) (end int, escaped bool)
