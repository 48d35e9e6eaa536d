package load

import (
	"context"
	"errors"
	"io"
	"slices"

	"millrace/convert"
	"millrace/convert/sniff"
	"millrace/sources/file"
)

var textFormats = map[string]convert.Format{"csv": convert.CSV, "tsv": convert.TSV, "json": convert.JSON, "jsonl": convert.JSON}

// detect reads the head of a text into buffer, and works out its layout.
func (l *loader) detect(text io.Reader, buffer *[]byte, f sniff.File) (sniff.File, sniff.Layout, error) {
	given := sniff.Given{Options: l.Convert, Header: l.Header, Escapes: l.Escapes, SkipLines: l.SkipLines}
	if l.schema != nil {
		given.Options = l.mapColumns(method{l.Convert, l.Only}, nil, nil) // columns that are left out are no evidence
	}
	given.Options.Format = textFormats[l.Format]
	f.Head = (*buffer)[:0]
	size := sampleBytes
	if l.schema == nil && f.Reopen == nil {
		size = pipeSampleBytes
	}
	for ; ; size *= 4 {
		have := len(f.Head)
		f.Head = slices.Grow(f.Head, size-have)[:size]
		n, err := file.Fill(text, f.Head[have:])
		if err != nil {
			return f, sniff.Layout{}, err
		}
		f.Head, f.Whole = f.Head[:have+n], have+n < size
		*buffer = f.Head
		if found, err := sniff.Detect(f, l.schema, given); !errors.Is(err, sniff.ErrShortHead) {
			return f, found, err
		}
	}
}

// reopener returns a function that reads a source's text again, or nil for a pipe.
func (l *loader) reopener(ctx context.Context, source *file.Source) func() (io.ReadCloser, error) {
	if source.Path == "" {
		return nil
	}
	return func() (io.ReadCloser, error) {
		content, err := source.Open(ctx)
		if err != nil {
			return nil, err
		}
		// A request for each sample beats one download only if that is large.
		const worthRanges = 256 << 20
		text := content.Text(l.Encoding)
		if content.At != nil && text == content.Stream && (!source.Remote || content.Size > worthRanges) {
			return seekableText{io.NewSectionReader(content.At, 0, content.Size), closer{content}}, nil
		}
		return streamedText{text, closer{content}}, nil
	}
}

type seekableText struct {
	io.ReadSeeker
	closer
}

type streamedText struct {
	io.Reader
	closer
}

type closer struct{ content *file.Content }

func (c closer) Close() error {
	c.content.Close()
	return nil
}
