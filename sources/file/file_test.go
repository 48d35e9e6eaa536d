package file

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"millrace/internal/testserver"
)

func TestList(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a.csv", "b[1].csv", "in/c.csv", "in/_SUCCESS", "in/.c.crc", "in/_temporary/d.csv", "in/_k=v/e.csv",
		"_raw/f.csv", "_raw/_temporary/f.csv"} {
		testserver.Check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		testserver.Check(t, os.WriteFile(name, nil, 0o644))
	}
	for args, want := range map[string]string{
		"in":                     "in/_k=v/e.csv in/c.csv",
		"*.csv ./a.csv":          "a.csv b[1].csv",
		"b[1].csv - - a.csv":     "b[1].csv stdin a.csv",
		"**/*.csv":               "a.csv b[1].csv in/_k=v/e.csv in/c.csv",
		"in/_SUCCESS in/_t*/*":   "in/_SUCCESS in/_temporary/d.csv",
		"./in/*":                 "in/_k=v/e.csv in/c.csv",
		"_raw/**":                "_raw/f.csv",
		"*.json":                 "*.json: no files found",
		"absent":                 "absent: no such file or directory",
		"ftp://user:secret@host": "cannot read ftp:// URLs; use a path, http://, https:// or s3://",
	} {
		sources, err := List(t.Context(), strings.Fields(args))
		var names []string
		for _, source := range sources {
			names = append(names, source.Name)
		}
		if err != nil {
			names = []string{err.Error()}
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestPartitions(t *testing.T) {
	source := Source{Name: "s3://b/city=S%C3%A3o+Paulo/plain/n=__HIVE_DEFAULT_PARTITION__/rate=5%/x=y.csv"}
	want := []Partition{{"city", "São+Paulo", false}, {"n", "__HIVE_DEFAULT_PARTITION__", true}, {"rate", "5%", false}}
	if got := source.Partitions(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func readAll(t *testing.T, source Source, encodingName string) (string, error) {
	from, err := Encoding(encodingName)
	testserver.Check(t, err)
	content, err := source.Open(t.Context())
	if err != nil {
		return "", err
	}
	defer content.Close()
	text, err := io.ReadAll(content.Text(from))
	return string(text), err
}

// archives has "1,a\n" as each method's own tool writes it.
var archives = map[string]string{
	"gzip":  "1f8b080000000000000333d449e40200a44cb7c404000000",
	"zstd":  "28b52ffd0458210000312c610ae1aa49f5",
	"lz4":   "04224d186440a704000080312c610a0000000074f0c6d7",
	"xz":    "fd377a585a000004e6d6b4460200210116000000742fe5a3010003312c610a00cc3c811cb7d9200500011c046f2c9cc11fb6f37d010000000004595a",
	"bzip2": "425a683931415926535957afd8c5000001590000100004200020002000219a68334d173c5dc914e142415ebf6314",
}

func TestCompression(t *testing.T) {
	for method, digits := range archives {
		archive, _ := hex.DecodeString(digits)
		joined := slices.Concat(archive, archive)
		if got, err := readAll(t, Pipe("a", bytes.NewReader(joined)), "utf-8"); got != "1,a\n1,a\n" || err != nil {
			t.Errorf("two %s archives joined: got %q, %v", method, got, err)
		}
		for n := len(archive) + 1; n < len(joined); n++ {
			if _, err := readAll(t, Pipe("a", bytes.NewReader(joined[:n])), "utf-8"); err == nil {
				t.Errorf("%s cut %d bytes into its second archive gave no error", method, n-len(archive))
			}
		}
	}
}

func TestZipIsNamed(t *testing.T) {
	if _, err := readAll(t, Pipe("a", strings.NewReader("PK\x03\x04\x14")), "utf-8"); err == nil || !strings.Contains(err.Error(), "unzip") {
		t.Errorf("got %v", err)
	}
}

func TestText(t *testing.T) {
	for _, tc := range []struct{ name, encoding, input, want string }{
		{"a legacy encoding", "latin1", "caf\xe9 \x80", "café €"},
		{"a mark wins", "latin1", "\xef\xbb\xbfé", "\ufeffé"},
		{"UTF-16 by its mark", "utf-8", "\xfe\xff\x00a\xd8\x3c\xdf\x0d", "\ufeffa🌍"},
		{"a replacement character that is meant", "utf-16le", "\xfd\xff", "\ufffd"},
		{"a lone surrogate stays invalid", "utf-16le", "\x3c\xd8a\x00", "\xff\xff\xffa"},
		{"a bad sequence stays invalid", "shift_jis", "a\xff", "a\xff\xff\xff"},
		{"bad UTF-8 is untouched", "utf-8", "a\xe9", "a\xe9"},
	} {
		if got, err := readAll(t, Pipe("a", strings.NewReader(tc.input)), tc.encoding); got != tc.want || err != nil {
			t.Errorf("%s: got %q, %v, want %q", tc.name, got, err, tc.want)
		}
	}
}

// breaking drops the connection after a number of bytes.
type breaking struct {
	http.ResponseWriter
	left int
}

func (b *breaking) Write(p []byte) (int, error) {
	n, err := b.ResponseWriter.Write(p[:min(len(p), b.left)])
	if b.left -= n; n < len(p) {
		b.ResponseWriter.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

// The server is scripted because a real one does not fail on cue.
func TestHTTP(t *testing.T) {
	text := strings.Repeat("0123456789", 1000)
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := requests.Add(1)
		switch r.URL.Path {
		case "/flaky":
			if n%3 == 1 {
				http.Error(w, "busy", http.StatusServiceUnavailable)
				return
			}
			w.Header().Set("ETag", `"1"`)
		case "/changing":
			w.Header().Set("ETag", fmt.Sprintf(`"%d"`, n))
		}
		http.ServeContent(&breaking{w, 3001}, r, "", time.Time{}, strings.NewReader(text))
	}))
	defer server.Close()
	source := func(path string) Source {
		sources, err := List(t.Context(), []string{server.URL + path})
		testserver.Check(t, err)
		return sources[0]
	}

	flaky := source("/flaky")
	if got, err := readAll(t, flaky, "utf-8"); got != text || err != nil {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	content, err := flaky.Open(t.Context())
	testserver.Check(t, err)
	defer content.Close()
	part := make([]byte, 5000)
	if n, err := content.At.ReadAt(part, 1234); string(part[:n]) != text[1234:6234] || err != nil {
		t.Errorf("a range gave %d bytes, %v", n, err)
	}
	if n, err := content.At.ReadAt(part, 9000); string(part[:n]) != text[9000:] || err != io.EOF {
		t.Errorf("a range past the end gave %d bytes, %v", n, err)
	}
	for path, want := range map[string]string{"/changing": "changed on the server", "/unversioned": "unexpected EOF"} {
		if _, err := readAll(t, source(path), "utf-8"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
