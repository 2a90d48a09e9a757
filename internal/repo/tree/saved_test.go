package tree

import (
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
)

func savedAs(save func(string) string, clean files) files {
	repository := files{}
	for name, text := range clean {
		repository[name] = save(text)
	}
	return repository
}

// A repository gives the same objects, on the same lines, however it was saved.
func TestSavedRepository(t *testing.T) {
	clean := files{
		"cluster/flux.yaml":              fluxInstance(homeSync),
		"cluster/app.yaml":               kustomization("app", "app"),
		"app/my café/kustomization.yaml": "resources:\n  - à la carte.yaml\n  - web.yaml\npatches:\n  - path: patch.yaml\n",
		"app/my café/à la carte.yaml":    "---\n" + configMap("menu", "a: | # du jour", "  crème", "  brûlée", "b: c"),
		"app/my café/web.yaml":           "# The shop\n" + deployment("web"),
		"app/my café/patch.yaml":         mergePatch("web", "{name: main, image: patched}"),
	}
	describe := func(tree *Tree) (all []any) {
		for _, o := range tree.Objects() {
			all = append(all, o.Object, o.File, o.Line, o.LineOf("metadata", "name"), o.Comments(), tree.Comments(o.File))
		}
		return all
	}
	want := describe(clean.render())
	for way, save := range saved.Ways {
		t.Run(way, func(t *testing.T) {
			repository := savedAs(save, clean)
			expect(t, "clusters", Clusters(repository.fs()), []string{"cluster"})
			expect(t, "objects", describe(repository.render()), want)
			expect(t, "Flux builds it", agree(t, repository), true)
		})
	}
}

func TestSavedFileOfSeveralDocuments(t *testing.T) {
	for way, save := range saved.Ways {
		t.Run(way, func(t *testing.T) {
			repository := files{"app/a.yaml": save(joined(configMap("a"), configMap("b"))), "cluster/app.yaml": kustomization("app", "app")}
			tree, want := repository.render(), 2
			if way == "PowerShell" {
				want = 1
				expectProblems(t, tree, "overlooked app/a.yaml:9 Flux reads only the first document")
			} else {
				expectProblems(t, tree)
			}
			built, err := fluxBuild(t, repository, tree.Kustomizations[1])
			expect(t, "objects here and in Flux", []any{len(applied(tree)), len(built), err}, []any{want, want, nil})
		})
	}
}
