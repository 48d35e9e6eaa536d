package kernel

// Unquote returns the cell of the field from start to end.
func Unquote(start, end uint32, quoted bool) Cell {
	q := oneIf(quoted)
	return Cell{start + q, (end - start - 2*q) | q*Quoted}
}

// Gather sets cells to the fields of one column of regular rows. The field of
// row r lies between the separators at bounds[r*width] and bounds[r*width+1],
// which are places in data, and is quoted if it starts with quote.
func Gather(cells []Cell, data []byte, bounds []uint32, width int, quote uint32) {
	src := memoryOf(data)
	for row := range cells {
		pair := bounds[row*width:][:2]
		start := pair[0] + 1
		cells[row] = Unquote(start, pair[1], uint32(src.byteAt(start)) == quote)
	}
}
