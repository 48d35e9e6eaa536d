// Package s3test runs a real S3-compatible store, SeaweedFS.
package s3test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"millrace/internal/testserver"
)

// The server's one bucket, and the keys to it.
const (
	Bucket    = "data"
	AccessKey = "millrace"
	SecretKey = "s3-secret-for-tests"
)

// Server is a running store.
type Server struct {
	testserver.Process
	Addr string // host:port

	client *s3.Client
}

// New starts a server that lasts as long as the test.
func New(t testing.TB) *Server {
	t.Helper()
	root, err := testserver.Install("seaweedfs", testserver.Conda("seaweedfs=4"))
	testserver.Check(t, err)
	s := &Server{}
	s.Dir, err = testserver.TempDir("s3")
	testserver.Check(t, err)
	t.Cleanup(s.Close)
	args := s.configure(t)
	s.Command = func() *exec.Cmd { return exec.Command(filepath.Join(root, "env", "bin", "weed"), args...) }
	s.StopSignal, s.KillSignal = syscall.SIGKILL, syscall.SIGKILL
	s.client = s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: aws.String("http://" + s.Addr), UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
	})
	s.Ready = func() error {
		// An error here means that the bucket exists, or else shows in the write.
		_, _ = s.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: aws.String(Bucket)})
		return s.put(t.Context(), ".ready", []byte("ready"))
	}
	testserver.Check(t, s.Start())
	return s
}

func (s *Server) configure(t testing.TB) (args []string) {
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	testserver.Check(t, os.WriteFile(filepath.Join(s.Dir, "s3.json"), []byte(identities), 0o600))
	args = []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=1MiB",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	for _, service := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{"port.grpc", "port"} {
			port, err := testserver.FreePort()
			testserver.Check(t, err)
			args, s.Addr = append(args, fmt.Sprintf("-%s.%s=%d", service, flag, port)), testserver.Addr(port)
		}
	}
	return args
}

// Put stores an object in Bucket.
func (s *Server) Put(t testing.TB, key string, data []byte) {
	t.Helper()
	testserver.Check(t, s.put(t.Context(), key, data))
}

func (s *Server) put(ctx context.Context, key string, data []byte) error {
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: aws.String(Bucket), Key: &key, Body: bytes.NewReader(data)})
	return err
}

// Env returns the variables that lead the AWS SDK to a store at addr, and keep it from looking anywhere else.
func Env(addr string) []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + addr, "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}
