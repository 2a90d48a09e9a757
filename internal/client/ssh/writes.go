package ssh

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/retry"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Upload replaces a file in one step, once the host has all of it on its disk.
// It makes the folder, and clears away what a killed upload has left.
func (c *Conn) Upload(ctx plan.WriteContext, file string, content []byte, mode fs.FileMode) error {
	const script = `mkdir -p %[1]s
rm -f %[2]s??????
partial=$(mktemp %[2]sXXXXXX)
trap 'rm -f "$partial"' EXIT
cat >"$partial"
[ "$(sha256sum <"$partial")" = '%[4]x  -' ] || { echo 'the file did not arrive whole' >&2; exit 1; }
chmod %[5]o "$partial"
sync "$partial"
mv -fT "$partial" %[3]s
sync %[1]s`
	folder := path.Dir(file)
	partial := path.Join(folder, "."+path.Base(file)+".pilotlight-")
	_, err := c.Run(ctx, fmt.Sprintf(script, Quote(folder), Quote(partial), Quote(file), sha256.Sum256(content), mode.Perm()), content)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	}
	return nil
}

const (
	// rebootTime allows for a Pi that checks its card.
	rebootTime = 5 * time.Minute
	// lookTime bounds one look at a host that may have gone down without a word.
	lookTime = 15 * time.Second
	bootID   = "cat /proc/sys/kernel/random/boot_id"
)

var rebootPolls = retry.Policy{FirstPause: 100 * time.Millisecond, LongestPause: 3 * time.Second}

// Reboot restarts the host, and returns when it runs commands again.
func (c *Conn) Reboot(ctx plan.WriteContext) error {
	before, err := c.Read(ctx, bootID)
	if err != nil {
		return err
	}
	// The shutdown may cut the answer off, or kill the command, which gives a status above 128.
	_, err = c.Run(ctx, "systemctl reboot", nil)
	if exit, failed := errors.AsType[*ExitError](err); failed && exit.Status < 128 {
		return fmt.Errorf("cannot reboot: %w", err)
	}

	waiting, cancel := context.WithTimeout(ctx, rebootTime)
	defer cancel()
	// While it goes down and comes up, a host also turns logins away. So no error ends the wait.
	if rebootPolls.Do(waiting, func() (again bool, _ time.Duration) {
		look, cancel := context.WithTimeout(waiting, lookTime)
		defer cancel()
		now, lookErr := c.Read(look, bootID)
		if look.Err() != nil {
			c.hangUp()
		}
		if waiting.Err() == nil {
			err = lookErr
		}
		return lookErr != nil || bytes.Equal(now, before), 0
	}) == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	last := "it has not gone down"
	if err != nil {
		last = err.Error()
	}
	return report.Errorf(report.Failed, "%w %s after its reboot", ErrUnreachable, c).WithDetails(last).
		WithHint("check that it starts, and that it has kept its address; then run the command again")
}
