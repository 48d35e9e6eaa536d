package stream

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/batch"
	"millrace/sink"
	"millrace/sources/kafka"
)

// A rejectRow is all that goes into one row of a rejects table.
type rejectRow struct {
	*reject
	pipeline, batch string
	now             time.Time
}

// A rejectColumn is a column of the rejects table, and how to fill it.
type rejectColumn struct {
	name  string
	shape *batch.Type
	fill  func(c *batch.Column, r rejectRow)
}

var (
	textType  = &batch.Type{Kind: batch.String}
	bytesType = &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{{Kind: batch.Bytes}}}
	int32Type = &batch.Type{Kind: batch.Int, Width: 4}
	int64Type = &batch.Type{Kind: batch.Int, Width: 8}
	timeType  = &batch.Type{Kind: batch.Nullable, Elems: []*batch.Type{{Kind: batch.Timestamp, Width: 8, Scale: 3, Zone: time.UTC}}}
)

var rejectColumns = []rejectColumn{
	{"kafka_topic", textType, func(c *batch.Column, r rejectRow) { putText(c, r.Topic) }},
	{"kafka_partition", int32Type, func(c *batch.Column, r rejectRow) { putInt(c, int64(r.Partition)) }},
	{"kafka_offset", int64Type, func(c *batch.Column, r rejectRow) { putInt(c, r.offset) }},
	{"kafka_timestamp", timeType, func(c *batch.Column, r rejectRow) { putTime(c, r.unixMilli) }},
	{"kafka_key", bytesType, func(c *batch.Column, r rejectRow) { putBytes(c, r.key) }},
	{"kafka_value", bytesType, func(c *batch.Column, r rejectRow) { putBytes(c, r.value) }},
	{"kafka_headers", textType, func(c *batch.Column, r rejectRow) { putText(c, headersJSON(r.headers)) }},
	{"error_column", textType, func(c *batch.Column, r rejectRow) { putText(c, r.column) }},
	{"error_reason", textType, func(c *batch.Column, r rejectRow) { putText(c, r.reason) }},
	{"error_message", textType, func(c *batch.Column, r rejectRow) { putText(c, r.message) }},
	{"pipeline", textType, func(c *batch.Column, r rejectRow) { putText(c, r.pipeline) }},
	{"batch_id", textType, func(c *batch.Column, r rejectRow) { putText(c, r.batch) }},
	{"rejected_at", timeType, func(c *batch.Column, r rejectRow) { putTime(c, r.now.UnixMilli()) }},
	{"format_version", int32Type, func(c *batch.Column, _ rejectRow) { putInt(c, rejectFormat) }},
}

func rejectsSpec(name string) sink.TableSpec {
	spec := sink.TableSpec{Name: name, Key: []string{"kafka_topic", "kafka_partition", "kafka_offset", "batch_id"}}
	for _, column := range rejectColumns {
		spec.Columns = append(spec.Columns, sink.ColumnSpec{Name: column.name, Type: column.shape})
	}
	return spec
}

// rejectsName puts the suffix inside the quotes of a quoted name.
func (t *target) rejectsName() string {
	name := t.table.Name()
	end := len(name)
	if strings.HasSuffix(name, `"`) || strings.HasSuffix(name, "`") {
		end--
	}
	return name[:end] + "_rejects" + name[end:]
}

// openRejects checks that the table of that name is one of ours.
func (t *target) openRejects(ctx context.Context) error {
	table, err := t.db.Table(ctx, t.rejectsName(), sink.TableOptions{})
	if err != nil {
		return err
	}
	for _, column := range rejectColumns {
		if !slices.ContainsFunc(table.Schema().Fields, column.suits) {
			return fmt.Errorf("table %s is where rejects go, but its column %q is missing or of another type; "+
				"rename that table, or set dead_letter_topic", table.Name(), column.name)
		}
	}
	if t.rejectsTable = table; t.usesTokens() {
		_, err = requireDeduplication(ctx, table)
	}
	return err
}

func (c rejectColumn) suits(field batch.Field) bool {
	have, want := field.Type, c.shape.Base()
	if have.Kind == batch.Nullable {
		have = have.Elems[0]
	}
	if field.Name != c.name || c.shape.HoldsNull() && !field.Type.HoldsNull() {
		return false
	}
	if want.Kind.IsString() {
		return have.Kind == batch.Bytes || have.Kind == batch.String && (want.Kind == batch.String || !have.StrictText)
	}
	return have.Kind == want.Kind && have.Width >= want.Width && have.Width <= 8 && have.Scale >= want.Scale
}

// rejectsBatch returns a batch of one block, which the caller releases.
func (t *target) rejectsBatch(l *load) *batch.Batch {
	block := t.rejectsTable.Schema().NewBlock()
	block.Origins = append(block.Origins, make([]batch.Origin, len(l.rejects))...)
	now := time.Now()
	for i, field := range block.Schema.Fields {
		ours := slices.IndexFunc(rejectColumns, func(c rejectColumn) bool { return c.name == field.Name })
		for row := range l.rejects {
			if ours >= 0 {
				rejectColumns[ours].fill(&block.Columns[i], rejectRow{&l.rejects[row], t.Name, l.id, now})
			} else {
				block.Columns[i].AppendZero()
				block.Absences[i].Set(row, batch.Omitted)
			}
		}
	}
	return &batch.Batch{Blocks: []*batch.Block{block}, Token: l.id + "-rejects"}
}

// findRejects returns the rejects that earlier attempts at an intent stored.
func (t *target) findRejects(ctx context.Context, in *intent) (map[place]bool, error) {
	if t.rejectsTable == nil {
		return t.findLetters(ctx, in.ID, in.Written)
	}
	return findStored(ctx, t.rejectsTable, in.Ranges, func(span kafka.Range) sink.OffsetSearch {
		return sink.OffsetSearch{Column: "kafka_offset", From: span.From, To: span.To, Equal: map[string]string{
			"kafka_topic": span.Topic, "kafka_partition": strconv.Itoa(int(span.Partition)), "batch_id": in.ID,
		}}
	})
}

// notNull begins a value, and returns the column that takes it.
func notNull(c *batch.Column) *batch.Column {
	if c.Type.Kind != batch.Nullable {
		return c
	}
	c.Extend(1, 1)[0] = 0
	return &c.Children[0]
}

// putText mends what a text column cannot hold. Only descriptions ever need it.
func putText(c *batch.Column, text string) {
	notNull(c).AppendString([]byte(strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")))
}

func putBytes(c *batch.Column, data []byte) {
	if data == nil {
		c.AppendZero()
		return
	}
	notNull(c).AppendString(data)
}

func putInt(c *batch.Column, n int64) {
	c = notNull(c)
	copy(c.Extend(1, c.Type.Width), binary.LittleEndian.AppendUint64(nil, uint64(n)))
}

// putTime stores NULL for no timestamp, or one that the column cannot hold.
func putTime(c *batch.Column, unixMilli int64) {
	column := c.Type.Base()
	perMilli := int64(math.Pow10(column.Scale - 3))
	if unixMilli < 0 || unixMilli > column.Max/perMilli {
		c.AppendZero()
		return
	}
	putInt(c, unixMilli*perMilli)
}

// headersJSON gives names and values in base64, as either may be any bytes.
func headersJSON(headers []header) string {
	text, _ := json.Marshal(append([]header{}, headers...)) // bytes always marshal
	return string(text)
}
