package backup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// RestoreOptions say what is restored, and where to.
type RestoreOptions struct {
	Snapshot Snapshot
	// Target is the volume.
	Target corev1.VolumeSource
	// Replace, if set, lets the restore replace data, of which it first takes a snapshot.
	// Without it, nothing is written to the store, not even a lock.
	Replace *Replacement
}

// Replacement says whose data a restore replaces. All but ClusterName are UIDs.
type Replacement struct {
	Cluster, ClusterName, ClaimUID, VolumeUID string
}

// Restored is the outcome of a restore.
type Restored struct {
	// Occupied says that the volume holds data, and was left alone.
	Occupied bool `json:"occupied"`
	// Touched says that this restore, or an unfinished one before it, has written to the volume.
	Touched bool  `json:"-"`
	Files   int   `json:"files"`
	Bytes   int64 `json:"bytes"`
	// Before is the ID of the snapshot of what was replaced.
	Before string `json:"before"`
}

// Restore fills a volume, with owners and modes, and reads it back. Until then the volume holds Marker.
func (s Store) Restore(options RestoreOptions) Task {
	snapshot := options.Snapshot
	claim := snapshot.Namespace + "/" + snapshot.Claim
	t := s.task("restore", options.Replace != nil)
	t.mount("volume", "/volumes/"+claim, options.Target, false)
	security := t.container().SecurityContext
	security.Capabilities.Add = append(security.Capabilities.Add, "CHOWN", "FOWNER", "FSETID", "MKNOD", "SETFCAP")
	security.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}

	files := strconv.Itoa(snapshot.Files)
	if snapshot.Live {
		files = "" // They were counted before restic read them.
	}
	t.set(map[string]string{"CLAIM": claim, "SNAPSHOT": snapshot.ID, "BASE": snapshot.Base, "FILES": files, "ROOM": strconv.FormatInt(snapshot.Room, 10)})
	if old := options.Replace; old != nil {
		// By this name the next backup knows a lock that a kill leaves behind.
		t.pod().Hostname = fmt.Sprintf("backup-%.8s-restore-%s", old.Cluster, rand.String(5))
		t.set(map[string]string{"CLUSTER_NAME": old.ClusterName, "BEFORE_TAGS": strings.Join([]string{
			"pilotlight", "kind=volume", "good", "before-restore", "run=" + t.pod().Hostname,
			"cluster=" + old.Cluster, "claim=" + claim, "claim-uid=" + old.ClaimUID, "volume-uid=" + old.VolumeUID,
		}, ",")})
	}
	return t
}

// ReadRestore reads the log of Restore. Touched is right also if there is an error.
func ReadRestore(lines []string) (Restored, error) {
	restored := Restored{Touched: slices.ContainsFunc(entriesIn(lines), func(e entry) bool { return e.Touched })}
	err := readResult(lines, &restored)
	return restored, err
}
