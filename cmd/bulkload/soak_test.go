//go:build soak

package main

import "testing"

func TestSoakKilledAHundredTimes(t *testing.T) {
	eachDatabase(t, func(f *fixture) { killAtRandom(f, 100) })
}
