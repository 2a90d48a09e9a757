package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rehearsal"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// kindFile stands in a Rehearsal beside the cluster's kinds.
const kindFile = "File"

// blinded is the same attempt without the keys, and with placeholders for all
// that they would open.
func (u *up) blinded(ctx context.Context) *up {
	seen, blind := *u.snapshot, *u
	seen.keys, seen.looseSecret = secrets.Keyring{}, u.indexLoosePlaceholders()
	blind.snapshot, blind.keyed = &seen, u
	options := seen.treeOptions(ctx)
	options.Keys = rehearsal.Blind{}
	options.Lookup = func(ref report.Ref) (map[string]string, bool) {
		if loose := seen.looseSecret(ref); loose != nil && ref.Kind == kindSecret {
			return valuesOf(loose.Unstructured), true
		}
		// What cannot be read counts as missing, which the rules then report.
		object, _ := u.cluster.Get(ctx, "v1", ref)
		if object != nil && ref.Kind == kindSecret {
			object = rehearsal.WithPlaceholders(object)
		}
		return valuesOf(object), object != nil
	}
	blind.draft = draft.New(u.repo.FS(), options)
	return &blind
}

// indexLoosePlaceholders is indexLooseSecrets for one who has no key.
func (s *snapshot) indexLoosePlaceholders() func(report.Ref) *tree.Object {
	index := sync.OnceValue(func() (all []*tree.Object) {
		for file, data := range yamlFiles(s.repo.FS(), ".") {
			for _, object := range rehearsal.Encrypted(data) {
				if object.GetKind() == kindSecret && !s.belongsToAnotherCluster(file) {
					all = append(all, &tree.Object{Unstructured: object, File: file})
				}
			}
		}
		slices.SortStableFunc(all, func(a, b *tree.Object) int { return s.nearness(b.File) - s.nearness(a.File) })
		return all
	})
	return func(ref report.Ref) *tree.Object {
		for _, secret := range index() {
			if secret.GetName() == ref.Name && (secret.GetNamespace() == ref.Namespace || secret.GetNamespace() == "") {
				found := &tree.Object{Unstructured: rehearsal.WithPlaceholders(secret.Unstructured), File: secret.File, Encrypted: true}
				found.SetNamespace(ref.Namespace)
				return found
			}
		}
		return nil
	}
}

// proveKey decrypts on this machine what Flux would decrypt in the cluster.
func (d *drill) proveKey(ctx context.Context) error {
	u := d.keyed
	files := u.draft.Tree().Ciphertext()
	// A key that merely lies on this machine, and opens nothing, is another cluster's.
	offered := !u.opts.Keys.Key.Empty() || !u.keys.Only(recipientsOf(files)...).Empty()
	var errs []error
	if offered {
		errs = append(errs, u.guardCiphertext(ctx))
	} else if len(files) > 0 {
		u.warn("no age key here opens this cluster's files, so the rehearsal cannot prove that yours does", "for a recovery drill, pass your backup with --age-key-file")
	}
	for _, file := range files {
		switch {
		case file.Opened:
			d.outcome.Decrypted = append(d.outcome.Decrypted, file.File)
		case !u.keys.Only(file.Recipients...).Empty():
			errs = append(errs, report.Errorf(report.Refused, "%s is encrypted to the age key, but is damaged and does not open", file.File).
				WithHint("restore it from git's history, or write it anew with `pilotlight secrets set`"))
		case len(file.Recipients) == 0:
			d.outcome.doubt(report.Ref{Kind: kindFile, Name: file.File}, "it needs a PGP key or a key service")
		default:
			d.outcome.doubt(report.Ref{Kind: kindFile, Name: file.File}, "it needs the age key")
		}
	}
	return errors.Join(errs...)
}

