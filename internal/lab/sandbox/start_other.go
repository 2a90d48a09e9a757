//go:build !linux

package sandbox

import (
	"errors"
	"os/exec"

	"github.com/pilotlight-sh/pilotlight/internal/lab/process"
)

// The lab runs only on Linux, but the repository must compile elsewhere.

func (*Node) startInit() (*process.Process, error) { return nil, errors.ErrUnsupported }
func (*Node) startWithin(*exec.Cmd) error          { return errors.ErrUnsupported }
