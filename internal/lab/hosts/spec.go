package hosts

import (
	"cmp"
	"time"
)

// Spec says what kind of machine a host is. The zero value is a 64-bit Pi with
// 4 GiB, whose user logs in with a key and has sudo with no password. The
// fields that are marked "at boot" change nothing on a host that already runs.
type Spec struct {
	// Name is its host name, at boot. The default is pi1, pi2 and so on.
	Name string
	// Machine is what `uname -m` prints: aarch64, which is the default, x86_64 or armv7l.
	Machine string
	// Userland32 puts a 32-bit system on the 64-bit kernel.
	Userland32 bool
	// PageSize is in bytes.
	PageSize int
	// MemoryMiB is its memory, at boot.
	MemoryMiB int
	// MemoryCgroup turns that cgroup on, at boot, whatever cmdline.txt says.
	MemoryCgroup bool
	// FullDisk has df find no free space.
	FullDisk bool
	// ClockOffset is how far its clock is ahead. With one at boot, it is not synchronized.
	ClockOffset time.Duration

	// NoKey leaves the fleet's key out of pi's authorized keys.
	NoKey bool
	// PasswordLogin has sshd accept pi's password, at boot.
	PasswordLogin bool
	// SudoPassword has sudo ask for pi's password.
	SudoPassword bool

	// PortsInUse have a listener, at boot.
	PortsInUse []int
	// DataDisk is the mount point of a disk that outlasts a flash. It is
	// mounted at boot, unless DataDiskUnmounted is set.
	DataDisk          string
	DataDiskUnmounted bool

	// K3sFails is the fatal error of each start of k3s.
	K3sFails string
	// StaysDown keeps it off after it was told to reboot.
	StaysDown bool
}

func (s Spec) machine() string { return cmp.Or(s.Machine, "aarch64") }

// kernelArch is named as Go names it.
func (s Spec) kernelArch() string {
	return cmp.Or(map[string]string{"aarch64": "arm64", "x86_64": "amd64"}[s.machine()], "arm")
}

func (s Spec) is32Bit() bool { return s.Userland32 || s.kernelArch() == "arm" }

func (s Spec) mountedDisk() string {
	if s.DataDiskUnmounted {
		return ""
	}
	return s.DataDisk
}
