package registry

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"millrace/internal/testserver"
)

// The registry here is franz-go's fake, because no real one can be installed from the usual package sources.
func newFake(t *testing.T, options ...srfake.Option) *srfake.Registry {
	fake := srfake.New(options...)
	t.Cleanup(fake.Close)
	return fake
}

func register(t *testing.T, fake *srfake.Registry, subject string, schema sr.Schema) ID {
	id, _, err := fake.RegisterSchema(subject, schema)
	testserver.Check(t, err)
	return ID{Number: int32(id)}
}

func newClient(t *testing.T, config Config) *Client {
	client, err := New(config)
	testserver.Check(t, err)
	return client
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || errors.Is(err, ErrUnknown) {
		t.Errorf("got %v, want an error that may pass, with %q", err, part)
	}
}

func TestReferencesComeOnceAndInOrder(t *testing.T) {
	fake := newFake(t)
	schema := func(text string, subjects ...string) sr.Schema {
		s := sr.Schema{Schema: text, Type: sr.TypeProtobuf}
		for _, subject := range subjects {
			s.References = append(s.References, sr.SchemaReference{Name: subject, Subject: subject, Version: 1})
		}
		return s
	}
	register(t, fake, "shop/base.proto", schema("base"))
	register(t, fake, "left", schema("left", "shop/base.proto"))
	register(t, fake, "right", schema("right", "shop/base.proto"))
	id := register(t, fake, "top", schema("top", "left", "right"))
	var requests atomic.Int32
	fake.Intercept(func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false })

	client := newClient(t, Config{URLs: []string{fake.URL() + "/"}})
	want := &Schema{"PROTOBUF", "top", []Reference{{"shop/base.proto", "base"}, {"left", "left"}, {"right", "right"}}}
	for range 2 {
		if got, err := client.Schema(id); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
	}
	if requests.Load() != 4 {
		t.Errorf("%d requests for 4 schemas", requests.Load())
	}
}

// This peer is scripted from Confluent's API reference, for what the fake does not hold a client to.
func TestRequestsFollowThePublishedAPI(t *testing.T) {
	replies := map[string]string{
		"/base/schemas/guids/00010203-0405-0607-0809-0a0b0c0d0e0f": `{"schema":"\"top\"","references":[{"name":"n","subject":":.ctx:a/b c","version":3}],"more":1}`,
		"/base/subjects/:.ctx:a%2Fb%20c/versions/3?deleted=true":   `{"subject":"a","id":7,"version":3,"schema":"\"inner\""}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || !strings.HasPrefix(r.Header.Get("Accept"), "application/vnd.schemaregistry.v1+json") {
			w.WriteHeader(http.StatusNotAcceptable)
		}
		_, _ = w.Write([]byte(replies[r.RequestURI]))
	}))
	defer server.Close()
	id, rest, _ := CutID([]byte("\x01\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x0e\x0fx"))
	got, err := newClient(t, Config{URLs: []string{server.URL + "/base"}}).Schema(id)
	if want := (&Schema{"AVRO", `"top"`, []Reference{{"n", `"inner"`}}}); err != nil || !reflect.DeepEqual(got, want) || string(rest) != "x" {
		t.Errorf("got %v, %v and the rest %q", got, err, rest)
	}
}

func TestOnlyTheRegistrysOwnWordMakesAnIDUnknown(t *testing.T) {
	fake := newFake(t)
	id := register(t, fake, "s", sr.Schema{Schema: `"int"`})
	_, err := newClient(t, Config{URLs: []string{fake.URL()}}).Schema(ID{Number: 99})
	expectError(t, err, "on_unknown_id")

	client := newClient(t, Config{URLs: []string{fake.URL()}, TrustUnknown: true})
	if _, err := client.Schema(ID{Number: 99}); !errors.Is(err, ErrUnknown) {
		t.Errorf("got %v", err)
	}
	for _, status := range []int{200, 302, 401, 403, 404, 429, 500, 503} {
		fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Location", fake.URL())
			http.Error(w, "<html>a proxy's page</html>", status)
			return true
		})
		_, err := client.Schema(id)
		expectError(t, err, fake.URL())
		fake.ClearInterceptors()
	}
	if _, err := client.Schema(id); err != nil {
		t.Errorf("a failure was remembered: %v", err)
	}

	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) }))
	defer down.Close()
	client = newClient(t, Config{URLs: []string{down.URL, fake.URL()}, TrustUnknown: true})
	if _, err := client.Schema(id); err != nil {
		t.Errorf("the second server was not tried: %v", err)
	}
	_, err = client.Schema(ID{Number: 99})
	expectError(t, err, "503")
}

func TestPasswordAndCertificates(t *testing.T) {
	fake := newFake(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("ann:right"))))
	id := register(t, fake, "s", sr.Schema{Schema: `"int"`})
	authority := testserver.NewAuthority(t)
	certificate := authority.Issue(t, "127.0.0.1")
	server := httptest.NewUnstartedServer(fake.Handler())
	server.TLS = certificate.ServerConfig()
	server.StartTLS()
	defer server.Close()

	password := "hunter2"
	config := Config{URLs: []string{server.URL}, Username: "ann", Password: func(context.Context) (string, error) { return password, nil }}
	_, err := newClient(t, config).Schema(id)
	expectError(t, err, "certificate")

	config.TLS = func() (*tls.Config, error) { return &tls.Config{RootCAs: authority.Pool}, nil }
	client := newClient(t, config)
	_, err = client.Schema(id)
	if expectError(t, err, "check the username"); strings.Contains(err.Error(), password) {
		t.Errorf("the password is in %q", err)
	}
	password = "right"
	if _, err := client.Schema(id); err != nil {
		t.Errorf("after the password was changed: %v", err)
	}

	for _, url := range []string{"https://ann:hunter2@host", "https://ann:hunter2/x@host", "host:8081", "http://host"} {
		config.URLs = []string{url}
		if _, err := New(config); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func FuzzCutID(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01\x02rest"))
	f.Fuzz(func(t *testing.T, data []byte) {
		id, rest, ok := CutID(data)
		number, wantRest, err := new(sr.ConfluentHeader).DecodeID(data)
		if valid := err == nil && int32(number) > 0; valid != (ok && id.Number != 0) || valid && (int(id.Number) != number || len(rest) != len(wantRest)) {
			t.Errorf("got %v, %v; franz-go has %d, %v", id, ok, number, err)
		}
	})
}
