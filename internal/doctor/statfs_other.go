//go:build !linux

package doctor

// Other systems run no k3s, and mount only the boot partition of a card.

func spaceOf(string) (disk, bool) { return disk{}, false }

func isMountPoint(string) bool { return false }
