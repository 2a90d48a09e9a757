package report

import "time"

// Health is where an Object stands.
type Health string

// The values appear in JSON output.
const (
	Healthy     Health = "ready"
	Progressing Health = "progressing"
	Waiting     Health = "waiting" // on another object
	Failing     Health = "failed"
	Suspended   Health = "suspended" // listed, but not waited for
)

// Snapshot is the state of the objects that Flux reconciles, at one moment.
type Snapshot struct {
	Ready bool `json:"ready"`
	// Objects are in tree order: each is followed by its descendants.
	Objects []Object `json:"objects"`
	// Causes are the reasons why the cluster is not ready, the weightiest first.
	Causes []Cause `json:"causes"`
	// Warnings are the optional workloads that are down. The Hint of each is its waiver.
	Warnings []Cause `json:"warnings"`
	// AppliedCommit is the one that the root Kustomization has applied, and Head
	// the one at which its branch is. Either is empty if it is not known.
	AppliedCommit string `json:"appliedCommit"`
	Head          string `json:"head"`
	// OrphanedClaims are the PersistentVolumeClaims that Flux applied and that git
	// no longer has. A wait does not look for them.
	OrphanedClaims []Ref `json:"orphanedClaims"`
	// NotInGit is what a rebuild would lack. Only `status` looks for it, and only
	// if it can read the branch.
	NotInGit []Gap `json:"notInGit,omitempty"`
	// Expiring are the credentials that end within ExpiryNotice, the soonest first.
	// Only `status` looks for them, and for an Upgrade.
	Expiring []Expiry `json:"expiring,omitempty"`
	Upgrade  *Upgrade `json:"upgrade,omitempty"`
	// Holds are the claims that await their data. Only `status` looks for them.
	Holds []Hold `json:"holds,omitempty"`
	// Backups is nil if the cluster has neither a backup nor a claim. Only `status` looks for them.
	Backups *Backups `json:"backups,omitempty"`
	// CaughtUp says that a wait found Flux with work still to do.
	CaughtUp bool `json:"-"`
}

// Object is a source, Kustomization, HelmRelease, ResourceSet or FluxInstance,
// or a workload that is waited for by itself.
type Object struct {
	Ref
	Ready   bool   `json:"ready"`
	Message string `json:"message"`
	Health  Health `json:"state"`
	// Held says that it is Suspended by a rehearsal, or waits for what is.
	Held bool `json:"held,omitempty"`
	// Parent is the object that applied this one. It is zero at the top.
	Parent Ref `json:"parent,omitzero"`
	// Since is when the object's Ready condition last changed.
	Since time.Time `json:"since,omitzero"`
}

// Cause is an object that is not ready through no fault of another.
type Cause struct {
	Ref
	Message string `json:"message"`
	// Health is Failing, or Progressing if the object merely needs more time.
	Health Health `json:"state"`
	// File is where git defines the object, if that is known.
	File string `json:"file,omitempty"`
	// Details are lines of evidence, such as the controller's own words.
	Details []string `json:"details,omitempty"`
	Hint    string   `json:"hint,omitempty"`
	// Waiting counts the objects that cannot turn ready before this one.
	Waiting int `json:"waiting"`
	// Folder is what the nearest Kustomization applies, if that reads the cluster's own branch.
	Folder string `json:"-"`
	// LastGoodCommit is the last one that it applied in full, if it has failed on a later one.
	LastGoodCommit string `json:"lastGoodCommit,omitempty"`
	// Commit is the first to change the Folder after LastGoodCommit, or without
	// one the last to change it. Only `status` looks for it.
	Commit *Commit `json:"commit,omitempty"`
}

// Commit is one of the branch's history.
type Commit struct {
	ID      string    `json:"id"`
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
}

// Upgrade is a Flux that this pilotlight can install, and that is newer than the cluster's.
type Upgrade struct {
	Running string `json:"running"`
	Newer   string `json:"newer"`
	Hint    string `json:"hint"`
}

// AsWarning words one of a Snapshot's Warnings.
func (c Cause) AsWarning() Message {
	return Message{Level: Warning, Text: "the optional " + c.String() + " is not up: " + c.Message, Hint: c.Hint}
}

func (Snapshot) event() {}
