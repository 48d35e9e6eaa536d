// This example hands an Arrow record batch to a ClickHouse table, which it creates.
//
//	go run ./examples/arrow clickhouse://127.0.0.1:9000/default
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	apache "github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/arrow"
	"millrace/sink"
	"millrace/sink/native"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: arrow clickhouse://HOST:PORT/DATABASE")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string) error {
	db, err := native.Open(ctx, url) // pgcopy.Open gives the same interface for PostgreSQL
	if err != nil {
		return err
	}
	defer db.Close()
	err = db.Create(ctx, sink.TableSpec{Name: "readings", Columns: []sink.ColumnSpec{
		{Name: "sensor", Type: &batch.Type{Kind: batch.String}},
		{Name: "celsius", Type: &batch.Type{Kind: batch.Float, Width: 8}},
	}})
	if err != nil {
		return err
	}
	table, err := db.Table(ctx, "readings", sink.TableOptions{})
	if err != nil {
		return err
	}

	records := readings()
	defer records.Release()
	decoder, err := arrow.NewDecoder(table.Schema(), records.Schema(), convert.Options{})
	if err != nil {
		return err
	}
	result, err := decoder.Decode(records)
	if err != nil {
		return err
	}
	defer result.Block.Release()
	if len(result.Rejects) > 0 {
		return fmt.Errorf("row %d: %w", result.Rejects[0].Origin.Record, &result.Rejects[0])
	}
	return table.Insert(ctx, &batch.Batch{Blocks: []*batch.Block{result.Block}})
}

func readings() apache.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, apache.NewSchema([]apache.Field{
		{Name: "sensor", Type: apache.BinaryTypes.String},
		{Name: "celsius", Type: apache.PrimitiveTypes.Float64},
	}, nil))
	defer b.Release()
	b.Field(0).(*array.StringBuilder).AppendValues([]string{"attic", "cellar"}, nil)
	b.Field(1).(*array.Float64Builder).AppendValues([]float64{24.5, 11}, nil)
	return b.NewRecordBatch()
}
