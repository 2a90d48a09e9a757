package bootstrap

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// maxPlaces bounds the renderings that the search for a place may take.
const maxPlaces = 8

// secretPlace is a folder in which a new Secret might go.
type secretPlace struct {
	dir string
	// parent is set if the Secret needs a Namespace beside it. Both then get a
	// Kustomization of their own, which parent applies.
	parent *tree.Kustomization
}

func (u *up) addSecret(ctx context.Context, secret wantedSecret) error {
	for _, present := range u.draft.Tree().OfKind("", kindSecret) {
		if name, _ := draft.GeneratedName(present); name == secret.Name && present.GetNamespace() == secret.Namespace {
			return errGenerated(secret.Ref, present)
		}
	}
	live, err := u.cluster.Secret(ctx, secret.Namespace, secret.Name)
	if err != nil {
		return err
	}
	if secret, err = u.adopt(secret, live); err != nil {
		return err
	}
	return u.placeSecret(secret)
}

// placeSecret tries one place after another, and takes the first where the rules
// of `check` find nothing new, or failing that the first where they find the least.
func (u *up) placeSecret(secret wantedSecret) error {
	if _, err := u.ownKey(); err != nil {
		return err
	}
	places := u.placesFor(secret.Namespace)
	start, known := u.draft, faultsOf(u.draft.Tree())
	var best *draft.Draft
	var fewestErrors int
	var firstErr error
	for _, place := range places[:min(len(places), maxPlaces)] {
		u.draft = start.Fork()
		if err := u.tryPlace(place, secret); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		faults := slices.DeleteFunc(faultsOf(u.draft.Tree()), func(f fault) bool { return slices.Contains(known, f) })
		if len(faults) == 0 {
			return nil
		}
		if errs := slices.DeleteFunc(faults, func(f fault) bool { return f.severity != report.SeverityError }); best == nil || len(errs) < fewestErrors {
			best, fewestErrors = u.draft, len(errs)
		}
	}
	if u.draft = cmp.Or(best, start); best != nil {
		return nil
	}
	return cmp.Or[error](firstErr, report.Errorf(report.Refused, "no Kustomization of this cluster could decrypt a Secret for the namespace %s", secret.Namespace).
		WithHint(decryptionHint))
}

// fault is a finding of `check`, wherever an edit moves its line.
type fault struct {
	severity report.Severity
	message  string
}

func faultsOf(t *tree.Tree) []fault {
	var faults []fault
	for _, finding := range check.Run(t, check.Options{HaveKey: true}) {
		if finding.Severity != report.SeverityNote {
			faults = append(faults, fault{finding.Severity, finding.Message})
		}
	}
	return faults
}

// placesFor starts beside the Namespace, and goes on from the root downwards.
func (u *up) placesFor(namespace string) []secretPlace {
	t := u.draft.Tree()
	defined := t.Find("", kindNamespace, "", namespace)
	given := slices.Contains([]string{t.Root.Namespace, "default", "kube-system", "kube-public", corev1.NamespaceNodeLease}, namespace)
	folderIn := func(k *tree.Kustomization) string { return path.Join(k.Path, "secrets", fileNameFor(namespace)) }

	var places []secretPlace
	if defined != nil && !given && u.canApplySecret(defined.Owner, namespace) {
		places = append(places, secretPlace{dir: path.Dir(defined.File)}, secretPlace{dir: folderIn(defined.Owner)})
	}
	for _, k := range t.Kustomizations {
		if !u.canApplySecret(k, namespace) {
			continue
		}
		if given || defined != nil {
			places = append(places, secretPlace{dir: folderIn(k)})
		}
		if !given && (defined == nil || defined.Owner != k) {
			places = append(places, secretPlace{dir: folderIn(k), parent: k})
		}
	}
	return places
}

// canApplySecret leaves out a tenant with a key of its own, which must not get the cluster's.
func (u *up) canApplySecret(k *tree.Kustomization, namespace string) bool {
	ref, decrypts := u.draft.Tree().KeySecret(k)
	if !decrypts || k.External || k.Remote || k.Spec.Suspend || cmp.Or(k.Spec.TargetNamespace, namespace) != namespace {
		return false
	}
	recipients := recipientsOf(u.filesDecryptedWith(ref))
	return len(recipients) == 0 || rekey.Overlap(recipients, u.key.Recipients())
}

