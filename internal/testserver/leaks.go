package testserver

import (
	"testing"

	"go.uber.org/goleak"
)

// RunCheckingLeaks is the body of a TestMain that fails if a goroutine outlives
// the tests, except those that tend the shared servers and our HTTP connections to them.
func RunCheckingLeaks(m *testing.M) {
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("millrace/internal/testserver.startChild.func1"),
		goleak.IgnoreAnyFunction("millrace/internal/testserver.copyLog"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}
