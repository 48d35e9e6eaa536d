//go:build !faults

package stream

// trap marks a step of the protocol. Only the fault test's build acts on it.
func trap(string) {}

// disabled lets the fault test show that it fails without a safeguard.
func disabled(string) bool { return false }
