package report

import ()

// Verb says what a Change does to its subject.
type Verb string

// The verbs appear in JSON output.
const (
	Create Verb = "create"
	Update Verb = "update"
	Delete Verb = "delete"
	// Run is for a command on one of the nodes.
	Run Verb = "run"
)

// Change describes one write to the cluster, to git or to the local disk.
type Change struct {
	Verb Verb `json:"verb"`
	Ref
	// Diff is a unified diff in which secret values are masked.
	Diff string `json:"diff,omitempty"`
	// Credential is set where the write gives Flux a credential for git.
	Credential Credential `json:"credential,omitzero"`
}

// CredentialKind says whose credential Flux reads git with.
type CredentialKind string

// The kinds appear in JSON output.
const (
	OwnToken  CredentialKind = "own-token"  // the token that pilotlight itself uses
	OwnKey    CredentialKind = "own-key"    // the SSH key that pilotlight itself uses
	FluxToken CredentialKind = "flux-token" // a token that was given for Flux
	DeployKey CredentialKind = "deploy-key"
	GitHubApp CredentialKind = "github-app"
	Committed CredentialKind = "committed" // a Secret that git holds
)

// Credential names what a Change gives Flux to read git with.
type Credential struct {
	Kind CredentialKind `json:"kind"`
	// Description completes the sentence "Flux gets ...". It holds no secret.
	Description string `json:"description"`
}
