package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/bmatcuk/doublestar/v4"
	"github.com/cenkalti/backoff/v5"
)

// An s3Lister lists objects with the credentials, region and endpoint that the
// AWS tools would use. It looks for them only when it is first needed.
type s3Lister struct{ client *s3.Client }

func (l *s3Lister) connect(ctx context.Context) error {
	if l.client != nil {
		return nil
	}
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	l.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		// Other stores seldom have a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.DisableLogOutputChecksumValidationSkipped = true
	})
	return nil
}

// list takes s3://bucket/key, where key names an object or a folder, or is a pattern.
func (l *s3Lister) list(ctx context.Context, address string) ([]Source, error) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(address, "s3://"), "/")
	if strings.Contains(bucket, "@") {
		return nil, errors.New("an s3:// URL takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if err := l.connect(ctx); err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	if key != "" && !strings.HasSuffix(key, "/") {
		// Asking for the object first needs no right to list the bucket.
		head, err := l.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &key})
		if err == nil {
			return []Source{l.source(bucket, key, aws.ToInt64(head.ContentLength))}, nil
		}
		if _, answered := errors.AsType[smithy.APIError](err); !answered {
			return nil, fmt.Errorf("%s: %w", address, err)
		}
	}
	sources, err := l.listMatches(ctx, bucket, key)
	if err == nil && len(sources) == 0 {
		err = errors.New("no files found")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, brief(err))
	}
	return sources, nil
}

func (l *s3Lister) listMatches(ctx context.Context, bucket, key string) ([]Source, error) {
	pattern := strings.TrimPrefix(strings.TrimSuffix(key, "/")+"/**", "/")
	prefix := pattern[:strings.IndexAny(pattern, "*?[{")]
	var sources []Source
	pages := s3.NewListObjectsV2Paginator(l.client, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			name := aws.ToString(object.Key)
			matches, err := doublestar.Match(pattern, name)
			if err != nil {
				return nil, err
			}
			if matches && !strings.HasSuffix(name, "/") && !hiddenFrom(pattern, name) {
				sources = append(sources, l.source(bucket, name, aws.ToInt64(object.Size)))
			}
		}
	}
	slices.SortFunc(sources, func(a, b Source) int { return strings.Compare(a.Name, b.Name) })
	return sources, nil
}

func (l *s3Lister) source(bucket, key string, size int64) Source {
	get := func(ctx context.Context, byteRange string) (response, error) {
		input := &s3.GetObjectInput{Bucket: &bucket, Key: &key}
		if byteRange != "" {
			input.Range = &byteRange
		}
		object, err := l.client.GetObject(ctx, input)
		if _, answered := errors.AsType[smithy.APIError](err); answered {
			err = backoff.Permanent(brief(err)) // the client has already retried those that pass
		}
		if err != nil {
			return response{}, err
		}
		size := *cmp.Or(object.ContentLength, new(int64(-1)))
		return response{body: object.Body, size: size, version: aws.ToString(object.ETag), ranges: true}, nil
	}
	name := "s3://" + bucket + "/" + key
	open := func(ctx context.Context) (stored, error) { return openRemote(ctx, get) }
	return Source{Name: name, Path: name, Size: size, Remote: true, open: open}
}

// brief keeps only the server's own words, if it answered.
func brief(err error) error {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Errorf("%s: %s", answer.ErrorCode(), answer.ErrorMessage())
	}
	return err
}
