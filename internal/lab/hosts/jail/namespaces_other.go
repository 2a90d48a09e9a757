//go:build !linux

package jail

import (
	"errors"
	"os"
	"syscall"
)

// The lab runs only on Linux, but the repository must compile elsewhere.

func newNamespaces() (*syscall.SysProcAttr, error) { return nil, errors.ErrUnsupported }
func openNetwork(int) (*os.File, error)            { return nil, errors.ErrUnsupported }
func inNetwork(*os.File, func() error) error       { return errors.ErrUnsupported }
