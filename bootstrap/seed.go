package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// planSecrets seeds what Flux cannot bring by itself, or needs before it can.
func (u *up) planSecrets(ctx context.Context) (plan.Plan, error) {
	var changes plan.Plan
	var errs []error
	add := func(more plan.Plan, err error) { changes, errs = append(changes, more...), append(errs, err) }

	for _, ref := range u.keySecrets() {
		add(u.planKeySecret(ctx, ref))
	}
	for _, need := range u.earlyNeeds() {
		add(u.planEarlySecret(ctx, need))
	}
	add(u.planNetBirdSecret(ctx))
	return changes, errors.Join(errs...)
}

// keySecrets lists the Secrets that need an age key. One that serves only PGP
// files is not among them.
func (u *up) keySecrets() []report.Ref {
	t := u.draft.Tree()
	if !definesFlux(t) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.KeySecrets()), func(ref report.Ref) bool {
		files := u.filesDecryptedWith(ref)
		return len(files) > 0 && len(recipientsOf(files)) == 0
	})
}

func (u *up) filesDecryptedWith(ref report.Ref) []tree.EncryptedFile {
	var files []tree.EncryptedFile
	for _, user := range u.decryptingWith(ref) {
		files = append(files, user.Encrypted...)
	}
	return files
}

func (u *up) decryptingWith(ref report.Ref) []*tree.Kustomization {
	t := u.draft.Tree()
	return slices.DeleteFunc(slices.Clone(t.Kustomizations), func(k *tree.Kustomization) bool {
		switch decryption := k.Spec.Decryption; {
		case decryption == nil:
			return true
		case decryption.SecretRef == nil:
			// It uses the controller's own Secret.
			return ref.Namespace != t.Root.Namespace
		default:
			return ref != secretRef(k.Namespace, decryption.SecretRef.Name)
		}
	})
}

// keysFor gives only the identities that a Secret's users need, so that neither
// the user's other keys nor another tenant's end up in it.
func (u *up) keysFor(ref report.Ref) secrets.Keyring {
	var needed []string
	all := u.key.Merge(u.keys)
	for _, file := range u.filesDecryptedWith(ref) {
		// Any one identity opens a file. A personal or backup key stays out.
		if opener, found := firstKey(all.Only(needed...).Only(file.Recipients...), u.key.Only(file.Recipients...),
			keysWithout(all, u.opts.Keys.Recipients).Only(file.Recipients...), all.Only(file.Recipients...)); found {
			needed = union(needed, opener.Recipients())
		}
	}
	keys := all.Only(needed...)
	if keys.Empty() || ref.Namespace == u.draft.Tree().Root.Namespace {
		keys = u.key.Merge(keys)
	}
	return keys
}

// planKeySecret adds the missing identities under a name of their own, so that
// no key that the Secret holds is replaced.
func (u *up) planKeySecret(ctx context.Context, ref report.Ref) (plan.Plan, error) {
	live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	var present map[string][]byte
	if live != nil {
		present = live.Data
	}
	if (len(present) > 0 || u.draft.Tree().Find("", kindSecret, ref.Namespace, ref.Name) != nil) && u.isForAnotherKey(ref) {
		return nil, nil
	}
	missing := keysWithout(u.keysFor(ref), keysIn(present).Recipients())
	if missing.Empty() && live != nil {
		return nil, nil
	}
	rule, _ := rekey.RuleFor(u.draft.FS(), rekey.SampleFile(u.path)) // Flux never reads it, so a broken one stops no rebuild.
	// The keyring is empty only beside a refusal, in the plan of a dry run.
	entry := append([]byte{}, missing.Marshal()...)
	entry = append(entry, rekey.BackupNotes(rule, u.path, missing.Recipients(), u.keys.Merge(u.live.keys).Recipients())...)
	return planSecret(u.cluster, ref, live, map[string][]byte{freeKeyEntry(present): entry}), nil
}

// isForAnotherKey reports whether nothing says that a Secret needs a key of
// ours. It may be a tenant's, who must not get the cluster's.
func (u *up) isForAnotherKey(ref report.Ref) bool {
	t := u.draft.Tree()
	roots, _ := t.KeySecret(t.Root)
	return ref != roots && u.keys.Only(recipientsOf(u.filesDecryptedWith(ref))...).Empty()
}

func freeKeyEntry(present map[string][]byte) string {
	name := "age" + ageKeySuffix
	for n := 2; present[name] != nil; n++ {
		name = "age-" + strconv.Itoa(n) + ageKeySuffix
	}
	return name
}

// earlyNeed is a Secret without which Flux cannot get as far as applying it.
type earlyNeed struct {
	report.Ref
	purpose string
	// optional ones are seeded if git has them, and not missed otherwise.
	optional bool
}

