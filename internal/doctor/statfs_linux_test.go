package doctor

import "testing"

func TestARealDiskIsMeasured(t *testing.T) {
	dir := t.TempDir()
	if d, measured := spaceOf(dir); !measured || d.free <= 0 || d.free > d.total {
		t.Errorf("got %+v, %t", d, measured)
	}
	if !isMountPoint("/") || !isMountPoint("/proc") || isMountPoint(dir) {
		t.Errorf("mount points: / %t, /proc %t, %s %t", isMountPoint("/"), isMountPoint("/proc"), dir, isMountPoint(dir))
	}
}
