// Package file finds and opens a load's inputs: local files, standard input,
// and objects behind HTTP or S3. It undoes compression and text encodings, and
// knows nothing of formats, column types or databases.
//
// Bytes are read straight into the caller's buffers.
package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// A Source is one input, not yet open.
type Source struct {
	// Name is what the user typed, or what a pattern or folder led to. It holds no secret.
	Name string
	// Path is the same wherever the name was typed from. It is empty for a pipe,
	// which has no identity and can be read only once.
	Path string
	// Size is in stored bytes, or -1 if it is not known.
	Size int64
	// Remote says that opening it means waiting for the network.
	Remote bool

	open   func(ctx context.Context) (stored, error)
	peeked *Content
}

// stored is the bytes of an open source, as they lie.
type stored struct {
	io.ReadCloser
	at   io.ReaderAt // nil if they can only be read in order
	size int64
	file *os.File
}

// List expands files, patterns, folders, URLs and "-" into sources, each once, in a fixed order.
func List(ctx context.Context, args []string) ([]Source, error) {
	var (
		sources []Source
		buckets s3Lister
	)
	seen := map[string]bool{}
	for _, arg := range args {
		found, err := expand(ctx, arg, &buckets)
		if err != nil {
			return nil, err
		}
		for _, source := range found {
			if key := cmp.Or(source.Path, source.Name); !seen[key] {
				sources, seen[key] = append(sources, source), true
			}
		}
	}
	return sources, nil
}

func expand(ctx context.Context, arg string, buckets *s3Lister) ([]Source, error) {
	switch scheme, _, isURL := strings.Cut(arg, "://"); {
	case arg == "-":
		return []Source{Pipe("stdin", os.Stdin)}, nil
	case !isURL:
		return listLocal(arg)
	case scheme == "http" || scheme == "https":
		return listHTTP(arg)
	case scheme == "s3":
		return buckets.list(ctx, arg)
	default:
		return nil, fmt.Errorf("cannot read %s:// URLs; use a path, http://, https:// or s3://", scheme)
	}
}

// Pipe returns a source that reads r, once.
func Pipe(name string, r io.Reader) Source {
	return Source{Name: name, Size: -1, open: func(ctx context.Context) (stored, error) {
		return stored{ReadCloser: interruptible(ctx, r), size: -1}, nil
	}}
}

// interruptible lets a read of r end with ctx, although r itself may block for ever.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		// The wrapper hides any WriteTo, which would use a smaller buffer.
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{r}, make([]byte, 256<<10))
		writer.CloseWithError(err)
	}()
	return reader
}

func listLocal(arg string) ([]Source, error) {
	matches := []string{arg}
	// A file that exists wins over reading its name as a pattern.
	if _, err := os.Stat(arg); err != nil && isPattern(arg) {
		if matches, err = doublestar.FilepathGlob(arg, doublestar.WithFailOnIOErrors()); err != nil {
			return nil, fmt.Errorf("%s: %w", arg, err)
		}
		matches = slices.DeleteFunc(matches, func(match string) bool { return hiddenFrom(arg, match) })
		slices.Sort(matches)
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	var sources []Source
	for _, match := range matches {
		if sources, err = walk(sources, here, filepath.Clean(match)); err != nil {
			return nil, err
		}
	}
	if len(sources) == 0 {
		return nil, fmt.Errorf("%s: no files found", arg)
	}
	return sources, nil
}

// walk appends the file called name, or the files below it. It follows links;
// the system ends a loop of them with an error.
func walk(sources []Source, here, name string) ([]Source, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, errors.Unwrap(err))
	}
	if !info.IsDir() {
		return append(sources, local(here, name, info)), nil
	}
	entries, err := os.ReadDir(name)
	for _, entry := range entries {
		if err == nil && !hidden(entry.Name()) {
			sources, err = walk(sources, here, filepath.Join(name, entry.Name()))
		}
	}
	return sources, err
}

func local(here, name string, info fs.FileInfo) Source {
	// A name such as /dev/stdin means another file each time, even when it is a regular one.
	if !info.Mode().IsRegular() || name == "/dev/stdin" || strings.HasPrefix(name, "/dev/fd/") {
		return Source{Name: name, Size: -1, open: func(ctx context.Context) (stored, error) {
			f, err := os.Open(name)
			if err != nil {
				return stored{}, errors.Unwrap(err)
			}
			context.AfterFunc(ctx, func() { _ = f.Close() })
			return stored{ReadCloser: interruptible(ctx, f), size: -1}, nil
		}}
	}
	path := name
	if !filepath.IsAbs(name) {
		path = filepath.Join(here, name)
	}
	return Source{Name: printable(name), Path: printable(path), Size: info.Size(), open: func(context.Context) (stored, error) {
		// A regular file ignores the flag, which spares the runtime four system calls.
		f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return stored{}, errors.Unwrap(err)
		}
		info, err := f.Stat()
		if err != nil {
			return stored{}, errors.Join(err, f.Close())
		}
		return stored{ReadCloser: f, at: f, size: info.Size(), file: f}, nil
	}}
}

// printable escapes a name that is not UTF-8, which a database may not take as text.
func printable(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[{") }

// hidden reports whether a name is one that writers keep for markers, checksums
// and unfinished output, such as _SUCCESS and .part-0.crc.
func hidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
}

// hiddenFrom reports whether a match leads through a hidden name that the pattern does not ask for.
func hiddenFrom(pattern, match string) bool {
	for name := range strings.SplitSeq(match, "/") {
		asks := func(part string) bool {
			return strings.HasPrefix(part, name[:1]) && doublestar.MatchUnvalidated(part, name)
		}
		if hidden(name) && !slices.ContainsFunc(strings.Split(pattern, "/"), asks) {
			return true
		}
	}
	return false
}

// A Partition is a folder named key=value, as Hive and Spark write them.
type Partition struct {
	Key, Value string
	Null       bool
}

// Partitions returns the key=value folders in the source's name, outermost first.
func (s *Source) Partitions() []Partition {
	var partitions []Partition
	folders, _ := filepath.Split(s.Name)
	for folder := range strings.SplitSeq(folders, "/") {
		key, value, ok := strings.Cut(folder, "=")
		if !ok || key == "" {
			continue
		}
		if plain, err := url.PathUnescape(value); err == nil {
			value = plain
		}
		partitions = append(partitions, Partition{Key: key, Value: value, Null: value == "__HIVE_DEFAULT_PARTITION__"})
	}
	return partitions
}