// planSecrets seeds what Up would, but for the age key. Only Flux's own
// credentials and what the user includes are real.
func (d *drill) planSecrets(ctx context.Context) (plan.Plan, error) {
	var changes plan.Plan
	var errs []error
	add := func(more plan.Plan, err error) { changes, errs = append(changes, more...), append(errs, err) }

	u, t := d.blind, d.blind.draft.Tree()
	for _, secret := range t.OfKind("", kindSecret) {
		d.rules.Placeholders = append(d.rules.Placeholders, secret.Ref())
	}
	if ref, named := u.gitSecret(); named {
		d.rules.Credentials = append(d.rules.Credentials, ref)
		add(d.planGitSecret(ctx, ref))
	}
	for _, need := range u.earlyNeeds() {
		d.rules.Placeholders = append(d.rules.Placeholders, need.Ref)
		if !need.optional {
			d.rules.Credentials = append(d.rules.Credentials, need.Ref)
			add(d.planRealSecret(ctx, need.Ref, need.purpose))
		} else if !slices.Contains(d.rules.Included, need.Ref) {
			add(d.planPlaceholder(ctx, need.Ref, bytesOf(rehearsal.WithPlaceholders(u.secretInGit(need.Ref).Unstructured))))
		}
	}
	netBird, hasNetBird := findNetBird(t)
	if hasNetBird && netBird.keyInGit == nil {
		d.outcome.doubt(netBird.secret, "it is not in git, so a recovery needs the NetBird API key")
		d.rules.Placeholders = append(d.rules.Placeholders, netBird.secret)
		add(d.planPlaceholder(ctx, netBird.secret, map[string][]byte{netBird.entry: []byte(rehearsal.Placeholder)}))
	}
	for _, ref := range d.rules.Included {
		switch {
		case ref.Kind != kindSecret:
		case hasNetBird && ref == netBird.secret, slices.Contains(t.KeySecrets(), ref), slices.Contains(d.rules.Credentials, ref):
			errs = append(errs, report.Errorf(report.Refused, "--include cannot release the %s", ref).
				WithHint("leave it out: no workload of a rehearsal gets the age key, NetBird's key or a credential of Flux"))
		case u.secretInGit(ref) == nil:
			errs = append(errs, report.Errorf(report.Refused, "--include names the %s, which git does not have", ref).
				WithHint("`pilotlight secrets list` shows those that it has"))
		default:
			add(d.planRealSecret(ctx, ref, "include it"))
		}
	}
	slices.SortFunc(d.rules.Placeholders, func(a, b report.Ref) int { return strings.Compare(a.String(), b.String()) })
	d.rules.Placeholders = slices.Compact(d.rules.Placeholders)
	return changes, errors.Join(errs...)
}

func (d *drill) planPlaceholder(ctx context.Context, ref report.Ref, values map[string][]byte) (plan.Plan, error) {
	live, err := d.blind.cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	return planSecret(d.blind.cluster, ref, live, values), nil
}

func (d *drill) planRealSecret(ctx context.Context, ref report.Ref, purpose string) (plan.Plan, error) {
	u := d.keyed
	live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
	switch inGit := u.secretInGit(ref); {
	case err != nil:
		return nil, err
	case inGit != nil && live == nil:
		return u.planApply(ctx, "Write "+ref.String(), inGit.Unstructured)
	case inGit != nil:
		return planSecret(u.cluster, ref, live, bytesOf(inGit.Unstructured)), nil
	case live != nil && !slices.Contains(d.rules.Included, ref):
		return nil, nil
	case d.blind.secretInGit(ref) != nil:
		return nil, u.missingKey("the "+ref.String(), "a rehearsal needs its real values to "+purpose)
	}
	return nil, missingSecret(ref, purpose)
}

// planGitSecret gives Flux the credential that a recovery would. Where that is
// not at hand, as a deploy key is not in CI, Flux reads git as pilotlight did.
func (d *drill) planGitSecret(ctx context.Context, ref report.Ref) (plan.Plan, error) {
	u := d.keyed
	if u.secretInGit(ref) != nil && u.secretInGit(ref).Owner != nil {
		changes, err := d.planRealSecret(ctx, ref, "read the repository")
		return credential.Name(changes, credential.Committed(u.secretInGit(ref).File)), err
	}
	url, auth := u.target.cloneURL(), u.auth
	if url.IsSSH() && len(auth.PrivateKey) == 0 && u.target.host.Kind != "" && auth.HasToken(u.url) {
		url = u.target.host.Web // The clone went through an SSH agent, which Flux cannot use.
	}
	source := u.draft.Tree().Root.Source.Unstructured
	needsApp := text(source, "spec", "provider") == providerGitHub && u.target.fluxAuth.App == nil
	if url.IsSSH() || !needsApp && (!u.sourceURL().IsSSH() || len(u.target.fluxAuth.PrivateKey) > 0) || u.looseSecret(ref) != nil {
		return u.planGitSecret(ctx, ref)
	}

	d.rules.Pin.Address, d.rules.Pin.Secret = url.String(), ref
	d.outcome.doubt(ref, "Flux's own key or App for git is not at hand, so it read "+url.String())
	return u.planTokenInPlaceOfKey(ctx, ref, url)
}
