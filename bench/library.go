package main

import (
	"context"
	"errors"
	"os"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"golang.org/x/sync/errgroup"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/arrow"
	"millrace/internal/destination"
	"millrace/sink"
)

// throughLibrary is a case of an Arrow file in which a program takes bulkload's
// place. It starts with the record batches in memory.
func throughLibrary(setup func(*trial) error) func(*trial) error {
	return func(t *trial) error {
		if err := setup(t); err != nil {
			return err
		}
		path, err := t.file("arrow")
		if err != nil {
			return err
		}
		data, err := os.ReadFile(path)
		t.loaders[0] = loader{name: ours, load: func() (cost, error) {
			return measureCall(func() error { return insertRecords(context.Background(), t.url, t.workload.Table, data) })
		}}
		return err
	}
}

func insertRecords(ctx context.Context, url, name string, file []byte) error {
	const batchRows = 400_000
	db, err := destination.Open(ctx, url)
	if err != nil {
		return err
	}
	defer db.Close()
	table, err := db.Table(ctx, name, sink.TableOptions{})
	if err != nil {
		return err
	}
	reader, err := ipc.NewMappedFileReader(file)
	if err != nil {
		return err
	}
	defer reader.Close()
	decoder, err := arrow.NewDecoder(table.Schema(), reader.Schema(), convert.Options{})
	if err != nil {
		return err
	}
	var inserts errgroup.Group
	inserts.SetLimit(runtime.NumCPU())
	for next := 0; next < reader.NumRecords() && err == nil; {
		rows := &batch.Batch{}
		for ; next < reader.NumRecords() && err == nil && rows.Rows() < batchRows; next++ {
			err = addRecords(rows, decoder, reader, next)
		}
		inserts.Go(func() error {
			for _, block := range rows.Blocks {
				defer block.Release()
			}
			return table.Insert(ctx, rows)
		})
	}
	return errors.Join(err, inserts.Wait())
}

func addRecords(rows *batch.Batch, decoder *arrow.Decoder, reader *ipc.FileReader, i int) error {
	records, err := reader.RecordBatchAt(i)
	if err != nil {
		return err
	}
	defer records.Release()
	result, err := decoder.Decode(records)
	if err != nil {
		return err
	}
	rows.Blocks = append(rows.Blocks, result.Block)
	if len(result.Rejects) > 0 {
		return &result.Rejects[0]
	}
	return nil
}
