package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"

	"millrace/bench/workload"
)

// pipeToClickHouse has bulkload read the file from a pipe, as the upload does from its socket.
func pipeToClickHouse(t *trial) error {
	c, err := startClickHouse(t)
	if err != nil {
		return err
	}
	path, err := t.file("csv")
	piped := func() (spent cost, err error) {
		err = withFile(path, func(file io.Reader) error {
			cmd := t.bulkloadCommand("-", c.URL)
			cmd.Stdin = struct{ io.Reader }{file} // which hides the file, so that exec makes a pipe
			spent, _, err = measureCommand(cmd)
			return err
		})
		return spent, err
	}
	t.loaders = []loader{{name: ours, load: piped}, c.upload("http-upload", path, workload.Formats["csv"])}
	return err
}

// downloadToClickHouse compares bulkload with the server's own url function.
func downloadToClickHouse(t *trial) error {
	c, err := startClickHouse(t)
	if err != nil {
		return err
	}
	path, err := t.file("csv")
	site := httptest.NewServer(http.FileServer(http.Dir(t.data)))
	t.closers = append(t.closers, site.Close)
	url := site.URL + "/" + filepath.Base(path)
	insert := "INSERT INTO " + c.table + " SELECT * FROM url(" + workload.Quote(url) + ", CSVWithNames, " + workload.Quote(c.structure()) + ")"
	t.loaders = []loader{t.bulkload(url, c.URL), {name: "url-function", load: func() (cost, error) {
		return measureCall(func() error { return doAll(c.Do, insert) })
	}}}
	return err
}
