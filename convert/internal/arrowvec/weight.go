package arrowvec

import "github.com/apache/arrow-go/v18/arrow"

// Weight estimates the bytes that some rows take once no value is shared. It is a
// float because sharing within sharing can overflow any integer.
func Weight(batch arrow.RecordBatch, start, end int) float64 {
	total := 0.0
	for _, column := range batch.Columns() {
		total += weight(column.Data(), start, end)
	}
	return total
}

func weight(data arrow.ArrayData, start, end int) float64 {
	if start >= end {
		return 0
	}
	rows, children := float64(end-start), data.Children()
	start, end = start+data.Offset(), end+data.Offset()
	switch dt := storageOf(data).(type) {
	case *arrow.DictionaryType:
		return rows * average(data.Dictionary(), 0, data.Dictionary().Len())
	case *arrow.RunEndEncodedType:
		first, last := runsOf(data, start, end)
		return rows * average(children[1], first, last)
	case *arrow.StructType, *arrow.SparseUnionType:
		for _, child := range children {
			rows += weight(child, start, end)
		}
		return rows
	case *arrow.DenseUnionType:
		heaviest := 1.0
		for _, child := range children {
			heaviest = max(heaviest, average(child, 0, child.Len()))
		}
		return rows * heaviest
	case *arrow.FixedSizeListType:
		return rows + weight(children[0], start*int(dt.Len()), end*int(dt.Len()))
	case *arrow.ListViewType:
		return rows + sum(bufferOf[int32](data, 2)[start:end], 1)*average(children[0], 0, children[0].Len())
	case *arrow.LargeListViewType:
		return rows + sum(bufferOf[int64](data, 2)[start:end], 1)*average(children[0], 0, children[0].Len())
	case arrow.ListLikeType:
		return 4*rows + weight(children[0], offsetAt(data, dt, start), offsetAt(data, dt, end))
	case arrow.BinaryViewDataType:
		return 4*rows + sum(bufferOf[int32](data, 1)[4*start:4*end], 4)
	case arrow.BinaryDataType:
		return 4*rows + float64(max(offsetAt(data, dt, end)-offsetAt(data, dt, start), 0))
	case arrow.FixedWidthDataType:
		return rows * float64(max(dt.BitWidth()/8, 1))
	}
	return rows
}

// average weighs a sample of the rows, since a dictionary may be far longer than the run that uses it.
func average(data arrow.ArrayData, start, end int) float64 {
	const sample = 4096
	end = min(end, start+sample)
	return max(weight(data, start, end)/float64(max(end-start, 1)), 1)
}

func sum[T int32 | int64](sizes []T, stride int) (total float64) {
	for i := 0; i < len(sizes); i += stride {
		total += float64(max(sizes[i], 0))
	}
	return total
}

func offsetAt(data arrow.ArrayData, dt arrow.DataType, row int) int {
	if isLarge(dt) {
		return int(bufferOf[int64](data, 1)[row])
	}
	return int(bufferOf[int32](data, 1)[row])
}
