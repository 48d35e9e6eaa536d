// Package clock waits for time to pass, for as long as a context lasts.
package clock

import (
	"context"
	"time"
)

// Sleep returns nil after d, or the cause if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
