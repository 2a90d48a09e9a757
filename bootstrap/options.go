package bootstrap

import (
	"context"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// DefaultTimeout leaves a Raspberry Pi the time to pull its images.
const DefaultTimeout = 15 * time.Minute

// RunOptions are common to the commands that write.
type RunOptions struct {
	// DryRun plans, and writes nothing.
	DryRun bool
	// Timeout bounds the whole command. Zero means DefaultTimeout.
	Timeout time.Duration
	// Events receives progress, from several goroutines at once. It may be nil.
	Events func(Event)
}

// ClusterOptions name the cluster. Empty fields are looked up as kubectl does,
// and then in k3s's own kubeconfig.
type ClusterOptions struct {
	Kubeconfig string
	Context    string
}

func (o ClusterOptions) config(events report.Sink) kube.Config {
	return kube.Config{Kubeconfig: o.Kubeconfig, Context: o.Context, Events: events}
}

// RepositoryOptions name the repository, and the cluster in it.
type RepositoryOptions struct {
	URL string
	// Branch defaults to the one that the cluster follows, else the remote's HEAD.
	Branch string
	// Path defaults to the one that the cluster follows, else the repository's
	// only cluster, else clusters/home.
	Path string
	// Auth may hold both a token and a GitHub App. pilotlight then uses the
	// token, and only the App goes into the cluster.
	// Without either, the variable of the host's kind is tried, such as
	// GITHUB_TOKEN, and then git's credential helper. A token from those never
	// enters the cluster. Flux gets Auth only if it has no credential that works.
	Auth GitAuth
	// TokenSource names the flag or variable of Auth's token, for the plan.
	TokenSource string
	// FluxToken is the token that Flux is to read with, whatever it has now.
	// pilotlight uses it too if it has no other.
	FluxToken string
	// ReplaceFluxCredential has Up give Flux Auth even if its own credential works.
	ReplaceFluxCredential bool
	// ConfirmHostKeys is asked whether to trust the keys that a scan of an SSH
	// host found. If it is nil, only known keys are trusted.
	ConfirmHostKeys func(ctx context.Context, host string, fingerprints []string) (bool, error)

	// Provider is the kind of host: github, gitlab, gitea or forgejo. It and
	// APIURL may be empty where the address tells them.
	Provider, APIURL string
	// Create has Up create the repository if it is missing: private, unless
	// Public is set. Personal insists that its owner is the token's user.
	Create, Public, Personal bool
	// DeployKey has Up give Flux a read-only SSH key of its own, and keep Auth
	// out of the cluster.
	DeployKey bool

	// AuthorName and AuthorEmail default to those in git's configuration.
	AuthorName, AuthorEmail string
	// SigningKey, if set, is a private OpenPGP or SSH key that signs the commits.
	// SigningKeyID chooses among several OpenPGP keys.
	SigningKey                      []byte
	SigningKeyID, SigningPassphrase string
	// PullRequest sends a commit for review. The command then stops with exit
	// status 4, and finishes the job when it is run after the merge.
	PullRequest bool
}

// KeyOptions say where the keys for sops are.
type KeyOptions struct {
	// Key is a key that the user named. If it is empty, keys are looked for
	// where sops looks, but a new cluster takes none of those.
	Key secrets.Keyring
	// Passphrase, if set, is asked to unlock a key file that is found that way.
	Passphrase func(source string) (string, error)
	// Recipients are more public keys to encrypt to, such as a backup key's.
	// Their private keys stay out of the cluster.
	Recipients []string
	// PGP are private keys for the files that sops has encrypted with PGP. Those
	// that git or the cluster holds are found without it.
	PGP secrets.PGPKeys
}

// Wait says what has to be ready before a command returns.
type Wait string

// The zero Wait is WaitTree.
const (
	// WaitTree waits for all that the root Kustomization leads to.
	WaitTree Wait = "tree"
	// WaitFlux waits until Flux runs and has applied the branch's head.
	WaitFlux Wait = "flux"
	// WaitNone returns when everything is written.
	WaitNone Wait = "none"
)

// AmendOptions are common to the commands that change the definition of a
// cluster which is up.
type AmendOptions struct {
	RunOptions
	Cluster    ClusterOptions
	Repository RepositoryOptions
	Keys       KeyOptions
	// AddonsDir defaults to the folder addons under the path.
	AddonsDir string
	// Update commits the options that disagree with git, in place of refusing them.
	Update bool
	// NoRestart leaves running the Pods that have read a Secret's old value.
	NoRestart bool
	// NoCluster works on git alone: nothing is read from a cluster, or waited
	// for. It is only for GetSecret, SetSecret, EditSecret, UnsetSecret and MendSecrets.
	NoCluster bool
	Wait      Wait
}
