package process

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// sweep reads process groups until its input closes, which happens when its
// parent says so or dies. A dying program may write once more, hence the second rm.
const sweep = `
for group in $(cat); do kill -KILL "-$group"; done
rm -rf -- "$@" || { sleep 1; rm -rf -- "$@"; }
`

// sweepCgroup tries for a minute, since a cgroup is busy until its last process has died.
const sweepCgroup = `
cat >/dev/null
for _ in $(seq 600); do
	echo 1 >"$1/cgroup.kill"
	find "$1" -depth -type d -exec rmdir {} + && exit
	sleep 0.1
done
exit 1
`

// Sweeper is a small detached process that cleans up after this one, even after kill -9.
type Sweeper struct {
	cmd    *exec.Cmd
	groups io.WriteCloser
}

// NewSweeper starts a sweeper that will remove dirs.
func NewSweeper(dirs ...string) (*Sweeper, error) { return startSweeper(sweep, dirs...) }

// NewCgroupSweeper starts a sweeper that will kill all that is in a cgroup, and remove it.
func NewCgroupSweeper(dir string) (*Sweeper, error) { return startSweeper(sweepCgroup, dir) }

func startSweeper(script string, dirs ...string) (*Sweeper, error) {
	cmd := exec.Command("sh", append([]string{"-c", script, "lab-sweeper"}, dirs...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	groups, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &Sweeper{cmd: cmd, groups: groups}, cmd.Start()
}

// Add has the sweeper also kill whatever p starts. It is for a program that lasts
// as long as the sweeper does, since the number of a group that has ended can be reused.
func (s *Sweeper) Add(p *Process) error {
	_, err := fmt.Fprintln(s.groups, p.cmd.Process.Pid)
	return err
}

// Sweep cleans up now.
func (s *Sweeper) Sweep() error {
	return errors.Join(s.groups.Close(), s.cmd.Wait())
}
