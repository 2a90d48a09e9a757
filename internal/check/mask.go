package check

import (
	"maps"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// SecretVariables returns the values that a tree substitutes from Secrets.
func SecretVariables(t *tree.Tree) (values []string) {
	seen := map[tree.Ref]bool{}
	for _, k := range t.Kustomizations {
		if k.Spec.PostBuild == nil {
			continue
		}
		for _, from := range k.Spec.PostBuild.SubstituteFrom {
			if ref := (tree.Ref{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name}); ref.Kind == "Secret" && !seen[ref] {
				data, _ := t.Data(ref)
				seen[ref], values = true, slices.AppendSeq(values, maps.Values(data))
			}
		}
	}
	return values
}

// maskFindings keeps those values out of the names and paths that findings quote.
func maskFindings(t *tree.Tree, findings []Finding) {
	if len(findings) == 0 {
		return
	}
	hidden := mask.Of(SecretVariables(t)...)
	for i, f := range findings {
		findings[i].Message, findings[i].Fix = hidden.Text(f.Message), hidden.Text(f.Fix)
	}
}
