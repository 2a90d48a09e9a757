package setsecret

import (
	"cmp"
	"errors"
	"path"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
)

// maxPlaces bounds the renderings that the search for a place may take.
const maxPlaces = 8

// place is a folder in which a new Secret might go.
type place struct {
	dir string
	// parent is set if the Secret needs a Namespace beside it. Both then get a
	// Kustomization of their own, which parent applies.
	parent *tree.Kustomization
}

// place tries one after another, and takes the first where the rules of `check`
// find nothing new, or failing that the first where they find the least.
func (e editor) place(secret Secret) error {
	if _, err := e.key.Get(e.Editor); err != nil {
		return err
	}
	places := e.placesFor(secret.Namespace)
	start, known := e.Draft.Fork(), faultsOf(e.Tree())
	var best *draft.Draft
	var fewestErrors int
	var firstErr error
	for _, each := range places[:min(len(places), maxPlaces)] {
		*e.Draft = *start.Fork()
		if err := e.try(each, secret); err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		faults := sets.Without(faultsOf(e.Tree()), known)
		if len(faults) == 0 {
			return nil
		}
		if errs := sets.Where(faults, func(f fault) bool { return f.severity == report.SeverityError }); best == nil || len(errs) < fewestErrors {
			best, fewestErrors = e.Draft.Fork(), len(errs)
		}
	}
	if *e.Draft = *cmp.Or(best, start); best != nil {
		return nil
	}
	return cmp.Or[error](firstErr, report.Errorf(report.Refused, "no Kustomization of this cluster could decrypt a Secret for the namespace %s", secret.Namespace).
		WithHint(agekey.DecryptionHint))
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
func (e editor) placesFor(namespace string) []place {
	t := e.Tree()
	defined := t.Find("", flux.Namespace, "", namespace)
	given := namespace == t.Root.Namespace || kube.IsBuiltInNamespace(namespace) || t.AdoptedCopy(report.Ref{Kind: flux.Namespace, Name: namespace}) != nil
	folderIn := func(k *tree.Kustomization) string { return path.Join(k.Path, "secrets", draft.FileName(namespace)) }

	var places []place
	if defined != nil && !given && e.canApplySecret(defined.Owner, namespace) {
		places = append(places, place{dir: path.Dir(defined.File)}, place{dir: folderIn(defined.Owner)})
	}
	for _, k := range t.Kustomizations {
		if !e.canApplySecret(k, namespace) {
			continue
		}
		if given || defined != nil {
			places = append(places, place{dir: folderIn(k)})
		}
		if !given && (defined == nil || defined.Owner != k) {
			places = append(places, place{dir: folderIn(k), parent: k})
		}
	}
	return places
}

// canApplySecret leaves out a tenant with a key of its own, which must not get the cluster's.
func (e editor) canApplySecret(k *tree.Kustomization, namespace string) bool {
	ref, decrypts := e.Tree().KeySecret(k)
	if !decrypts || k.External || k.Remote || k.Spec.Suspend || cmp.Or(k.Spec.TargetNamespace, namespace) != namespace {
		return false
	}
	recipients := tree.RecipientsOf(e.Tree().FilesDecryptedWith(ref))
	return len(recipients) == 0 || sets.Overlap(recipients, e.key.Chosen().Recipients())
}

func (e editor) try(at place, secret Secret) error {
	dir := at.dir
	if at.parent != nil {
		dir = path.Join(at.dir, "app")
	}
	name := path.Join(dir, draft.FileName(secret.Name)+".sops.yaml")
	if err := e.createSecretFile(name, secret); err != nil {
		return err
	}
	included := name
	if at.parent != nil {
		if err := e.createNamespaceFiles(at, dir, secret.Namespace); err != nil {
			return err
		}
		included = at.dir
	}
	if err := errors.Join(e.Draft.Include(included), e.Draft.Verify()); err != nil {
		return err
	}

	copies := sets.Where(e.Tree().OfKind("", flux.Secret), func(o *tree.Object) bool { return o.File == name })
	if !secret.wouldReachCluster(e.Tree()) || len(copies) != 1 || e.anotherClusterDecrypts(name) {
		return report.Errorf(report.Refused, "found no folder from which Flux would apply %s once, unchanged, and to this cluster alone", secret.Ref).
			WithHint("commit the Secret with the sops program where it belongs; this command then edits it there")
	}
	return nil
}
