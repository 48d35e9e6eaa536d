package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/xdg-go/scram"
)

// A Credential returns a password or token. It is called for each new
// connection, so one that rotates or expires needs no restart.
type Credential func(context.Context) (string, error)

// Plain logs in with SASL PLAIN, which sends the password as it is.
func Plain(user string, password Credential) sasl.Mechanism {
	return &mechanism{"PLAIN", password, func(ctx context.Context, password string) (sasl.StateMachine, []byte, error) {
		return plain.Mechanism{Username: user, Password: password}.Start(ctx)
	}}
}

// ScramSHA256 logs in with SCRAM-SHA-256.
func ScramSHA256(user string, password Credential) sasl.Mechanism {
	return scramMechanism("SCRAM-SHA-256", scram.SHA256, user, password)
}

// ScramSHA512 logs in with SCRAM-SHA-512.
func ScramSHA512(user string, password Credential) sasl.Mechanism {
	return scramMechanism("SCRAM-SHA-512", scram.SHA512, user, password)
}

// OAuthBearer logs in with a bearer token (RFC 7628). Some hosted services
// need extensions beside it, such as the cluster's id.
func OAuthBearer(token Credential, extensions map[string]string) sasl.Mechanism {
	return &mechanism{"OAUTHBEARER", token, func(_ context.Context, token string) (sasl.StateMachine, []byte, error) {
		fields := []string{"n,,", "auth=Bearer " + token}
		for _, name := range slices.Sorted(maps.Keys(extensions)) {
			fields = append(fields, name+"="+extensions[name])
		}
		if strings.Contains(strings.Join(fields, ""), "\x01") {
			return nil, nil, errors.New("the token or an extension contains a control character")
		}
		return bearerSession{}, []byte(strings.Join(fields, "\x01") + "\x01\x01"), nil
	}}
}

// MSKIAM logs in to Amazon MSK with the AWS SDK's default credentials: from the
// environment, the shared files or the workload's role.
func MSKIAM(region string) sasl.Mechanism {
	return OAuthBearer(func(ctx context.Context) (string, error) {
		token, _, err := signer.GenerateAuthToken(ctx, region)
		return token, err
	}, nil)
}

type mechanism struct {
	name       string
	credential Credential
	start      func(ctx context.Context, secret string) (sasl.StateMachine, []byte, error)
}

func (m *mechanism) Name() string { return m.name }

func (m *mechanism) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	secret, err := m.credential(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("getting the SASL %s credential: %w", m.name, err)
	}
	return m.start(ctx, secret)
}

// scramMechanism leaves the password unnormalised, as Kafka does. kafka-go's
// own applies SASLprep, and quotes the password in the error if that fails.
func scramMechanism(name string, hash scram.HashGeneratorFcn, user string, password Credential) sasl.Mechanism {
	return &mechanism{name, password, func(_ context.Context, password string) (sasl.StateMachine, []byte, error) {
		client, err := hash.NewClientUnprepped(user, password, "")
		if err != nil {
			return nil, nil, err
		}
		session := scramSession{client.NewConversation()}
		first, err := session.Step("")
		return session, []byte(first), err
	}}
}

type scramSession struct{ *scram.ClientConversation }

func (s scramSession) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	response, err := s.Step(string(challenge))
	return s.Done(), []byte(response), err
}

type bearerSession struct{}

// Next hears nothing if the token was accepted, and otherwise the reason.
func (bearerSession) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	if len(challenge) > 0 {
		return false, nil, fmt.Errorf("%w: the token was refused: %.200q", kafkago.SASLAuthenticationFailed, challenge)
	}
	return true, nil, nil
}
