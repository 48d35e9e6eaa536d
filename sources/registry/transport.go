package registry

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Config says how to reach a registry. Its functions are called for each
// request, so that secrets can be rotated.
type Config struct {
	// URLs are those of one registry's servers, which are tried in turn.
	URLs []string
	// Username and Password are for basic authentication.
	Username string
	Password func(context.Context) (string, error)
	// TLS, if set, replaces the system's authorities and may identify the client.
	TLS func() (*tls.Config, error)
	// TrustUnknown believes a registry that says it has no such schema.
	TrustUnknown bool
}

const (
	requestTimeout = 10 * time.Second
	maxReply       = 16 << 20
)

type transport struct{ Config }

func newTransport(config Config) (transport, error) {
	if len(config.URLs) == 0 {
		return transport{}, errors.New("is required")
	}
	for _, text := range config.URLs {
		// Neither message shows the URL, which may hold a password.
		switch u, err := url.Parse(text); {
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
			return transport{}, errors.New("must be like https://registry:8081")
		case strings.ContainsAny(text, "@?#"):
			return transport{}, errors.New("must have no user, password or query; set username and password instead")
		case u.Scheme == "http" && config.TLS != nil:
			return transport{}, errors.New("must begin with https:// for the TLS settings to apply")
		}
	}
	return transport{config}, nil
}

// A refusal is a reply other than 200.
type refusal struct {
	server  string
	status  int
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("%s answered %d %s", r.server, r.status, http.StatusText(r.status))
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		return text + "; check the username and password, and their rights"
	case r.Message != "":
		return fmt.Sprintf("%s: %.200q", text, r.Message)
	}
	return text
}

// get returns the first good reply. Of several failures it returns one that is
// not a 404, so that a schema is unknown only if every server says so.
func (t *transport) get(ctx context.Context, path string) (found *document, failure error) {
	for _, server := range t.URLs {
		found, err := t.getFrom(ctx, strings.TrimRight(server, "/"), path)
		if err == nil {
			return found, nil
		}
		if r, ok := errors.AsType[*refusal](err); failure == nil || !ok || r.status != http.StatusNotFound {
			failure = err
		}
	}
	return nil, failure
}

func (t *transport) getFrom(ctx context.Context, server, path string) (*document, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if t.Password != nil {
		password, err := t.Password(ctx)
		if err != nil {
			return nil, err
		}
		request.SetBasicAuth(t.Username, password)
	}
	// Requests are rare, so none keeps its connection.
	route := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if t.TLS != nil {
		if route.TLSClientConfig, err = t.TLS(); err != nil {
			return nil, err
		}
	}
	// A redirect could take the password to a place that is not encrypted.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	reply, err := (&http.Client{Transport: route, Timeout: requestTimeout, CheckRedirect: stay}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body := json.NewDecoder(io.LimitReader(reply.Body, maxReply))
	if reply.StatusCode != http.StatusOK {
		r := &refusal{server: server, status: reply.StatusCode}
		_ = body.Decode(r) // a proxy's page has no code, and the status is enough
		return nil, r
	}
	var found document
	if err := body.Decode(&found); err != nil || found.Text == "" {
		return nil, fmt.Errorf("%s sent something other than a schema of up to %d MiB; check the URL", server, maxReply>>20)
	}
	return &found, nil
}
