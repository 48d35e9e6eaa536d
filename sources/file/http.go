package file

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/cenkalti/backoff/v5"
)

func listHTTP(address string) ([]Source, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("an input URL is malformed; percent-encode any special characters in it")
	}
	// Both the user part and the query can hold secrets, but the query can also be all that tells two files apart.
	name := (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
	path := name
	if u.RawQuery != "" {
		digest := sha256.Sum256([]byte(u.RawQuery))
		path += fmt.Sprintf("?%x", digest[:8])
	}
	get := func(ctx context.Context, byteRange string) (response, error) { return getHTTP(ctx, address, byteRange) }
	open := func(ctx context.Context) (stored, error) { return openRemote(ctx, get) }
	return []Source{{Name: name, Path: path, Size: -1, Remote: true, open: open}}, nil
}

func getHTTP(ctx context.Context, address, byteRange string) (response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return response{}, backoff.Permanent(errors.Unwrap(err))
	}
	// Offsets must count the stored bytes.
	request.Header.Set("Accept-Encoding", "identity")
	want := http.StatusOK
	if byteRange != "" {
		request.Header.Set("Range", byteRange)
		want = http.StatusPartialContent
	}
	r, err := http.DefaultClient.Do(request)
	if err != nil {
		return response{}, errors.Unwrap(err) // the outer error quotes the URL
	}
	if r.StatusCode != want {
		_ = r.Body.Close()
		err := fmt.Errorf("the server answered %s", r.Status)
		if r.StatusCode < 500 && r.StatusCode != http.StatusTooManyRequests && r.StatusCode != http.StatusRequestTimeout {
			err = backoff.Permanent(err)
		}
		return response{}, err
	}
	return response{
		body:    r.Body,
		size:    r.ContentLength,
		version: cmp.Or(r.Header.Get("ETag"), r.Header.Get("Last-Modified")),
		ranges:  r.Header.Get("Accept-Ranges") == "bytes",
	}, nil
}
