package file

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// maxAttempts bounds the requests in a row that bring no bytes.
	maxAttempts = 6
	// stallLimit is how long a server may stay silent before it is asked again.
	stallLimit = time.Minute
)

var errReplaced = errors.New("it changed on the server while it was being read; run the command again")

// A getter requests an object's bytes: those of an HTTP range, or all if that is
// empty. It marks errors that will not pass with backoff.Permanent.
type getter func(ctx context.Context, byteRange string) (response, error)

type response struct {
	body    io.ReadCloser
	size    int64  // of body, or -1
	version string // changes when the object does; empty if the server has none
	ranges  bool   // the server can send ranges
}

// An object is one version of a remote file.
type object struct {
	ctx     context.Context
	get     getter
	version string
	size    int64
}

func openRemote(ctx context.Context, get getter) (stored, error) {
	d := &download{object: object{ctx: ctx, get: get}, end: -1}
	first, err := retry(ctx, func() (response, error) { return d.request("") })
	if err != nil {
		return stored{}, err
	}
	d.version, d.size, d.end = first.version, first.size, first.size
	// With no version, two ranges could come from different files.
	d.resumable = first.ranges && first.version != "" && first.size >= 0
	s := stored{ReadCloser: d, size: first.size}
	if d.resumable {
		s.at = d.object
	}
	return s, nil
}

func retry[T any](ctx context.Context, attempt func() (T, error)) (T, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.Multiplier = 100*time.Millisecond, 3
	return backoff.Retry(ctx, attempt, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxAttempts))
}

func (o object) ReadAt(p []byte, offset int64) (int, error) {
	d := download{object: o, offset: offset, end: max(offset, min(offset+int64(len(p)), o.size)), resumable: true}
	defer d.drop()
	n, err := Fill(&d, p)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// A download reads part of an object, and takes up where a broken connection left off.
type download struct {
	object
	offset, end int64
	resumable   bool
	body        io.ReadCloser
	cancel      context.CancelFunc
}

func (d *download) request(byteRange string) (response, error) {
	ctx, cancel := context.WithCancel(d.ctx)
	defer time.AfterFunc(stallLimit, cancel).Stop()
	r, err := d.get(ctx, byteRange)
	if err != nil {
		cancel()
		return r, err
	}
	d.body, d.cancel = r.body, cancel
	if byteRange != "" && r.version != d.version {
		d.drop()
		return r, backoff.Permanent(errReplaced)
	}
	return r, nil
}

func (d *download) Read(p []byte) (int, error) {
	if d.offset == d.end {
		return 0, io.EOF
	}
	if !d.resumable {
		return d.readBody(p)
	}
	return retry(d.ctx, func() (int, error) {
		if d.body == nil {
			byteRange := "bytes=" + strconv.FormatInt(d.offset, 10) + "-" + strconv.FormatInt(d.end-1, 10)
			if _, err := d.request(byteRange); err != nil {
				return 0, err
			}
		}
		n, err := d.readBody(p)
		if err != nil {
			d.drop()
		}
		if n > 0 || err == nil {
			return n, nil
		}
		return 0, errors.New("the download broke off: " + err.Error())
	})
}

func (d *download) readBody(p []byte) (int, error) {
	defer time.AfterFunc(stallLimit, d.cancel).Stop()
	n, err := d.body.Read(p)
	d.offset += int64(n)
	return n, err
}

func (d *download) drop() {
	if d.body != nil {
		_ = d.body.Close() // nothing was written
		d.cancel()
		d.body = nil
	}
}

func (d *download) Close() error {
	d.drop()
	return nil
}
