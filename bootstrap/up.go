package bootstrap

import (
	"context"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/remote"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/builtin"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/adopt"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/beforeflux"
	"github.com/pilotlight-sh/pilotlight/internal/steps/classic"
	"github.com/pilotlight-sh/pilotlight/internal/steps/gitaccess"
	"github.com/pilotlight-sh/pilotlight/internal/steps/install"
	"github.com/pilotlight-sh/pilotlight/internal/steps/preflight"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
	"github.com/pilotlight-sh/pilotlight/internal/steps/recovery"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

// UpOptions are the options of Up. Only Repository.URL is required.
type UpOptions struct {
	RunOptions
	Cluster    ClusterOptions
	Repository RepositoryOptions
	Keys       KeyOptions
	Hosts      HostOptions
	K3s        K3sOptions
	Flux       FluxOptions
	NetBird    NetBirdOptions
	Restore    RestoreOptions
	Rehearsal  RehearsalOptions

	// Seeds are saved objects to put in before Flux, such as the keys of Sealed Secrets.
	Seeds []SeedFile
	// ClusterName defaults to the last element of the path.
	ClusterName string
	// AddonsDir defaults to the folder addons under the path.
	AddonsDir string
	// Update commits the options that disagree with git, in place of refusing them.
	Update bool
	// Migrate moves a repository of `flux bootstrap` to the operator.
	Migrate bool
	// NoCommit brings the cluster up without adding to git what it lacks.
	NoCommit bool
	Wait     Wait
	// Confirm, if set, is called before a plan that writes. An error from it ends the command.
	Confirm func(ctx context.Context, cluster string, changes []Change) error
}

// NamesRepository reports whether the options have its address, which may stand in the InstanceValues.
func (o UpOptions) NamesRepository() bool {
	flux, _ := install.Parse(install.Options(o.Flux)) // Up reports the faults.
	repository, _ := flux.Locate(remote.Options(o.Repository))
	return repository.URL != ""
}

// SeedFile is YAML or JSON, which sops may have encrypted, and the name that messages call it by.
type SeedFile = seed.File

// FluxOptions describe Flux and its operator. An empty field is not a choice:
// git's value counts, or else the default.
type FluxOptions struct {
	Version         string
	Registry        string
	Components      []string
	ComponentsExtra []string
	ClusterType     string
	ClusterSize     string
	// InstanceValues is a values file of the flux-instance chart. The other
	// fields win over it.
	InstanceValues  []byte
	OperatorChart   string
	OperatorVersion string
}

// NetBirdOptions describe the NetBird add-on, which is added only when there is
// an APIKey.
type NetBirdOptions struct {
	APIKey        string
	ManagementURL string
	Chart         string
	Version       string
	// Zone is a DNS domain. With AllowGroups, it adds a routing peer through
	// which the peers of those NetBird groups reach the Kubernetes API.
	Zone        string
	AllowGroups []string
	// Prune insists that what the cluster left in the account before a rebuild is
	// deleted: an old peer that is connected, or a refusal, is then no mere warning.
	Prune bool
}

// Recovery is what Up needs to rebuild a cluster, besides access to the repository.
type Recovery struct {
	URL    string `json:"url"`
	Branch string `json:"branch"`
	Path   string `json:"path"`
	// AgeRecipients are the public halves of the age keys that it needs.
	AgeRecipients []string `json:"ageRecipients"`
	// AgeKeyFile is the file in which Up found or saved all of those keys. It is
	// empty if there is no such file, or if they came in the options.
	AgeKeyFile string `json:"ageKeyFile"`
	// OnNode says that this machine is a node of the cluster, so its files are
	// lost together with it.
	OnNode bool `json:"onNode"`
	// Nodes says that git lists the machines, so that Up installs k3s too.
	Nodes bool `json:"nodes"`
	// Backup says that git names a backup, so that Up restores the volumes too.
	Backup bool `json:"backup"`
}

// Up brings a cluster to the state that git describes, after adding to git
// whatever it does not say yet. First bring-up, resumption and recovery are
// this one path: it keeps no state, and on a cluster that is ready at the
// branch's head it writes nothing.
func Up(ctx context.Context, opts UpOptions) (Result, error) {
	if opts.Rehearsal.Enabled {
		return rehearse(ctx, opts)
	}
	r, flux := newUp(opts)
	netBird, err := netbird.Parse(netbird.Options(opts.NetBird), opts.ClusterName, opts.Events)
	fleet, fleetErr := newFleet(opts)
	r.note(err, fleetErr)
	defer fleet.Close()
	r.Site = fleet
	addons := builtin.All(netBird)
	r.FetchesSources, r.FollowsPin = true, !opts.Update && !opts.Migrate
	r.publisher.BeforeLast, r.publisher.MayDoWithout = flux.AwaitOperatorUpgrade, true

	var needs *Recovery
	result, err := r.execute(ctx, func() []pipeline.Step {
		key, prelude := agekey.New(r.Keys), beforeflux.New()
		return append(seed.ReadFiles(opts.Seeds),
			preflight.SameTarget(),
			agekey.OpensTree(),
			fleet.Step(key),
			classic.Migrate(opts.Migrate),
			flux.DefineInstance(),
			flux.DefineOperator(),
			flux.CompareWithGit(),
			seed.Namespaces(),
			gitaccess.Step(),
			seed.AgeKey(key),
			seed.EarlySecrets(),
			adopt.Restore(),
			fleet.Afterwards(seed.Files()),
			fleet.Afterwards(seed.SealingKeys(!opts.Restore.Skip)),
			fleet.Afterwards(addon.Context{Dir: r.addonsDir, Key: key}.Restore(addons)),
			install.NameAccounts(),
			key.Settle(),
			flux.CheckVersions(),
			fleet.Afterwards(preflight.ClusterIsFit()),
			publish.CreateRepository(),
			r.publisher.Step(),
			publish.AwaitsRelease(),
			fleet.Afterwards(prelude.Step()),
			fleet.Afterwards(flux.StartOperator(prelude.Kinds)),
			fleet.Afterwards(flux.StartFlux()),
			fleet.Afterwards(r.restoreStep(opts.Restore, fleet.Folders)),
			recovery.Step(key, fleet.Listed, func(found recovery.Needs) { needs = new(Recovery(found)) }),
			r.outcome.ForTree(),
		)
	})
	result.Recovery = needs
	return result, err
}

// newUp parses the options that Up and a rehearsal share.
func newUp(opts UpOptions) (*run, install.Wanted) {
	flux, fluxErr := install.Parse(install.Options(opts.Flux))
	repository, syncErr := flux.Locate(remote.Options(opts.Repository))
	r := newRunOnGit(AmendOptions{
		RunOptions: opts.RunOptions, Cluster: opts.Cluster, Repository: RepositoryOptions(repository), Keys: opts.Keys,
		AddonsDir: opts.AddonsDir, Update: opts.Update, Wait: opts.Wait,
	})
	r.NoCommit, r.Confirm = opts.NoCommit, opts.Confirm
	r.note(fluxErr, syncErr)

	if opts.NoCommit && (opts.Update || opts.Migrate) {
		r.note(report.BadUsage("--update and --migrate work by a commit, which --no-commit forbids", "leave one of them out"))
	}
	if opts.NoCommit && opts.Repository.Create {
		r.note(report.BadUsage("a new repository needs a first commit, which --no-commit forbids", "leave out --create-repository or --no-commit"))
	}
	if drill := opts.Rehearsal; !drill.Enabled && (drill.Ref != "" || len(drill.Include) > 0) {
		r.note(report.BadUsage("--ref and --include are for a rehearsal", "add --rehearse, or leave them out; --branch names the branch of a real cluster"))
	}
	if opts.Rehearsal.VerifyBackup && !opts.Rehearsal.Enabled {
		r.note(report.BadUsage("--verify-backup is for a rehearsal", "add --rehearse; `pilotlight backup verify` reads the store back on a real cluster"))
	}
	if asked := opts.Restore; asked.Skip && (asked.From != "" || len(asked.Folders) > 0) {
		r.note(report.BadUsage("--restore-from and --restore-folder choose data, and --no-restore starts without any", "leave one of them out"))
	}
	return r, flux
}