func (u *up) earlyNeeds() []earlyNeed {
	t := u.draft.Tree()
	own, _ := u.gitSecret()
	var needs []earlyNeed
	need := func(namespace, name, purpose string, optional bool) {
		ref := secretRef(namespace, name)
		if name != "" && ref != own && !slices.ContainsFunc(needs, func(n earlyNeed) bool { return n.Ref == ref }) {
			needs = append(needs, earlyNeed{ref, purpose, optional})
		}
	}
	needsOfSource := func(source *tree.Object, purpose string, optional bool) {
		if source == nil {
			return
		}
		for _, field := range [][]string{{"secretRef"}, {"certSecretRef"}, {"proxySecretRef"}, {"verify", "secretRef"}} {
			need(source.GetNamespace(), text(source.Unstructured, slices.Concat([]string{"spec"}, field, []string{"name"})...), purpose, optional)
		}
	}

	needsOfSource(t.Root.Source, "read the repository", false)
	if t.Instance != nil {
		for _, field := range []string{"imagePullSecret", "artifactPullSecret"} {
			need(t.Instance.GetNamespace(), text(t.Instance.Unstructured, "spec", "distribution", field), "pull its own images", false)
		}
		if t.Instance.Source.GetKind() == kindHelmRelease {
			needsOfSource(t.Release(t.Instance.Source).Source, "pull the instance's chart", false)
		}
	}
	if operator, found := operatorRelease(t); found {
		needsOfSource(operator.Source, "pull the operator's chart", false)
		values, _ := t.Values(operator.Object) // planOperator reports a fault.
		for _, secret := range entries(objectOf(values), "image", "pullSecrets") {
			need(operator.TargetNamespace, text(secret, "name"), "pull the operator's image", false)
		}
	}
	// The rules of `check` report those of these that nothing provides.
	for _, k := range t.Kustomizations {
		if k.Spec.PostBuild == nil || k.Remote {
			continue
		}
		for _, from := range k.Spec.PostBuild.SubstituteFrom {
			if from.Kind == kindSecret && (k == t.Root || t.Find("", kindSecret, k.Namespace, from.Name) == nil) {
				need(k.Namespace, from.Name, "substitute variables", true)
			}
		}
	}
	for _, kind := range []string{kindGitRepository, "OCIRepository", "HelmRepository"} {
		for _, source := range t.OfKind(tree.SourceGroup, kind) {
			if t.Find("", kindSecret, source.GetNamespace(), text(source.Unstructured, "spec", "secretRef", "name")) == nil {
				needsOfSource(source, "read a source", true)
			}
		}
	}
	return slices.DeleteFunc(needs, func(n earlyNeed) bool { return n.optional && u.secretInGit(n.Ref) == nil })
}

func (u *up) planEarlySecret(ctx context.Context, need earlyNeed) (plan.Plan, error) {
	if inGit := u.secretInGit(need.Ref); inGit != nil {
		return u.planSecretFromGit(ctx, inGit, !u.live.syncing())
	}
	if u.draft.Tree().Find("", kindSecret, need.Namespace, need.Name) != nil {
		return nil, nil // It is sealed, which guardCiphertext reports.
	}
	live, err := u.cluster.Secret(ctx, need.Namespace, need.Name)
	if err == nil && live == nil {
		err = missingSecret(need.Ref, need.purpose)
	}
	return nil, err
}

// namespaces lists those that something is seeded in.
func (u *up) namespaces() []string {
	t := u.draft.Tree()
	names := []string{t.Root.Namespace}
	for _, ref := range u.keySecrets() {
		names = append(names, ref.Namespace)
	}
	for _, need := range u.earlyNeeds() {
		names = append(names, need.Namespace)
	}
	if operator, found := operatorRelease(t); found {
		names = append(names, operator.TargetNamespace, operator.StorageNamespace)
	}
	if secret, _, found := u.netBirdSeed(); found {
		names = append(names, secret.Namespace)
	}
	return union(names)
}

// planNamespaces creates those that are missing. One that exists is not
// touched, so it keeps its labels and annotations.
func (u *up) planNamespaces(ctx context.Context) (plan.Plan, error) {
	return u.planNamedNamespaces(ctx, u.namespaces())
}

func (u *up) planNamedNamespaces(ctx context.Context, names []string) (plan.Plan, error) {
	var changes plan.Plan
	for _, name := range names {
		namespace := newObject("v1", report.Ref{Kind: kindNamespace, Name: name})
		live, err := u.cluster.Get(ctx, "v1", kube.RefOf(namespace))
		if err != nil {
			return nil, err
		}
		if live == nil {
			changes = append(changes, &plan.Change{
				Title:  "Create Namespace " + name,
				Writes: []Change{{Verb: report.Create, Ref: kube.RefOf(namespace)}},
				Apply:  func(ctx context.Context) error { return u.cluster.Apply(ctx, namespace) },
			})
		}
	}
	return changes, nil
}
