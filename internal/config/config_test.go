package config

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"millrace/convert"
	"millrace/internal/testserver"
)

const (
	brokers  = "[kafka]\nbrokers = [\"127.0.0.1:9092\"]\n"
	pipeline = `[[pipeline]]
name = "events"
topics = ["events"]
format = "json"
to = "clickhouse://127.0.0.1/default"
table = "events"
`
	minimal = brokers + pipeline
)

func load(t *testing.T, text string) (*Config, error) {
	path := filepath.Join(t.TempDir(), "config.toml")
	testserver.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := load(t, text)
	testserver.Check(t, err)
	return c
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	testserver.Check(t, err)
	return string(content)
}

func TestDefaultsAreSafe(t *testing.T) {
	c := mustLoad(t, minimal)
	p := c.Pipelines[0]
	if c.Process != (Process{Memory: 512 << 20}) || p.Group.Name != "events" || p.AtLeastOnce || p.SkipExpired || p.CreateTable || p.MaxColumns != 0 {
		t.Errorf("got %+v", c)
	}
	if c = mustLoad(t, minimal+"[http]\n[kafka.tls]\n"); c.Listen != "127.0.0.1:9464" || c.Profiling || c.Pipelines[0].Kafka.TLS == nil {
		t.Errorf("with empty sections: %+v", c)
	}
}

func TestExampleLoadsWithEveryKeySwitchedOn(t *testing.T) {
	example := readFile(t, "../../config.example.toml")
	mustLoad(t, example)

	authority := testserver.NewAuthority(t)
	client := authority.Issue(t, "millrace")
	t.Setenv("KAFKA_PASSWORD", "s3cret")
	c := mustLoad(t, strings.NewReplacer(
		"/etc/millrace/ca.pem", authority.CertFile, "/etc/millrace/client.pem", client.CertFile, "/etc/millrace/client.key", client.KeyFile,
	).Replace(regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(example, "$1")))
	p, csv := c.Pipelines[0], c.Pipelines[1]
	for what, holds := range map[string]bool{
		"kafka":   p.Kafka.SASL.Name() == "SCRAM-SHA-512" && p.Kafka.TLS.KeyFile == client.KeyFile && p.Group.SessionTimeout == 30*time.Second,
		"pattern": p.Group.Pattern.MatchString("events.eu") && !p.Group.Pattern.MatchString("old.events.eu"),
		"end":     p.End.Year() == 2026 && p.Start.Time.IsZero() && p.DeadLetterTopic == "events-rejects",
		"batches": p.FlushInterval == time.Second && p.BatchRows == 500000 && p.BatchBytes == 64<<20 && p.Lanes == 2,
		"tables":  p.Tables["events.audit"] == "audit" && p.MaxColumns == 500 && p.Write.Upsert && slices.Equal(p.Write.Key, []string{"id"}),
		"columns": slices.Equal(p.Convert.Columns["user_id"].Path, []string{"user", "id"}) && p.Convert.Columns["other"].Kind == convert.FromRest,
		"values":  p.Convert.Values.Zone.String() == "Europe/Berlin" && p.Convert.Values.EpochUnit == time.Millisecond && p.Convert.Values.DateOrder == convert.DayFirst,
		"csv":     csv.Format.Name == "csv" && csv.Convert.Delimiter == ';' && len(csv.Convert.Header) == 2,
	} {
		if !holds {
			t.Errorf("%s did not come through", what)
		}
	}

	described := example + readFile(t, "../../docs/ingestd.md")
	for _, key := range knownKeys(reflect.TypeFor[file](), nil) {
		if !regexp.MustCompile(`\b` + key[len(key)-1] + `( =|\])`).MatchString(described) {
			t.Errorf("%s is in neither the example nor the docs", strings.Join(key, "."))
		}
	}
}

func TestOtherChoices(t *testing.T) {
	c := mustLoad(t, "memory = '1GiB'\nlog = {level = 'debug', format = 'json'}\n"+minimal+`start = 2026-01-31T01:00:00+01:00
delivery = "at-least-once"
on_expired = "skip"
mode = "upsert"
tombstones = "delete"`)
	p := c.Pipelines[0]
	if c.Process != (Process{Memory: 1 << 30, LogLevel: slog.LevelDebug, LogJSON: true}) ||
		!p.Start.Time.Equal(time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)) || !p.AtLeastOnce || !p.SkipExpired || !p.DeleteTombstones {
		t.Errorf("got %+v", c)
	}
	if !mustLoad(t, minimal+"start = 'latest'").Pipelines[0].Start.Latest {
		t.Error("latest did not come through")
	}
}

