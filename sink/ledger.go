package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// LedgerTable is the name of the ledger, which lies beside the tables that it serves.
const LedgerTable = "_millrace_ledger"

// LedgerVersion is stored with each entry. It changes when older programs would misread one.
const LedgerVersion = 1

// An Entry records the part of one file that is in one batch.
type Entry struct {
	// Path and Generation identify one load of a file. Name is the path as it was typed.
	Path, Name string
	Generation int64
	// Start and End bound the part, in a unit that the file's format chooses.
	Start, End int64
	// Pieces lets the loader cut and check the part again. The ledger only keeps it.
	Pieces string
	// Last says that the file ended at End.
	Last bool
	// Line counts the lines before the part, and Lines those in it.
	Line, Lines    int64
	Rows, Rejected int64

	// Token names the batch, of whose Parts entries this is number Part.
	Token       string
	Part, Parts int64

	// The rest is used only by an IntentLedger.
	State EntryState
	// Written is Deduplication.Parts at some time before the insert.
	Written int64
	// Age is the seconds since the entry was claimed, by the server's clock.
	Age int64
}

// EntryColumns names the columns that every ledger has, in the order of Entry.Values.
// The first EntryTexts are text and the rest are 64-bit integers.
var EntryColumns = []string{
	"path", "name", "pieces", "token", "format_version", "is_last",
	"generation", "range_start", "range_end", "lines_before", "line_count", "row_count", "rejected_count", "part", "parts",
}

// EntryTexts counts the text columns.
const EntryTexts = 4

func (e *Entry) numbers() []*int64 {
	return []*int64{&e.Generation, &e.Start, &e.End, &e.Line, &e.Lines, &e.Rows, &e.Rejected, &e.Part, &e.Parts}
}

// Values returns the entry's columns.
func (e *Entry) Values() (texts []string, numbers []int64) {
	numbers = []int64{LedgerVersion, 0}
	if e.Last {
		numbers[1] = 1
	}
	for _, number := range e.numbers() {
		numbers = append(numbers, *number)
	}
	return []string{e.Path, e.Name, e.Pieces, e.Token}, numbers
}

// ParseEntry reads a row that starts with EntryColumns. It refuses one that a newer program wrote.
func ParseEntry(row []string) (e Entry, err error) {
	if version := row[EntryTexts]; version != strconv.Itoa(LedgerVersion) {
		return e, fmt.Errorf("%s has format version %s, and this program knows only version %d; upgrade it",
			LedgerTable, version, LedgerVersion)
	}
	e = Entry{Path: row[0], Name: row[1], Pieces: row[2], Token: row[3], Last: row[EntryTexts+1] == "1", State: Stored}
	for i, number := range e.numbers() {
		if *number, err = strconv.ParseInt(row[EntryTexts+2+i], 10, 64); err != nil {
			return e, fmt.Errorf("%s is damaged: %w", LedgerTable, err)
		}
	}
	return e, nil
}

// ClaimGrace is the seconds that a live process may take from claiming a batch to starting its insert.
const ClaimGrace = 2

// An EntryState says what became of an entry's batch. A higher state overrides a lower.
type EntryState uint8

// The states.
const (
	Claimed   EntryState = iota + 1 // it may or may not be stored
	Withdrawn                       // none of it is stored
	Stored
)

// InState returns copies of entries in another state.
func InState(state EntryState, entries []Entry) []Entry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].State = state
	}
	return entries
}

// ErrContested says that another batch has taken the same part of a file.
var ErrContested = errors.New("another process is loading the same file into this table; run the command again once it has ended")

// A Bookkeeper is a table that can have a ledger of the files loaded into it.
type Bookkeeper interface {
	// Ledger returns a TxLedger or an IntentLedger. It asks the server nothing.
	Ledger() Ledger
}

// A Ledger records which parts of which files are in one table. It is safe for concurrent use.
type Ledger interface {
	// Read returns at least the entries whose Path or Name is among files, but for
	// those withdrawn. It creates the ledger if there is none, and voids it if the
	// table has been emptied. It fails as Denied if the ledger cannot be kept.
	Read(ctx context.Context, files []string) ([]Entry, error)
}

// A TxLedger commits entries with their rows.
type TxLedger interface {
	Ledger
	// Record adds one batch's entries to tx, after its rows. If an earlier attempt has
	// committed them, it says so and adds nothing. It can fail with ErrContested.
	Record(ctx context.Context, tx Tx, entries []Entry) (committed bool, err error)
}

// An IntentLedger takes entries as Claimed before their batch is inserted, and again with the outcome.
type IntentLedger interface {
	Ledger
	// Write records entries, of any batches, in their states. It is safe to repeat.
	Write(ctx context.Context, entries []Entry) error
	// CheckClaim fails with ErrContested if another batch starts where one of these
	// written entries does. Of two processes that write and then check, at least one fails.
	CheckClaim(ctx context.Context, entries []Entry) error
}

// A Blocker is a Tx that can tell whether another transaction is waiting for its locks.
type Blocker interface {
	Blocking(ctx context.Context) (bool, error)
}
