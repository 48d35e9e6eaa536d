package load

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"millrace/convert"
	"millrace/sources/file"
)

const (
	rejectsVersion = 1
	// rejectsMark starts every line of a rejects file.
	rejectsMark = `{"millrace_reject":`
	// maxShownRejects bounds the allowed rejects that are also printed.
	maxShownRejects = 10

	refusedByServer convert.Reason = "refused"
)

// A keptReject is one line of a rejects file.
type keptReject struct {
	Version int `json:"millrace_reject"`
	// Raw is the record. RawBytes takes its place if it is not UTF-8.
	Raw      string         `json:"raw,omitempty"`
	RawBytes []byte         `json:"raw_base64,omitempty"`
	File     string         `json:"file"`
	Line     int64          `json:"line"`
	Column   string         `json:"column,omitempty"`
	Value    string         `json:"value,omitempty"`
	Reason   convert.Reason `json:"reason"`
	Problem  string         `json:"problem"`
	Fix      string         `json:"fix"`
	Layout   *layout        `json:"layout,omitempty"`
}

func (k *keptReject) record() []byte {
	if k.Raw == "" {
		return k.RawBytes
	}
	return []byte(k.Raw)
}

func (k *keptReject) identity() xxh3.Uint128 {
	return xxh3.Hash128(fmt.Appendf(nil, "%s\x00%d\x00%s", k.File, k.Line, k.record()))
}

func parseReject(line []byte) (*keptReject, error) {
	var kept keptReject
	err := json.Unmarshal(line, &kept)
	if kept.Version > rejectsVersion {
		return nil, fmt.Errorf("it has format version %d, and this program knows only version %d; upgrade it", kept.Version, rejectsVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("a line is not valid JSON: %w", err)
	}
	return &kept, nil
}

// rejects counts bad rows and keeps them in a file.
//
// A reject is written before its batch is stored, so that a crash loses none. The
// next run meets it again, so the file is appended to, and only with what it lacks.
type rejects struct {
	mu          sync.Mutex
	count       int64
	shown       int
	file        *os.File
	fromEarlier map[xxh3.Uint128]int
}

// withoutRejects leaves out the rejects file, which a second run finds if it lies in a folder that is loaded.
func withoutRejects(sources []file.Source, name string) ([]file.Source, error) {
	info, err := os.Stat(name)
	if err != nil {
		return sources, nil // it is not there, or opening it will say why
	}
	sources = slices.DeleteFunc(slices.Clone(sources), func(source file.Source) bool {
		other, err := os.Stat(source.Path)
		return err == nil && os.SameFile(info, other)
	})
	if len(sources) == 0 {
		return nil, fmt.Errorf("the rejects file %s is also the input; name another", name)
	}
	return sources, nil
}

func (r *rejects) open(name string) error {
	if name == "" {
		return nil
	}
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("rejects file: %w", err)
	}
	if err := r.readEarlier(f); err != nil {
		return errors.Join(fmt.Errorf("rejects file %s: %w", name, err), f.Close())
	}
	r.file = f
	return nil
}

func (r *rejects) readEarlier(f *os.File) error {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return err
	}
	r.fromEarlier = map[xxh3.Uint128]int{}
	lines := bufio.NewReader(f)
	for whole := int64(0); ; {
		line, readErr := lines.ReadBytes('\n')
		if readErr != nil && (len(line) == 0 || !errors.Is(readErr, io.EOF)) {
			return ignoreEOF(readErr)
		}
		if whole == 0 && !isRejects(line) {
			return errors.New("it exists and holds something else; name another file")
		}
		kept, err := parseReject(line)
		switch {
		case readErr != nil && !json.Valid(line):
			return f.Truncate(whole) // a crash cut it short, before its batch was stored
		case err != nil:
			return err
		case readErr != nil:
			if _, err := f.WriteString("\n"); err != nil {
				return err
			}
			lines.Reset(bytes.NewReader(nil))
		}
		r.fromEarlier[kept.identity()]++
		whole += int64(len(line))
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// inherit counts the rejects of an unfinished load, so that retries do not add to what is allowed.
func (r *rejects) inherit(count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count += count
}

func (r *rejects) close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

func (l *loader) errorsLeft() int64 {
	l.rejects.mu.Lock()
	defer l.rejects.mu.Unlock()
	if l.MaxErrors < 0 {
		return math.MaxInt64
	}
	return max(0, l.MaxErrors-l.rejects.count)
}

// reject accounts for bad rows of a job, and fails at the first that is not allowed, which it also keeps.
func (l *loader) reject(j *job, bad []convert.Reject) error {
	if len(bad) == 0 {
		return nil
	}
	r := &l.rejects
	r.mu.Lock()
	defer r.mu.Unlock()
	var (
		lines   bytes.Buffer
		tooMany error
	)
	for i := range bad {
		if r.file != nil {
			r.encode(&lines, j, &bad[i])
		}
		if r.count++; l.MaxErrors >= 0 && r.count > l.MaxErrors {
			tooMany = errors.New(j.describe(&bad[i]))
			if l.MaxErrors > 0 {
				tooMany = fmt.Errorf("more than %d bad rows: %w", l.MaxErrors, tooMany)
			}
			break
		}
		if r.shown++; r.shown <= maxShownRejects {
			l.notef("rejected %s", j.describe(&bad[i]))
		}
	}
	if lines.Len() > 0 {
		if _, err := lines.WriteTo(r.file); err != nil {
			return fmt.Errorf("rejects file: %w", err)
		}
	}
	return tooMany
}

func (j *job) describe(bad *convert.Reject) string {
	if bad.Reason == refusedByServer && bad.Column != "" {
		return fmt.Sprintf("%s: column %q: %s; %s", j.place(bad.Origin.Record), bad.Column, bad.Problem, bad.Fix)
	}
	return j.place(bad.Origin.Record) + ": " + bad.Error()
}

func (r *rejects) encode(lines *bytes.Buffer, j *job, bad *convert.Reject) {
	record, layout := j.piece.record(bad.Origin)
	kept := keptReject{
		Version: rejectsVersion, File: j.file.source.Name, Line: j.line + int64(bad.Origin.Record) + 1, Layout: layout,
		Column: bad.Column, Value: bad.Value, Reason: bad.Reason, Problem: bad.Problem, Fix: bad.Fix,
	}
	if utf8.Valid(record) {
		kept.Raw = string(record)
	} else {
		kept.RawBytes = record
	}
	if identity := kept.identity(); r.fromEarlier[identity] > 0 {
		r.fromEarlier[identity]--
		return
	}
	encoder := json.NewEncoder(lines)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(kept) // neither the value nor the buffer can fail
}
