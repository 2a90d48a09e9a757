package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// awaitTurn keeps the labs of all test binaries together within LAB_LIMIT, if that is set.
func (r *rig) awaitTurn(ctx context.Context) error {
	limit, _ := strconv.Atoi(os.Getenv("LAB_LIMIT"))
	for turn := 0; limit > 0; turn = (turn + 1) % limit {
		lock, err := os.OpenFile(filepath.Join(filepath.Dir(r.programs.dir), fmt.Sprintf("turn-%d.lock", turn)), os.O_CREATE|os.O_RDONLY, 0o644)
		if err != nil {
			return err
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			r.closers = append(r.closers, func() { _ = lock.Close() })
			return nil
		}
		_ = lock.Close()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}
