package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pilotlight-sh/pilotlight/internal/lab/sandbox"
)

// enterFiles replaces this machine's files with the container's. It mounts after
// it has changed the root, so that no link in a target can lead outside.
func enterFiles(spec sandbox.Spec) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	slices.SortStableFunc(spec.Mounts, func(a, b sandbox.Mount) int { return len(filepath.Clean(a.Target)) - len(filepath.Clean(b.Target)) })
	trees := make([]int, len(spec.Mounts))
	for i, m := range spec.Mounts {
		var err error
		if trees[i], err = unix.OpenTree(unix.AT_FDCWD, m.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err != nil {
			return fmt.Errorf("opening %s: %w", m.Source, err)
		}
	}
	if err := enterImage(spec); err != nil {
		return err
	}
	if err := errors.Join(mountProc(), mountDev(), os.MkdirAll(spec.Dir, 0o755)); err != nil {
		return err
	}
	for i, m := range spec.Mounts {
		if err := attach(trees[i], m.Target); err != nil {
			return fmt.Errorf("mounting at %s: %w", m.Target, err)
		}
	}
	// Last, since one mount's target may have had to be made in another.
	for i, m := range spec.Mounts {
		if m.ReadOnly {
			if err := protect(trees[i], ""); err != nil {
				return err
			}
		}
	}
	if spec.ReadOnlyRoot {
		if err := protect(unix.AT_FDCWD, "/"); err != nil {
			return err
		}
	}
	return os.Chdir(spec.Dir)
}

func enterImage(spec sandbox.Spec) error {
	root, upper, work := filepath.Join(spec.Scratch, "root"), filepath.Join(spec.Scratch, "upper"), filepath.Join(spec.Scratch, "work")
	if err := errors.Join(os.Mkdir(root, 0o755), os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755)); err != nil {
		return err
	}
	// Without volatile, each container's end would flush the machine's whole disk.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,volatile", strings.Join(spec.Layers, ":"), upper, work)
	if err := mount("overlay", root, "overlay", 0, options); err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
}

func mountProc() error {
	if err := mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	// These are the whole machine's.
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"} {
		err := unix.Mount(path, path, "", unix.MS_BIND, "")
		if err == nil {
			err = protect(unix.AT_FDCWD, path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func mountDev() error {
	if err := mount("tmpfs", "/dev", "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	err := mount("shm", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777,size=64m")
	for name, minor := range map[string]uint32{"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9} {
		err = errors.Join(err, unix.Mknod("/dev/"+name, unix.S_IFCHR, int(unix.Mkdev(1, minor))), os.Chmod("/dev/"+name, 0o666))
	}
	for name, descriptor := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+descriptor, "/dev/"+name))
	}
	return err
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return os.NewSyscallError("mount "+target, unix.Mount(source, target, kind, flags, options))
}

// attach mounts a tree on a file or a folder, which it makes if need be.
func attach(tree int, target string) error {
	var source unix.Stat_t
	if err := errors.Join(unix.Fstat(tree, &source), os.MkdirAll(filepath.Dir(target), 0o755)); err != nil {
		return err
	}
	_, err := os.Stat(target)
	if err != nil && source.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = os.MkdirAll(target, 0o755)
	} else if err != nil {
		err = os.WriteFile(target, nil, 0o644)
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
}

// protect makes one mount read-only.
func protect(dir int, path string) error {
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(dir, path, unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
}
