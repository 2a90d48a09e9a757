package draft

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Verify refuses edits that would not do what they say: Flux must apply every
// new file, and lose no object but those of the files that are deleted.
func (d *Draft) Verify() error {
	if d.Tree() == d.before {
		return nil
	}
	var unapplied, lost []string
	files := map[string]bool{}
	for _, object := range d.Tree().Objects() {
		files[object.File] = true
	}
	for _, name := range d.created {
		if !files[name] && path.Base(name) != "kustomization.yaml" {
			unapplied = append(unapplied, name)
		}
	}
	for _, object := range d.Vanishing() {
		if d.Exists(object.File) && !d.isRegenerated(object) && !slices.Contains(d.removed, object.Ref()) {
			lost = append(lost, Describe(object))
		}
	}

	var errs []error
	if len(unapplied) > 0 {
		errs = append(errs, report.Errorf(report.Refused, "Flux would not apply the files that pilotlight has to add").
			WithDetails(unapplied...).WithDetails(d.buildProblems()...).
			WithHint("see that no .sourceignore hides them, and that a kustomization.yaml under %s leads to their folder", d.before.Path))
	}
	if len(lost) > 0 {
		errs = append(errs, report.Errorf(report.Refused, "after the commit, Flux would no longer apply objects that it applies now").
			WithDetails(lost...).WithDetails(d.buildProblems()...).
			WithHint("see the plan with --dry-run, and make the change by hand"))
	}
	return errors.Join(errs...)
}

// Describe names an object and its file. A name that may have been made from a
// secret variable is left out.
func Describe(object *tree.Object) string {
	if object.Substituted {
		return fmt.Sprintf("the %s at %s:%d", object.GetKind(), object.File, object.Line)
	}
	return object.Ref().String() + " in " + object.File
}

// IsGenerated reports whether one of kustomize's generators makes the object.
func IsGenerated(object *tree.Object) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(object.File))
}

// GeneratedName gives the name that kustomize's generator was told, if it has
// added the hash of the object's content to it.
func GeneratedName(object *tree.Object) (string, bool) {
	match := hashedName.FindStringSubmatch(object.GetName())
	if match == nil || !IsGenerated(object) {
		return "", false
	}
	return match[1], true
}

var hashedName = regexp.MustCompile(`^(.+)-[a-z0-9]{10}$`)

// isRegenerated reports whether an object lives on under another hash.
func (d *Draft) isRegenerated(gone *tree.Object) bool {
	name, hashed := GeneratedName(gone)
	return hashed && slices.ContainsFunc(d.Tree().OfKind("", gone.GetKind()), func(object *tree.Object) bool {
		other, _ := GeneratedName(object)
		return other == name && object.GetNamespace() == gone.GetNamespace()
	})
}

// Vanishing lists the objects that the tree has only without the edits.
func (d *Draft) Vanishing() []*tree.Object {
	var gone []*tree.Object
	for _, object := range d.before.Objects() {
		kind := object.GroupVersionKind()
		if d.Tree().Find(kind.Group, kind.Kind, object.GetNamespace(), object.GetName()) == nil {
			gone = append(gone, object)
		}
	}
	return gone
}

func (d *Draft) buildProblems() []string {
	var lines []string
	for _, kustomization := range d.Tree().Kustomizations {
		for _, problem := range kustomization.Problems {
			if problem.Kind == tree.BuildFailed || problem.Kind == tree.DuplicateObject {
				lines = append(lines, problem.File+": "+problem.Message)
			}
		}
	}
	return lines
}
