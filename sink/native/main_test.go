package native

import (
	"testing"

	"millrace/internal/testserver"
)

func TestMain(m *testing.M) { testserver.RunCheckingLeaks(m) }
