package rehearsal

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon/netbird"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/gitaccess"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

// proveKey decrypts on this machine what Flux would decrypt in the cluster.
func (d *Drill) proveKey(context.Context, *pipeline.Snapshot) error {
	s := d.keyed
	files := s.Tree().Ciphertext()
	var errs []error
	// A key that merely lies on this machine, and opens nothing, is another cluster's.
	if d.options.KeyIsNamed || !s.Keys.Only(tree.RecipientsOf(files)...).Empty() {
		errs = append(errs, agekey.CheckOpensTree(s))
	} else if len(files) > 0 {
		s.Warn("no age key here opens this cluster's files, so the rehearsal cannot prove that yours does", "for a recovery drill, pass your backup with --age-key-file")
	}
	for _, file := range files {
		switch {
		case file.Opened:
			d.tally.Decrypted = append(d.tally.Decrypted, file.File)
		case !s.Keys.Only(file.Recipients...).Empty():
			errs = append(errs, report.Errorf(report.Refused, "%s is encrypted to the age key, but is damaged and does not open", file.File).
				WithHint("restore it from git's history, or delete it and commit its values again with `pilotlight secrets set`"))
		case len(file.Recipients) == 0:
			d.tally.notProven(fileRef(file.File), "it needs a PGP key or a key service")
		default:
			d.tally.notProven(fileRef(file.File), "it needs the age key")
		}
	}
	return errors.Join(errs...)
}

// planSecrets seeds what `up` would, but for the age key. Only Flux's own
// credentials and what the user includes are real.
func (d *Drill) planSecrets(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	var changes plan.Plan
	var errs []error
	add := func(more plan.Plan, err error) { changes, errs = append(changes, more...), append(errs, err) }

	t := s.Tree()
	for _, secret := range t.OfKind("", flux.Secret) {
		d.rules.Placeholders = append(d.rules.Placeholders, secret.Ref())
	}
	if ref, named := t.GitSecret(); named {
		d.rules.Credentials = append(d.rules.Credentials, ref)
		add(d.planGitSecret(ctx, s, ref))
	}
	for _, need := range seed.EarlyNeeds(s) {
		d.rules.Placeholders = append(d.rules.Placeholders, need.Ref)
		if !need.Optional {
			d.rules.Credentials = append(d.rules.Credentials, need.Ref)
			add(d.planRealSecret(ctx, s, need.Ref, need.Purpose))
		} else if !slices.Contains(d.rules.Included, need.Ref) {
			add(planPlaceholder(ctx, s, need.Ref, nested.Bytes(withPlaceholders(s.SecretInGit(need.Ref).Unstructured))))
		}
	}
	add(seed.PlanRootVariables(ctx, s))
	netBirdKey, entry, inGit := netbird.APIKeySecret(t)
	if netBirdKey.Name != "" && !inGit {
		d.tally.notProven(netBirdKey, "it is not in git, so a recovery needs the NetBird API key")
		d.rules.Placeholders = append(d.rules.Placeholders, netBirdKey)
		add(planPlaceholder(ctx, s, netBirdKey, map[string][]byte{entry: []byte(Placeholder)}))
	}
	add(d.planAdopted(ctx, s))

	for _, ref := range d.rules.Included {
		switch {
		case ref.Kind != flux.Secret:
		case ref == netBirdKey, slices.Contains(t.KeySecrets(), ref), slices.Contains(d.rules.Credentials, ref):
			errs = append(errs, report.Errorf(report.Refused, "--include cannot release the %s", ref).
				WithHint("leave it out: no workload of a rehearsal gets the age key, NetBird's key or a credential of Flux"))
		case ref.Namespace == backup.Namespace:
			errs = append(errs, report.Errorf(report.Refused, "--include cannot release the %s", ref).
				WithHint("leave it out: --verify-backup tries the backup, and writes nothing to its store"))
		case s.SecretInGit(ref) == nil:
			errs = append(errs, report.Errorf(report.Refused, "--include names the %s, which git does not have", ref).
				WithHint("`pilotlight secrets list` shows those that it has"))
		default:
			add(d.planRealSecret(ctx, s, ref, "include it"))
		}
	}
	slices.SortFunc(d.rules.Placeholders, func(a, b report.Ref) int { return strings.Compare(a.String(), b.String()) })
	d.rules.Placeholders = slices.Compact(d.rules.Placeholders)
	return changes, errors.Join(errs...)
}

func planPlaceholder(ctx context.Context, s *pipeline.Snapshot, ref report.Ref, values map[string][]byte) (plan.Plan, error) {
	present, err := s.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	return change.Secret(s.Cluster, ref, present, values), nil
}

func (d *Drill) planRealSecret(ctx context.Context, s *pipeline.Snapshot, ref report.Ref, purpose string) (plan.Plan, error) {
	present, err := s.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	switch inGit := d.keyed.SecretInGit(ref); {
	case err != nil:
		return nil, err
	case inGit != nil && present == nil:
		return change.Apply(ctx, d.keyed, "Write "+ref.String(), inGit.Unstructured)
	case inGit != nil:
		return change.Secret(s.Cluster, ref, present, nested.Bytes(inGit.Unstructured)), nil
	case present != nil && !slices.Contains(d.rules.Included, ref):
		return nil, nil
	case s.SecretInGit(ref) != nil:
		return nil, agekey.Missing(d.keyed, "the "+ref.String(), "a rehearsal needs its real values to "+purpose)
	}
	return nil, change.MissingSecret(ref, purpose)
}

// planGitSecret gives Flux the credential that a recovery would. Where that is
// not at hand, as a deploy key is not in CI, Flux reads git as pilotlight did.
func (d *Drill) planGitSecret(ctx context.Context, s *pipeline.Snapshot, ref report.Ref) (plan.Plan, error) {
	keyed, target := d.keyed, s.Target
	if inGit := keyed.SecretInGit(ref); inGit != nil && inGit.Owner != nil {
		changes, err := d.planRealSecret(ctx, s, ref, "read the repository")
		return credential.Name(changes, credential.Committed(inGit.File)), err
	}
	url := target.CloneURL()
	if url.IsSSH() && len(s.Auth.PrivateKey) == 0 && target.Host.Kind != "" && s.Auth.HasToken(s.URL) {
		url = target.Host.Web // The clone went through an SSH agent, which Flux cannot use.
	}
	needsApp := keyed.Tree().Access().Provider == flux.ProviderGitHub && target.Offer.Auth.App == nil
	if url.IsSSH() || !needsApp && (!keyed.SourceURL().IsSSH() || len(target.Offer.Auth.PrivateKey) > 0) || keyed.LooseSecret(ref) != nil {
		return gitaccess.PlanSecret(ctx, keyed, ref)
	}

	d.rules.Pin.Address, d.rules.Pin.Secret = url.String(), ref
	d.tally.notProven(ref, "Flux's own key or App for git is not at hand, so it read "+url.String())
	return gitaccess.PlanTokenInPlaceOfKey(ctx, keyed, ref, url)
}
