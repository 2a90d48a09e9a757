package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/flux/versions"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// guardTarget refuses a cluster that follows something else, which is far more
// often the wrong context than a wish to move it.
func (u *up) guardTarget(context.Context) error {
	present, found := u.live.follows()
	wanted := following{url: u.url.String(), branch: u.repo.Branch(), path: u.path}
	// A Flux that reads an OCI artifact is compared with what git says of it.
	same := sameRepository(u.url, present.url)
	if !u.followsGit() {
		inGit := u.followedInGit(u.draft.Before())
		same, wanted.path = present.url == inGit.url, inGit.path
	}
	if !found || same && present.path == wanted.path && cmp.Or(present.branch, wanted.branch) == wanted.branch {
		return nil
	}
	return report.Errorf(report.Refused, "the cluster of context %s already follows something else", u.cluster.Context()).
		WithDetails("it follows: "+present.String(), "requested:  "+wanted.String()).
		WithHint("choose another cluster with --context; to move this one, run `pilotlight down` first, which keeps its workloads")
}

func (*up) followedInGit(t *tree.Tree) following {
	return followedBy(t.Root.Definition.Unstructured, t.Root.Source.Unstructured)
}

// branchInGit is the branch of this repository that git tells Flux to follow,
// or else the one that was cloned.
func (u *up) branchInGit() string {
	before := u.draft.Before()
	if followed := u.followedInGit(before); definesFlux(before) && followed.branch != "" && sameRepository(u.url, followed.url) {
		return followed.branch
	}
	return u.repo.Branch()
}

// followsGit is false when git tells Flux to read an OCI artifact or a bucket.
func (u *up) followsGit() bool { return u.draft.Tree().Root.Source.GetKind() == kindGitRepository }

// guardCiphertext refuses to start a Flux that could not decrypt its own tree.
func (u *up) guardCiphertext(context.Context) error {
	const shown = 5
	before, keys := u.draft.Before(), u.keys
	// Our key may open a Secret in git that holds another, which Flux then has too.
	for _, ref := range before.KeySecrets() {
		if inGit := before.Find("", kindSecret, ref.Namespace, ref.Name); inGit != nil && !inGit.Sealed {
			keys = keys.Merge(keysIn(bytesOf(inGit.Unstructured)))
		}
	}
	var closed []string
	for _, file := range before.Ciphertext() {
		switch {
		case !keys.Only(file.Recipients...).Empty():
		case file.OtherKeys || len(file.Recipients) == 0:
			u.warn(file.File+" is encrypted to a key that pilotlight cannot give the cluster", "give Flux that PGP key or key service by hand")
		default:
			closed = union(closed, []string{file.File + " is encrypted to " + strings.Join(file.Recipients, ", ")})
		}
	}
	if len(closed) == 0 {
		return nil
	}
	if len(closed) > shown {
		closed = append(closed[:shown], "and more")
	}
	return u.missingKey("this cluster's encrypted files", closed...)
}

func (u *up) missingKey(what string, evidence ...string) error {
	const hint = "pass this cluster's key from your backup with --age-key-file; a new key cannot stand in for it"
	if u.keys.Empty() {
		return report.ForWantOf("age-key-file", report.Errorf(report.Refused, "there is no age key for %s", what).WithDetails(evidence...).WithHint(hint))
	}
	return report.ForWantOf("age-key-file", report.Errorf(report.Refused, "the age key does not open %s", what).WithDetails(evidence...).
		WithDetails("the key from "+strings.Join(u.keys.Sources(), ", ")+" is "+strings.Join(u.keys.Recipients(), ", ")).
		WithHint(hint))
}

// fluxVersion is the version or range that a tree asks for, or "".
func fluxVersion(t *tree.Tree) string {
	switch {
	case t.Instance != nil:
		return strings.TrimPrefix(text(t.Instance.Unstructured, "spec", "distribution", "version"), "v")
	case t.Classic != nil:
		return strings.TrimPrefix(t.Classic.Version, "v")
	}
	return ""
}

// guardVersions refuses a Flux that Kubernetes or the operator cannot run, and
// a downgrade that nobody asked for.
func (u *up) guardVersions(context.Context) error {
	wanted, installed := fluxVersion(u.draft.Tree()), u.live.version()
	changed := wanted != fluxVersion(u.draft.Before())
	owner := u.live.instance
	if owner == nil {
		owner = u.live.root
	}
	if !changed && owner != nil && kube.ManagedByFlux(owner) {
		// Flux moves itself to what git says.
		return u.guardPair(wanted, false)
	}
	return errors.Join(u.guardKubernetes(wanted, installed), u.guardPair(wanted, changed), u.guardDowngrade(wanted, installed))
}

