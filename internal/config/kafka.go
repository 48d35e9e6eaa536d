package config

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"millrace/sources/kafka"
)

type kafkaSection struct {
	Brokers        []string     `toml:"brokers"`
	SessionTimeout string       `toml:"session_timeout"`
	TLS            *tlsSection  `toml:"tls"`
	SASL           *saslSection `toml:"sasl"`
}

type tlsSection struct {
	CAFile     string `toml:"ca_file"`
	CertFile   string `toml:"cert_file"`
	KeyFile    string `toml:"key_file"`
	ServerName string `toml:"server_name"`
}

type saslSection struct {
	Mechanism    string            `toml:"mechanism"`
	Username     string            `toml:"username"`
	Password     string            `toml:"password"`
	Token        string            `toml:"token"`
	TokenURL     string            `toml:"token_url"`
	ClientID     string            `toml:"client_id"`
	ClientSecret string            `toml:"client_secret"`
	Scopes       []string          `toml:"scopes"`
	Extensions   map[string]string `toml:"extensions"`
	Region       string            `toml:"region"`
}

func (s *kafkaSection) check(c checker) (config kafka.Config, sessionTimeout time.Duration) {
	if len(s.Brokers) == 0 {
		c.fail("brokers", "is required")
	}
	for _, entry := range s.Brokers {
		for address := range strings.SplitSeq(c.expand("brokers", entry), ",") {
			address = strings.TrimSpace(address)
			c.address("brokers", address)
			config.Brokers = append(config.Brokers, address)
		}
	}
	if s.TLS != nil {
		config.TLS = s.TLS.check(c)
	}
	if s.SASL != nil {
		config.SASL = s.SASL.check(c)
		c.onlyWith("sasl.region", s.SASL.Region != "", "a [kafka.tls] section, which may be empty", s.TLS != nil)
	}
	return config, c.duration("session_timeout", s.SessionTimeout)
}

func (s tlsSection) check(c checker) *kafka.TLS {
	files := kafka.TLS(s)
	if (s.CertFile == "") != (s.KeyFile == "") {
		c.fail("tls", "cert_file and key_file go together")
	} else if _, err := files.Load(); err != nil {
		c.fail("tls", "%v", err)
	}
	return &files
}

var passwordMechanisms = map[string]func(string, kafka.Credential) sasl.Mechanism{
	"plain": kafka.Plain, "scram-sha-256": kafka.ScramSHA256, "scram-sha-512": kafka.ScramSHA512,
}

func (s *saslSection) check(c checker) sasl.Mechanism {
	name := c.oneOf("sasl.mechanism", strings.ToLower(c.require("sasl.mechanism", s.Mechanism)),
		"plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "aws-msk-iam")
	withPassword := passwordMechanisms[name]
	c.onlyWith("sasl.username, sasl.password", s.Username+s.Password != "", "PLAIN and SCRAM", withPassword != nil)
	c.onlyWith("sasl.token, sasl.token_url, sasl.extensions", s.Token+s.TokenURL != "" || s.Extensions != nil, "OAUTHBEARER", name == "oauthbearer")
	c.onlyWith("sasl.client_id, sasl.client_secret, sasl.scopes", s.ClientID+s.ClientSecret != "" || s.Scopes != nil, "token_url", s.TokenURL != "")
	c.onlyWith("sasl.region", s.Region != "", "AWS-MSK-IAM", name == "aws-msk-iam")
	switch {
	case withPassword != nil:
		return withPassword(c.expand("sasl.username", c.require("sasl.username", s.Username)), c.credential("sasl.password", s.Password))
	case name == "aws-msk-iam":
		return kafka.MSKIAM(c.expand("sasl.region", c.require("sasl.region", s.Region)))
	case name == "oauthbearer":
		return kafka.OAuthBearer(s.tokenSource(c), s.Extensions)
	}
	return nil
}

// tokenSource gives the token as written, or by OAuth's client credentials grant.
func (s *saslSection) tokenSource(c checker) kafka.Credential {
	if (s.Token == "") == (s.TokenURL == "") {
		c.fail("sasl", "OAUTHBEARER needs either token or token_url")
		return nil
	}
	if s.Token != "" {
		return c.credential("sasl.token", s.Token)
	}
	endpoint := c.expand("sasl.token_url", s.TokenURL)
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "https" && u.Scheme != "http" {
		c.fail("sasl.token_url", "must be an https:// or http:// URL")
	}
	id := c.expand("sasl.client_id", c.require("sasl.client_id", s.ClientID))
	currentSecret := c.credential("sasl.client_secret", s.ClientSecret)
	return func(ctx context.Context) (string, error) {
		secret, err := currentSecret(ctx)
		if err != nil {
			return "", err
		}
		grant := clientcredentials.Config{TokenURL: endpoint, ClientID: id, ClientSecret: secret, Scopes: s.Scopes}
		token, err := grant.Token(ctx)
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			// The reply's body may repeat the request, secret and all.
			return "", fmt.Errorf("the token endpoint answered %s %s", refused.Response.Status, refused.ErrorCode)
		} else if err != nil {
			return "", err
		}
		return token.AccessToken, nil
	}
}