// reservedName matches what Windows takes for a device, whatever follows a dot.
var reservedName = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`)

// fileNameFor gives a name that git can check out on any system.
func fileNameFor(name string) string {
	if reservedName.MatchString(name) {
		name = "_" + name
	}
	return shortened(name)
}

// shortened fits a name into a label's value, and keeps it apart from others.
func shortened(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:4])
	return name[:validation.LabelValueMaxLength-len(suffix)] + suffix
}

func (u *up) tryPlace(place secretPlace, secret wantedSecret) error {
	dir := place.dir
	if place.parent != nil {
		dir = path.Join(place.dir, "app")
	}
	name := path.Join(dir, fileNameFor(secret.Name)+".sops.yaml")
	if err := u.createSecretFile(name, secret); err != nil {
		return err
	}
	included := name
	if place.parent != nil {
		if err := u.createNamespaceFiles(place, dir, secret.Namespace); err != nil {
			return err
		}
		included = place.dir
	}
	if err := errors.Join(u.draft.Include(included), u.draft.Verify()); err != nil {
		return err
	}
	t := u.draft.Tree()
	copies := slices.DeleteFunc(t.OfKind("", kindSecret), func(o *tree.Object) bool { return o.File != name })
	if !secret.arrives(t) || len(copies) != 1 || u.anotherClusterDecrypts(name) {
		return report.Errorf(report.Refused, "found no folder from which Flux would apply %s once, unchanged, and to this cluster alone", secret.Ref).
			WithHint("commit the Secret with the sops program where it belongs; this command then edits it there")
	}
	return nil
}

func (u *up) anotherClusterDecrypts(file string) bool {
	return slices.ContainsFunc(u.otherClusters(), func(other string) bool {
		return slices.Contains(namesOf(ciphertextOf(u.draft.FS(), other)), file)
	})
}

func (u *up) createSecretFile(name string, secret wantedSecret) error {
	rule, err := u.ruleFor(name)
	if err != nil {
		return err
	}
	manifest, err := secret.manifest()
	if err != nil {
		return err
	}
	if revealing := secret.revealingMetadata(); len(revealing) > 0 {
		rule = secrets.Rule{Recipients: rule.Recipients, OtherKeys: rule.OtherKeys, EncryptedRegex: "^(data|stringData|" + strings.Join(revealing, "|") + ")$"}
		manifest, err = secrets.Encrypt(manifest, secrets.YAML, rule)
	} else {
		manifest, err = secrets.EncryptSecret(manifest, rule)
	}
	if err != nil {
		return err
	}
	manifest, err = u.key.EditSecret(manifest, secrets.YAML, secrets.SecretEdit{Name: secret.Name, Values: secret.values})
	if err != nil {
		return err
	}
	return u.draft.Create(name, manifest)
}

// manifest has all but the values.
func (s wantedSecret) manifest() ([]byte, error) {
	object := newObject("v1", s.Ref)
	object.SetLabels(s.labels)
	object.SetAnnotations(s.annotations)
	if s.kind != "" && s.kind != string(corev1.SecretTypeOpaque) {
		object.Object["type"] = s.kind
	}
	return yaml.Marshal(object.Object)
}

// secretsLabel marks the Kustomization that brings a namespace for its Secrets.
const secretsLabel = "pilotlight.sh/secrets"

// createNamespaceFiles writes a Namespace into dir, and a Kustomization for dir.
// One build cannot have an object twice, so in any other the Namespace would
// clash with the one that the user commits later with their app. It is only
// created, never changed or pruned, which leaves it to that later one.
func (u *up) createNamespaceFiles(place secretPlace, dir, name string) error {
	parent := place.parent
	namespace := newObject("v1", report.Ref{Kind: kindNamespace, Name: name})
	namespace.SetAnnotations(map[string]string{tree.KustomizeGroup + "/prune": "disabled", tree.KustomizeGroup + "/ssa": "IfNotPresent"})

	spec := map[string]any{
		"interval": "10m", "retryInterval": "1m", "path": syncPath(dir), "prune": true,
		"sourceRef": parent.Spec.SourceRef, "decryption": parent.Spec.Decryption,
	}
	if account := parent.Spec.ServiceAccountName; account != "" {
		spec["serviceAccountName"] = account
	} else if parent.Parent == nil && isMultitenant(u.draft.Before()) {
		spec["serviceAccountName"] = "kustomize-controller"
	}
	sync := newObject(parent.Definition.GetAPIVersion(), report.Ref{Kind: kindKustomization, Namespace: parent.Namespace, Name: shortened("secrets-" + name)})
	sync.SetLabels(map[string]string{secretsLabel: name})
	sync.Object["spec"] = spec

	u.draft.Because("Create the namespace " + name + ", which a rebuild needs before the Secret")
	for file, object := range map[string]map[string]any{
		path.Join(dir, "namespace.yaml"):           namespace.Object,
		path.Join(place.dir, "sync.yaml"):          sync.Object,
		path.Join(place.dir, "kustomization.yaml"): {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": []string{"sync.yaml"}},
	} {
		content, err := yaml.Marshal(object)
		if err == nil {
			err = u.draft.Create(file, content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
