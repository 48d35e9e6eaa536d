package parquet

import (
	"strings"
	"testing"

	"millrace/batch"
	"millrace/internal/testserver/chtest"
)

func TestFilesPastALimitAreRefused(t *testing.T) {
	db := chtest.NewDatabase(t)
	for want, value := range map[string]string{
		"more than 64 deep": strings.Repeat("tuple(", 70) + "1" + strings.Repeat(")", 70),
		"more than 256 MiB": "repeat(repeat('x', 1000000), 270 + number)",
	} {
		data := db.Export(t, "SELECT "+value+" AS a FROM numbers(1)", "Parquet")
		if err := read(data, func(*batch.Block) bool { return true }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
