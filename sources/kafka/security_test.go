package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kadm"

	"millrace/internal/testserver"
	"millrace/internal/testserver/kafkatest"
)

// SASLprep would change this password, and Kafka does not apply it.
const password = "s3cret\u00a0\u2168"

func fixed(secret string) Credential {
	return func(context.Context) (string, error) { return secret, nil }
}

// unsignedToken is a JWT of the kind that Kafka's built-in validator accepts.
func unsignedToken(expiry time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"alice","exp":%d}`, expiry.Unix())) + "."
}

type securedBroker struct {
	*kafkatest.Server
	authority         *testserver.Authority
	tls, mutual, sasl string // addresses
}

func startSecuredBroker(t *testing.T) securedBroker {
	authority := testserver.NewAuthority(t)
	certificate, keystore := authority.Issue(t, "127.0.0.1"), filepath.Join(t.TempDir(), "keystore.pem")
	check(t, os.WriteFile(keystore, []byte(certificate.KeyPEM+certificate.CertPEM), 0o600))
	listeners := []kafkatest.Listener{{Name: "TLS", Protocol: "SSL"}, {Name: "MUTUAL", Protocol: "SSL"}, {Name: "LOGIN", Protocol: "SASL_SSL"}}
	for i := range listeners {
		var err error
		listeners[i].Port, err = testserver.FreePort()
		check(t, err)
	}
	const module = "listener.name.login.%s.sasl.jaas.config=org.apache.kafka.common.security.%sLoginModule required %s;"
	server := kafkatest.New(t, kafkatest.Options{Listeners: listeners, Properties: []string{
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + keystore,
		"ssl.truststore.type=PEM", "ssl.truststore.location=" + authority.CertFile,
		"listener.name.mutual.ssl.client.auth=required",
		"listener.name.login.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"connections.max.reauth.ms=4000",
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
		fmt.Sprintf(module, "plain", "plain.Plain", `user_alice="s3cret"`),
		fmt.Sprintf(module, "scram-sha-256", "scram.Scram", ""),
		fmt.Sprintf(module, "scram-sha-512", "scram.Scram", ""),
		fmt.Sprintf(module, "oauthbearer", "oauthbearer.OAuthBearer", `unsecuredLoginStringClaim_sub="broker"`),
	}})
	admin := kadm.NewClient(server.Client(t))
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(patient(t), nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: mechanism, Iterations: 4096, Password: password}})
		check(t, err)
		check(t, altered.Error())
	}
	address := func(i int) string { return testserver.Addr(listeners[i].Port) }
	return securedBroker{server, authority, address(0), address(1), address(2)}
}

// allow gives alice one operation, and waits until the broker knows of it.
func (b securedBroker) allow(t *testing.T, operation kadm.ACLOperation, resources *kadm.ACLBuilder) {
	admin := kadm.NewClient(b.Client(t))
	acls := resources.Allow("User:alice", "User:CN=alice").AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
	_, err := admin.CreateACLs(patient(t), acls)
	check(t, err)
	eventually(t, "the ACLs apply", func() bool {
		found, err := admin.DescribeACLs(patient(t), acls)
		check(t, err)
		return !slices.ContainsFunc(found, func(r kadm.DescribeACLsResult) bool { return len(r.Described) == 0 })
	})
}

func TestSecuredConnections(t *testing.T) {
	t.Parallel()
	b := startSecuredBroker(t)
	topic := b.NewTopic(t, 1)
	topic.Produce(t, "hello")
	b.allow(t, kadm.OpRead, kadm.NewACLs().Topics(topic.Name).Groups(topic.Name))
	stranger := testserver.NewAuthority(t)
	trusting := &TLS{CAFile: b.authority.CertFile}
	presenting := func(c *testserver.Certificate) *TLS {
		return &TLS{CAFile: b.authority.CertFile, CertFile: c.CertFile, KeyFile: c.KeyFile}
	}
	login := func(m sasl.Mechanism) Config { return Config{[]string{b.sasl}, trusting, m} }
	try := func(c *Client) error {
		defer c.Close()
		_, err := c.Partitions(patient(t), Subscription{Topics: []string{topic.Name}})
		return err
	}
	expired := unsignedToken(time.Now().Add(-time.Hour))

	for _, tc := range []struct {
		name    string
		config  Config
		refusal string
	}{
		{"TLS", Config{[]string{b.tls}, trusting, nil}, ""},
		{"mutual TLS", Config{[]string{b.mutual}, presenting(b.authority.Issue(t, "alice")), nil}, ""},
		{"PLAIN", login(Plain("alice", fixed("s3cret"))), ""},
		{"SCRAM-SHA-256", login(ScramSHA256("alice", fixed(password))), ""},
		{"SCRAM-SHA-512", login(ScramSHA512("alice", fixed(password))), ""},
		{"OAUTHBEARER", login(OAuthBearer(fixed(unsignedToken(time.Now().Add(time.Hour))), map[string]string{"cluster": "c1"})), ""},

		{"unknown authority", Config{[]string{b.tls}, &TLS{CAFile: stranger.CertFile}, nil}, "unknown authority"},
		{"system authorities", Config{[]string{b.tls}, &TLS{}, nil}, "failed to verify"},
		{"wrong host name", Config{[]string{b.tls}, &TLS{CAFile: b.authority.CertFile, ServerName: "other.example"}, nil}, "other.example"},
		{"no client certificate", Config{[]string{b.mutual}, trusting, nil}, b.mutual},
		{"foreign client certificate", Config{[]string{b.mutual}, presenting(stranger.Issue(t, "alice")), nil}, b.mutual},
		{"no TLS", Config{[]string{b.tls}, nil, nil}, "needs TLS"},
		{"no login", login(nil), "SASL"},
		{"wrong PLAIN password", login(Plain("alice", fixed("s3cret?"))), "Authentication"},
		{"wrong SCRAM password", login(ScramSHA512("alice", fixed("s3cret\a"))), "Authentication"},
		{"expired token", login(OAuthBearer(fixed(expired), nil)), "token was refused"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := NewClient(tc.config)
			defer c.Close()
			if tc.refusal != "" {
				err := try(c)
				t.Log(err)
				if err == nil || !strings.Contains(err.Error(), tc.refusal) || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), expired) {
					t.Errorf("got %v, want a refusal with %q and no secret", err, tc.refusal)
				}
				return
			}
			eventually(t, "the broker knows the user", func() bool { return try(c) == nil })
			if got := valuesOf(read(t, c, Range{first(topic), 0, 1})); !slices.Equal(got, []string{"hello"}) {
				t.Errorf("got %q", got)
			}
		})
	}

	t.Run("files are read for each connection", func(t *testing.T) {
		files, good := presenting(stranger.Issue(t, "alice")), b.authority.Issue(t, "alice")
		c := NewClient(Config{Brokers: []string{b.mutual}, TLS: files})
		if try(c) == nil {
			t.Fatal("a foreign certificate was accepted")
		}
		check(t, os.Rename(good.CertFile, files.CertFile))
		check(t, os.Rename(good.KeyFile, files.KeyFile))
		check(t, try(c))
	})

	t.Run("the documented ACLs are enough, and others are refused", func(t *testing.T) {
		c, ctx, other := NewClient(login(Plain("alice", fixed("s3cret")))), patient(t), b.NewTopic(t, 1)
		defer c.Close()
		_, reading := c.Partitions(ctx, Subscription{Topics: []string{other.Name}})
		_, asking := c.Committed(ctx, other.Name, []TopicPartition{first(topic)})
		for _, err := range []error{reading, asking} {
			if err == nil || Temporary(err) || !strings.Contains(err.Error(), other.Name) || !strings.Contains(err.Error(), "Authorization") {
				t.Errorf("got %v", err)
			}
		}
		watermarks(t, c, first(topic))
		_, err := c.Committed(ctx, topic.Name, []TopicPartition{first(topic)})
		check(t, err)
		b.allow(t, kadm.OpWrite, kadm.NewACLs().Topics(other.Name))
		producer, err := c.NewProducer(ctx, other.Name)
		check(t, err)
		defer producer.Close()
		check(t, producer.Produce(ctx, []Record{{Value: []byte("dead")}}))
	})

	t.Run("a member outlives its tokens", func(t *testing.T) {
		c := NewClient(login(OAuthBearer(func(context.Context) (string, error) {
			return unsignedToken(time.Now().Add(6 * time.Second)), nil
		}, nil)))
		defer c.Close()
		generation := join(t, member(c, topic))
		for start := time.Now(); time.Since(start) < 7*time.Second; time.Sleep(10 * time.Millisecond) {
			check(t, generation.Commit(patient(t), map[TopicPartition]Commit{first(topic): {Offset: 1}}))
		}
	})
}

// No broker here checks IAM, so this looks only at what would be sent to one.
func TestMSKIAMSignsWithTheCurrentCredentials(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent,
		"AWS_PROFILE": "", "AWS_SESSION_TOKEN": "", "AWS_SECRET_ACCESS_KEY": "s3cret",
	} {
		t.Setenv(name, value)
	}
	mechanism := MSKIAM("eu-west-1")
	for _, key := range []string{"FIRSTKEY", "ROTATEDKEY"} {
		t.Setenv("AWS_ACCESS_KEY_ID", key)
		_, message, err := mechanism.Start(t.Context())
		check(t, err)
		token, err := base64.RawURLEncoding.DecodeString(strings.TrimSuffix(strings.TrimPrefix(string(message), "n,,\x01auth=Bearer "), "\x01\x01"))
		check(t, err)
		signed, err := url.Parse(string(token))
		check(t, err)
		query := signed.Query()
		if query.Get("Action") != "kafka-cluster:Connect" || len(query.Get("X-Amz-Signature")) != 64 || strings.Contains(string(token), "s3cret") ||
			!strings.HasPrefix(query.Get("X-Amz-Credential"), key+"/") || !strings.Contains(query.Get("X-Amz-Credential"), "/eu-west-1/kafka-cluster/") {
			t.Errorf("got %s", token)
		}
	}
}
