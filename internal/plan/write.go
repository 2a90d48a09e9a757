package plan

import (
	"context"
	"time"
)

// A WriteContext is the leave to write. Every method that changes a cluster, a
// repository or an account asks for one, and a step gets one only in a Change's
// Apply. So a step that writes while it plans does not compile.
type WriteContext interface {
	context.Context
	mayWrite()
}

// AllowWrites is for the pipeline, once every guard has passed, and for tests.
// The linter forbids it elsewhere.
func AllowWrites(ctx context.Context) WriteContext { return writeContext{ctx} }

type writeContext struct{ context.Context }

func (writeContext) mayWrite() {}

// WithTimeout is context.WithTimeout for a WriteContext.
func WithTimeout(parent WriteContext, timeout time.Duration) (WriteContext, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(parent, timeout)
	return writeContext{ctx}, cancel
}

// WithCancel is context.WithCancel for a WriteContext.
func WithCancel(parent WriteContext) (WriteContext, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	return writeContext{ctx}, cancel
}

// WithoutCancel is context.WithoutCancel for a WriteContext. It is for tidying up after an interrupt.
func WithoutCancel(parent WriteContext) WriteContext {
	return writeContext{context.WithoutCancel(parent)}
}
