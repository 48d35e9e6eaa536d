package load

import (
	"context"
	"fmt"

	"millrace/batch"
	"millrace/convert"
	"millrace/convert/arrow"
	"millrace/convert/avro"
	"millrace/convert/parquet"
	"millrace/sources/file"
)

// Formats lists the names that Options.Format can take.
var Formats = []string{"csv", "tsv", "json", "jsonl", "arrow", "parquet", "avro"}

// openInput chooses the reader for a file's format. It follows a recorded reading, unless that is empty.
// While a table is being designed there is no schema, and the input is only closed or asked for its columns.
func (l *loader) openInput(ctx context.Context, source *file.Source, content *file.Content, recorded string) (input, error) {
	switch {
	case isRejects(content.Head):
		return l.openRejects(content, recorded)
	case l.isFormat("parquet", parquet.Is(content.Head)):
		return l.openTyped(source, content, recorded, (*typedInput).openParquet)
	case l.isFormat("arrow", arrow.IsFile(content.Head) || arrow.IsStream(content.Head)):
		return l.openTyped(source, content, recorded, (*typedInput).openArrow)
	case l.isFormat("avro", avro.IsFile(content.Head)):
		return l.openTyped(source, content, recorded, (*typedInput).openAvro)
	default:
		return l.openText(ctx, source, content, recorded)
	}
}

// isFormat reports whether the user named a format, or named none for a file that has its mark.
func (l *loader) isFormat(name string, marked bool) bool {
	return l.Format == name || l.Format == "" && marked
}

// An input is an open file of some format, cut into pieces.
//
// Positions count from 0 in any unit, such as bytes or rows, and each piece starts
// where the last ended. The ledger stores every piece's end and hash, so a later
// run must be able to cut the same pieces from the same bytes.
type input interface {
	// next returns the next piece, or io.EOF. Calls take turns, so it leaves all
	// the work that it can to the piece. A format that always cuts a file at the
	// same places can ignore the bound.
	next(w *worker, b bound) (piece, error)
	// place names a record, counted from 0, as it follows the file's name: ":12" or ": row 12".
	place(record int64) string
	// reading returns how values are read, as the ledger keeps it.
	reading() string
	// close is called, before the content is closed, once every piece is released.
	close()
}

// A bound limits a piece. The zero value leaves it free.
type bound struct {
	// end is a position at which some piece must end.
	end int64
	// exact says that it must be this piece.
	exact bool
}

// A piece is some whole records. The worker that got it from next calls hash,
// then perhaps decode, before it asks for another.
type piece interface {
	// end returns the position after the piece.
	end() int64
	// hash digests all the bytes that decide the piece's rows.
	hash() uint64
	// decode converts the piece. Result.Lines counts the records that place counts,
	// and each Origin.Record counts them from the piece's start. An error ends the load.
	decode(w *worker) (convert.Result, error)
	// record returns a decoded record as text, for the rejects file. It is called
	// only if there is one, at any time before release. A format that is not text
	// returns a JSON object and a nil layout.
	record(origin batch.Origin) ([]byte, *layout)
	// held returns the memory that the piece keeps, apart from its block.
	held() int
	// release is called after the block's.
	release()
}

// A worker is what one goroutine reuses from piece to piece.
type worker struct {
	buffer   []byte
	decoders map[*convert.Plan]*convert.Decoder
}

func (w *worker) decoder(plan *convert.Plan) *convert.Decoder {
	decoder := w.decoders[plan]
	if decoder == nil {
		if w.decoders == nil || len(w.decoders) == maxDecoders {
			w.decoders = map[*convert.Plan]*convert.Decoder{}
		}
		decoder = plan.NewDecoder()
		w.decoders[plan] = decoder
	}
	return decoder
}

// A job is a piece on its way through the pipeline. One with no piece marks the end of a file, or carries an error.
type job struct {
	file       *openFile
	piece      piece
	start, end int64
	last       bool
	// passedLines and passedRejects count what earlier runs stored just before the piece.
	passedLines, passedRejects int64

	hash   uint64
	result convert.Result
	err    error

	line    int64 // the lines before the piece
	refused int64 // the rows that the server refused, now gone from the block
}

func (j *job) decode(w *worker) {
	if j.piece != nil {
		j.hash = j.piece.hash()
		j.result, j.err = j.piece.decode(w)
	}
}

func (j *job) follows(before *job) bool { return j.file == before.file && j.start == before.end }

func (j *job) rows() int {
	if j.result.Block == nil {
		return 0
	}
	return j.result.Block.Rows()
}

func (j *job) rejected() int64 { return int64(len(j.result.Rejects)) + j.refused }

// Size implements pipeline.Job.
func (j *job) Size() (rows, bytes int) {
	const jobSize, rejectSize = 1024, 256
	bytes = jobSize + rejectSize*len(j.result.Rejects)
	if j.piece != nil {
		bytes += j.piece.held()
	}
	if j.result.Block != nil {
		bytes += j.result.Block.Footprint()
	}
	return j.rows(), bytes
}

// Release implements pipeline.Job.
func (j *job) Release() {
	if j.result.Block != nil {
		j.result.Block.Release()
	}
	if j.piece != nil {
		j.piece.release()
		j.file.release()
	}
}

// failure adds the place to the job's error.
func (j *job) failure() error {
	if _, inRecord := j.err.(recordError); inRecord { //nolint:errorlint // It is never wrapped.
		return fmt.Errorf("%s: %w", j.place(0), j.err)
	}
	return fmt.Errorf("%s: %w", j.file.source.Name, j.err)
}

func (j *job) place(record uint32) string {
	return j.file.source.Name + j.file.input.place(j.line+int64(record))
}

// A recordError is a fault in the first record that next has not yet returned.
type recordError struct{ error }
