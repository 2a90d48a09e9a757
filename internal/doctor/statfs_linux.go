package doctor

import "golang.org/x/sys/unix"

func spaceOf(dir string) (disk, bool) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return disk{}, false
	}
	block := uint64(stat.Bsize)
	return disk{free: int64(stat.Bavail * block), total: int64(stat.Blocks * block)}, true
}

func isMountPoint(dir string) bool {
	var own, parent unix.Stat_t
	return unix.Stat(dir, &own) == nil && unix.Stat(dir+"/..", &parent) == nil && (own.Dev != parent.Dev || own.Ino == parent.Ino)
}
