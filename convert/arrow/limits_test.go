package arrow

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"millrace/convert"
	"millrace/convert/internal/arrowvec"
	"millrace/convert/internal/cast"
)

func TestMessageThatExpandsPastTheLimitIsRejectedAlone(t *testing.T) {
	long := array.NewStringBuilder(memory.DefaultAllocator)
	long.Append(strings.Repeat("x", convert.MaxRecord+1))
	result := decodeMessages(t, table(text), streamOf(t, records(long.NewArray()), ipc.WithZstd()), streamOf(t, records(parse(t, texts, `["y"]`))))
	if len(result.Rejects) != 1 || result.Block.Rows() != 1 || !strings.Contains(result.Rejects[0].Error(), "64 MiB") {
		t.Errorf("%d rows, and the rejects %v", result.Block.Rows(), result.Rejects)
	}
}

// The library's writer refuses so deep a type itself, so this has no file.
func TestLimitOnNesting(t *testing.T) {
	for depth, refused := range map[int]bool{cast.MaxDepth - 1: false, cast.MaxDepth + 1: true} {
		nested := int64s
		for range depth {
			nested = arrow.ListOf(nested)
		}
		err := cast.Guard(formatName, func() { arrowvec.TypeOf(arrow.NewSchema([]arrow.Field{{Name: "a", Type: nested}}, nil)) })
		if refused != (err != nil && strings.Contains(err.Error(), "more than 64 deep")) {
			t.Errorf("%d lists: %v", depth, err)
		}
	}
}