func (u *up) guardKubernetes(flux, installed string) error {
	lowest := versions.Kubernetes(flux)
	if lowest == "" || versions.Equal(flux, installed) || !u.cluster.Version().LessThan(semver.MustParse(lowest)) {
		return nil
	}
	return report.Errorf(report.Refused, "Flux %s needs Kubernetes %s or newer, and the cluster runs %s", flux, lowest, u.cluster.Version()).
		WithHint("upgrade k3s, or choose an older Flux with --version (and --update, if git names the version)")
}

// guardPair looks only at a pair that this run makes. One that git already had
// is tried as it is, and the operator has the last word.
func (u *up) guardPair(flux string, fluxChanged bool) error {
	t := u.draft.Tree()
	operator, found := operatorRelease(t)
	before, _ := operatorRelease(u.draft.Before())
	if !found || t.Instance == nil || !fluxChanged && operator.Version == before.Version ||
		text(t.Instance.Unstructured, "spec", "distribution", "artifact") != "" {
		return nil
	}
	if versions.Lacks(operator.Version, flux) {
		return report.Errorf(report.Refused, "the Flux Operator %s cannot install Flux %s", operator.Version, flux).
			WithHint("name an operator that ships it with --operator-version, or use Flux %s", versions.FluxFor(operator.Version))
	}
	if versions.Less(flux, versions.Flux) && !versions.Shipped(flux) {
		return report.Errorf(report.Refused, "pilotlight cannot run Flux %s through the operator", flux).
			WithHint("choose a release from 2.3.0 on that the operator ships, such as %s, with --update --version", versions.Flux)
	}
	return nil
}

func (u *up) guardDowngrade(wanted, installed string) error {
	if !versions.Less(wanted, installed) {
		return nil
	}
	refusal := report.Errorf(report.Refused, "this would downgrade Flux from %s to %s", installed, wanted)
	if u.live.instance != nil && versions.Exact(wanted).Minor() < versions.Exact(installed).Minor() {
		return refusal.WithHint("the operator never goes back a minor version on a live cluster; run `pilotlight down` first, which keeps the workloads")
	}
	if u.instance.Spec.Distribution.Version == "" {
		return refusal.WithHint("keep it with --update --version %s, or ask for the downgrade with --version %s", installed, wanted)
	}
	return nil
}

// guardCommit is what every command passes before it pushes.
func (u *up) guardCommit(ctx context.Context) error {
	if u.opts.NoCommit {
		if slices.ContainsFunc(u.draft.Before().Root.Problems, func(p tree.Problem) bool { return p.Kind == tree.MissingPath }) {
			return report.Errorf(report.Refused, "without a commit, Flux finds nothing at %s", u.path).
				WithHint("push that folder first, or leave out --no-commit")
		}
		return u.draft.Verify()
	}
	if len(u.draft.Commits()) == 0 {
		return nil
	}
	verdict := commitguard.Judge(ctx, commitguard.Case{
		Draft: u.draft, OtherClusters: u.otherClusters(), Keys: u.keys,
		Rules:  check.Options{Kubernetes: u.cluster.Version(), Exists: func(ref report.Ref) bool { return u.hasSecretOutsideTree(ctx, ref) }},
		Living: commitguard.Cluster{Controllers: slices.Collect(maps.Values(u.live.deployments)), Bindings: u.roleBindings, Refusal: u.cluster.RefusalOfFlux},
	})
	u.conceal(verdict.Leaked...)
	u.refusedFindings = verdict.NewErrors
	return verdict.Refusal
}

// hasSecretOutsideTree lets an option name a Secret that was made by hand. All
// else that a commit needs has to be in git.
func (u *up) hasSecretOutsideTree(ctx context.Context, ref report.Ref) bool {
	if ref.Kind != kindSecret {
		return false
	}
	has, _ := u.cluster.Has(ctx, ref) // What cannot be asked counts as missing.
	return has || u.looseSecret(ref) != nil
}

func (u *up) roleBindings(ctx context.Context) (all []unstructured.Unstructured) {
	for _, kind := range []string{"RoleBinding", "ClusterRoleBinding"} {
		bindings, _ := u.cluster.List(ctx, "rbac.authorization.k8s.io/v1", kind, "") // What cannot be read grants nothing.
		all = append(all, bindings...)
	}
	return all
}
