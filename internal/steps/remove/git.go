package remove

import (
	"cmp"
	"path"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
)

// withdraw deletes the folders of the parts, wherever they were moved to.
func withdraw(e pipeline.Editor, name string, parts []*tree.Kustomization) error {
	var folders []string
	for _, part := range parts {
		folders = sets.Union(folders, []string{path.Dir(part.Definition.File), part.Path})
	}
	folders = sets.Where(folders, func(inner string) bool {
		return !slices.ContainsFunc(folders, func(outer string) bool { return outer != inner && tree.Within(outer, inner) })
	})

	var strangers []string
	for _, object := range e.Tree().Objects() {
		isOwn := slices.ContainsFunc(parts, func(k *tree.Kustomization) bool { return object == k.Definition || object.Owner == k })
		if !isOwn && slices.ContainsFunc(folders, func(folder string) bool { return tree.Within(folder, object.File) }) {
			strangers = append(strangers, draft.Describe(object))
		}
	}
	if len(strangers) > 0 {
		return report.Errorf(report.Refused, "the add-on %s shares its folder with other objects", name).WithDetails(firstOf(strangers)...).
			WithHint("give it a folder of its own and run the command again, or delete its files yourself")
	}

	for _, folder := range folders {
		e.Draft.Because("Remove the add-on " + name)
		if err := e.Draft.WithdrawFolder(folder); err != nil {
			return err
		}
	}
	return nil
}

// refuseUsed looks through what stays in git for anything that needs the add-on.
func refuseUsed(after *tree.Tree, name string, parts []*tree.Kustomization, removal *addon.Removal) error {
	var users []string
	for _, object := range after.Objects() {
		if slices.ContainsFunc(parts, func(k *tree.Kustomization) bool { return k.Ref == object.Owner.Ref }) {
			continue // The folders could not be withdrawn.
		}
		if how := useOf(object, parts, removal); how != "" {
			users = append(users, draft.Describe(object)+" "+how)
		}
	}
	if len(users) == 0 {
		return nil
	}
	return report.Errorf(report.Refused, "the add-on %s is still in use", name).WithDetails(firstOf(users)...).
		WithHint("remove or change those first, and run the command again")
}

func useOf(object *tree.Object, parts []*tree.Kustomization, removal *addon.Removal) string {
	for _, part := range parts {
		for _, dependency := range nested.Maps(object.Unstructured, "spec", "dependsOn") {
			namespace := cmp.Or(nested.Text(dependency, "namespace"), object.GetNamespace())
			if (report.Ref{Kind: object.GetKind(), Namespace: namespace, Name: nested.Text(dependency, "name")}) == part.Ref {
				return "depends on it"
			}
		}
		for _, own := range part.Objects {
			switch {
			case own.Is("", flux.Namespace) && own.GetName() == object.GetNamespace():
				return "is in its namespace"
			case own.GetKind() == flux.CRD && object.Is(nested.Text(own.Unstructured, "spec", "group"), nested.Text(own.Unstructured, "spec", "names", "kind")):
				return "is of a kind that it defines"
			}
		}
	}
	if removal.Mention != nil && object.GetKind() != flux.CRD {
		if text, _ := yaml.Marshal(object.Object); removal.Mention.Match(text) { // What was parsed can be written.
			return "refers to it"
		}
	}
	return ""
}

func firstOf(lines []string) []string {
	const shown = 10
	if len(lines) > shown {
		return append(lines[:shown:shown], "and more")
	}
	return lines
}
