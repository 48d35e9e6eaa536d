package native

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"millrace/sink/native/internal/wire"
)

// config is what a URL says.
type config struct {
	hosts                    []string // as host:port
	database, user, password string
	secure                   bool
	// The files are read for each connection, so that they can be replaced.
	passwordFile, caFile, certFile, keyFile, sshKeyFile string
	serverName                                          string

	compression     string
	connectTimeout  time.Duration
	timeout         time.Duration
	cluster         string
	onlyListedHosts bool
	settings        []wire.Setting
	trace           *wire.Trace
	revision        int // lowered by tests
}

var compressions = map[string]wire.Compression{"none": wire.None, "lz4": wire.LZ4, "zstd": wire.ZSTD}

// No error may quote the URL: where it is malformed, any part could be the password.
var errMalformedURL = errors.New("the ClickHouse URL is malformed: write clickhouse://user:password@host:9000/database, " +
	"with any of : / ? # @ % in the password or options percent-encoded")

func parseURL(raw string) (*config, error) {
	u, hosts, err := cutHosts(raw)
	if err != nil {
		return nil, err
	}
	c := &config{
		database: strings.TrimPrefix(u.Path, "/"), user: u.User.Username(), secure: u.Scheme == "clickhouses",
		connectTimeout: 10 * time.Second, timeout: 5 * time.Minute,
	}
	c.password, _ = u.User.Password()
	c.trace, _ = parseTrace(os.Getenv("TRACEPARENT"), os.Getenv("TRACESTATE")) // the standard says to ignore a bad one
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errMalformedURL
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if err := c.setOption(name, options.Get(name)); err != nil {
			return nil, fmt.Errorf("ClickHouse URL option %s: %w", name, err)
		}
	}
	c.user = cmp.Or(c.user, os.Getenv("CLICKHOUSE_USER"), "default")
	if c.password == "" && c.passwordFile == "" {
		c.password, c.passwordFile = os.Getenv("CLICKHOUSE_PASSWORD"), os.Getenv("CLICKHOUSE_PASSWORD_FILE")
	}
	if !c.secure && c.caFile+c.certFile+c.keyFile+c.serverName != "" {
		return nil, errors.New("the ClickHouse URL has TLS options but does not use TLS: start it with clickhouses://")
	}
	return c, c.setHosts(hosts)
}

// cutHosts takes out the list of hosts, which net/url cannot parse.
func cutHosts(raw string) (*url.URL, string, error) {
	scheme, rest, _ := strings.Cut(raw, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndex(rest[:end], "@") + 1
	u, err := url.Parse(scheme + "://" + rest[:start] + "host" + rest[end:])
	if err != nil || u.Scheme != "clickhouse" && u.Scheme != "clickhouses" || strings.Contains(raw, "#") {
		return nil, "", errMalformedURL
	}
	// A later @ may be the end of a password that holds a bare / or ?.
	if strings.Contains(rest[end:], "@") {
		return nil, "", errMalformedURL
	}
	return u, rest[start:end], nil
}

func (c *config) setHosts(list string) error {
	defaultPort := "9000"
	if c.secure {
		defaultPort = "9440"
	}
	for host := range strings.SplitSeq(list, ",") {
		u, err := url.Parse("//" + host)
		if err != nil {
			return errMalformedURL
		}
		port := cmp.Or(u.Port(), defaultPort)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || u.Hostname() == "" {
			return errMalformedURL
		}
		c.hosts = append(c.hosts, net.JoinHostPort(u.Hostname(), port))
	}
	return nil
}

func (c *config) setOption(name, value string) (err error) {
	texts := map[string]*string{
		"user": &c.user, "password": &c.password, "password_file": &c.passwordFile, "database": &c.database,
		"tls_ca": &c.caFile, "tls_cert": &c.certFile, "tls_key": &c.keyFile, "tls_server_name": &c.serverName,
		"ssh_key": &c.sshKeyFile, "cluster": &c.cluster,
	}
	switch name {
	case "compress":
		c.compression = value
		if _, ok := compressions[value]; !ok {
			return errors.New("must be none, lz4 or zstd")
		}
	case "dial_timeout":
		c.connectTimeout, err = parseTimeout(value)
	case "timeout":
		c.timeout, err = parseTimeout(value)
	case "traceparent":
		c.trace, err = parseTrace(value, "")
	case "only_listed_hosts":
		c.onlyListedHosts, err = strconv.ParseBool(value)
	case "secure", "ssl", "sslmode", "tls":
		// Sent on as a setting, it would fail only after a login in the clear.
		return errors.New("for TLS, start the URL with clickhouses:// instead")
	default:
		if text, ok := texts[name]; ok {
			*text = value
			return nil
		}
		if isPinned(name) {
			return errors.New("this setting cannot be changed, because storing each row once and unchanged depends on it")
		}
		c.settings = append(c.settings, wire.Setting{Name: name, Value: value, Important: true})
	}
	return err
}

func parseTimeout(value string) (time.Duration, error) {
	timeout, err := time.ParseDuration(value)
	if err != nil || timeout <= 0 {
		return 0, errors.New("must be a duration such as 30s")
	}
	return timeout, nil
}
