package tree

import (
	"strings"
	"testing"
)

func TestOmittedSchemasAreStillSubstituted(t *testing.T) {
	definition := func(name, description string) string {
		return withSpec("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, "versions: [{name: v1, schema: {description: '"+description+"'}}]")
	}
	for _, spec := range []string{"prune: true", "targetNamespace: media"} {
		repository := files{
			"cluster/app.yaml": kustomization("app", "app", spec, "postBuild: {substitute: {A: b}}"),
			"app/a.yaml":       joined(definition("plain", "text"), definition("variable", "${UNSET}")),
		}
		for _, omit := range []bool{false, true} {
			tree := Render(repository.fs(), Options{Path: "cluster", OmitSchemas: omit})
			expectProblems(t, tree, "unset-variable app/a.yaml")
			expect(t, "schemas", strings.Count(keyOf(Unwrap(tree.Kustomizations[1].Objects...)), "description"), map[bool]int{false: 2}[omit])
			expect(t, "versions", strings.Count(keyOf(Unwrap(tree.Kustomizations[1].Objects...)), `"v1"`), 2)
		}
	}
}