func TestMistakesAreExplained(t *testing.T) {
	const sasl = minimal + "[kafka.sasl]\nmechanism = 'PLAIN'\nusername = 'u'\n"
	for text, want := range map[string]string{
		"":                                     "[kafka]: brokers: is required",
		brokers:                                "at least one is required",
		minimal + "flush_intervall = '1s'":     `:9: unknown key "pipeline.flush_intervall"; did you mean "flush_interval"?`,
		minimal + "flush = '1s'":               `did you mean "flush_interval"?`,
		minimal + "topic = 'a'":                `did you mean "topics"?`,
		minimal + "session_timeout = '1s'":     "it belongs in the kafka section",
		minimal + "memory = '1GiB'":            "it belongs at the top",
		minimal + "[htpp]":                     `did you mean "http"?`,
		minimal + "flush_interval = 1":         ":9:18: expected text in quotes",
		minimal + "key = 'id'":                 "expected a list",
		minimal + "flush_interval = '1'":       `pipeline "events": flush_interval: "1" is not a duration`,
		minimal + "batch_size = 'big'":         "is not a size",
		minimal + "lanes = -1":                 "must not be negative",
		minimal + "delivery = 'once'":          "is not one of exactly-once, at-least-once",
		minimal + "start = 2026-01-31":         "a time with its offset",
		minimal + "end = 2999-01-01T00:00:00Z": "must have passed",
		minimal + "end = 'latest'":             "a time with its offset",
		minimal + "topic_pattern = 'a)(b'":     "topic_pattern: error parsing",
		minimal + "tombstones = 'delete'":      `applies only with mode = "upsert"`,
		minimal + "tables = {evnts = 'e'}":     "not a topic that this pipeline reads",
		minimal + "columns = {a = 'x:y'}":      "columns.a: unknown source",
		minimal + "values.timezone = 'Foo'":    "unknown time zone",
		minimal + pipeline:                     "name: is used twice",
		"memory = '1MiB'\n" + minimal:          "at least 64 MiB",

		minimal + "dead_letter_topic = 'events'":                                     "go round for ever",
		minimal + strings.Replace(pipeline, `name =`, "name = 'b'\ngroup =", 1):      "only some of the messages",
		minimal + "[kafka.tls]\nca_file = '/absent'":                                 "reading the CA file",
		strings.Replace(minimal, "127.0.0.1:9092", "u:s3cret@127.0.0.1:9092", 1):     "must be host:port",
		strings.Replace(minimal, "clickhouse://127.0.0.1/default", "pass=s3cret", 1): "must be a URL",

		sasl:                                 "sasl.password: is required",
		sasl + "password = '${env:NOT_SET}'": "NOT_SET is not set",
		sasl + "password = s3cret":           "not valid TOML",
		sasl + "password = 1s3cret":          "not valid TOML",
		sasl + "pasword = 's3cret'":          `did you mean "password"?`,
		sasl + "token = 's3cret'":            "applies only with OAUTHBEARER",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s\ngot %v\nwant %q and no secret", strings.TrimPrefix(text, minimal), err, want)
		}
	}
}

func TestSecretsInTheURLStayWhole(t *testing.T) {
	const secret = "p@ss:/?#% +&${env:HOST}"
	t.Setenv("SECRET", secret)
	t.Setenv("HOST", "db:9000")
	t.Setenv("URL", "postgres://u:p%40@db/d")
	to := func(text string) Pipeline {
		return mustLoad(t, strings.Replace(minimal, "clickhouse://127.0.0.1/default", text, 1)).Pipelines[0]
	}
	u, err := url.Parse(to("clickhouse://u:${env:SECRET}@${env:HOST}/d?password=${env:SECRET}").To)
	testserver.Check(t, err)
	if password, _ := u.User.Password(); password != secret || u.Host != "db:9000" || u.Query().Get("password") != secret {
		t.Errorf("got %v", u)
	}
	whole := to("${env:URL}")
	if whole.To != "postgres://u:p%40@db/d" || !whole.Same(to("${env:URL}")) {
		t.Errorf("got %s", whole.To)
	}
	t.Setenv("URL", "postgres://u:rotated@db/d")
	if whole.Same(to("${env:URL}")) {
		t.Error("a new password does not count as a change")
	}
}

// The token endpoint is scripted: it speaks RFC 6749's client credentials grant.
func TestCredentialsAreReadAtEachLogin(t *testing.T) {
	var issued atomic.Int32
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		if !strings.HasPrefix(secret, "good") || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, r.Form.Encode())
			return
		}
		fmt.Fprintf(w, `{"access_token":"%s-%d"}`, secret, issued.Add(1))
	}))
	defer endpoint.Close()
	path := filepath.Join(t.TempDir(), "secret")
	login := func(settings string) func(secret string) (string, error) {
		testserver.Check(t, os.WriteFile(path, nil, 0o600))
		mechanism := mustLoad(t, minimal+"[kafka.sasl]\n"+settings+" = '${file:"+path+"}'").Pipelines[0].Kafka.SASL
		return func(secret string) (string, error) {
			testserver.Check(t, os.WriteFile(path, []byte(secret+"\n"), 0o600))
			_, message, err := mechanism.Start(t.Context())
			return string(message), err
		}
	}
	plain := login("mechanism = 'PLAIN'\nusername = 'u'\npassword")
	token := login("mechanism = 'OAUTHBEARER'\nextensions = {a = 'b'}\ntoken")
	grant := login("mechanism = 'OAUTHBEARER'\ntoken_url = '" + endpoint.URL + "'\nscopes = ['kafka']\nclient_id = 'c'\nclient_secret")
	for i, secret := range []string{"good1", "good2"} {
		for want, start := range map[string]func(string) (string, error){
			"\x00u\x00" + secret: plain,
			"n,,\x01auth=Bearer " + secret + "\x01a=b\x01\x01":           token,
			fmt.Sprintf("n,,\x01auth=Bearer %s-%d\x01\x01", secret, i+1): grant,
		} {
			if got, err := start(secret); got != want {
				t.Errorf("got %q, %v; want %q", got, err, want)
			}
		}
	}
	if _, err := grant("s3cret"); err == nil || !strings.Contains(err.Error(), "invalid_client") || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("with a wrong secret: %v", err)
	}
}

func TestDeployedConfigsLoad(t *testing.T) {
	t.Setenv("CLICKHOUSE_PASSWORD", "s3cret")
	mustLoad(t, readFile(t, "../../deploy/compose/config.toml"))
	_, embedded, _ := strings.Cut(readFile(t, "../../deploy/kubernetes/ingestd.yaml"), "config.toml: |\n")
	embedded, _, _ = strings.Cut(embedded, "\n---")
	if c := mustLoad(t, embedded); c.Listen != "0.0.0.0:9464" {
		t.Errorf("the probes cannot reach %q", c.Listen)
	}
}
