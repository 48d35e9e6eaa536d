package testserver

import "testing"

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns what get does, or ends the test.
func Must[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	Check(t, err)
	return value
}

// ForTest starts a server that lasts as long as the test.
func ForTest[Options any, Server interface{ Close() }](t testing.TB, start func(Options) (Server, error), opts Options) Server {
	t.Helper()
	s, err := start(opts)
	Check(t, err)
	t.Cleanup(s.Close)
	return s
}
