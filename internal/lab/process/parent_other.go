//go:build !linux

package process

import "syscall"

// The lab runs only on Linux, but the repository must compile elsewhere.
func dieWithParent(*syscall.SysProcAttr) {}
