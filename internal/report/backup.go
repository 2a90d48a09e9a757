package report

import "time"

// BackupState is where a claim stands with its backups.
type BackupState string

// The values appear in JSON output.
const (
	BackupSaved   BackupState = "saved"
	BackupWaiting BackupState = "waiting" // for its first backup, which is not due yet
	BackupSkipped BackupState = "skipped" // on purpose
	BackupFailed  BackupState = "failed"
	BackupOverdue BackupState = "overdue"
)

// Backups is where the claims of a cluster stand.
type Backups struct {
	// Repository and Schedule are empty if the cluster has no backup.
	Repository string        `json:"repository"`
	Schedule   string        `json:"schedule"`
	Claims     []ClaimBackup `json:"claims"`
}

// ClaimBackup is one PersistentVolumeClaim among the Backups.
type ClaimBackup struct {
	Namespace string      `json:"namespace"`
	Claim     string      `json:"claim"`
	State     BackupState `json:"state"`
	// Reason says why the state is not BackupSaved.
	Reason string `json:"reason,omitempty"`
	// Last and Bytes are of its last good snapshot, if one is known.
	Last  time.Time `json:"last,omitzero"`
	Bytes int64     `json:"bytes,omitempty"`
}

// String gives "namespace/claim".
func (c ClaimBackup) String() string { return c.Namespace + "/" + c.Claim }
