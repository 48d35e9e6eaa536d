package kernel

import (
	"testing"

	"millrace/batch"
)

func FuzzShape(f *testing.F) {
	for _, seed := range []string{`{{1,2},{3,NULL}}`, `[ [[1],[2]] ]`, `{{"1"},{2,3}}`, `{{{{{{{1}}}}}}}`, `{{},}`, `{1}`} {
		f.Add(seed)
	}
	element := &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{{Kind: batch.Int, Width: 4}}}
	array := &batch.Type{Kind: batch.Array, AnyDimensions: true, Elems: []*batch.Type{element}}
	f.Fuzz(func(t *testing.T, text string) {
		column := batch.NewColumn(array)
		New(array, &Spellings{}).Run(Input{Data: Pad([]byte(text)), Dialect: CSV}, []Cell{{Size: uint32(len(text))}}, &column, nil)
		shape, elements := column.Shape(0), 1
		for _, size := range shape {
			elements *= int(max(size, 1))
		}
		if shape[0] > 0 && (shape[1] == 0 || elements != column.Children[0].Len) {
			t.Errorf("the shape is %v, over %d elements", shape, column.Children[0].Len)
		}
	})
}
