package check

import (
	"maps"
	"regexp"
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

var ciphertext = regexp.MustCompile(`ENC\[[^\]\s]*\]?`)

func withoutCiphertext(text string) string { return ciphertext.ReplaceAllString(text, "(encrypted)") }

// hider keeps those values, and ciphertext, out of the names and paths that are quoted.
func hider(t *tree.Tree) func(string) string {
	hidden := mask.Of(SecretVariables(t)...)
	return func(text string) string { return hidden.Text(withoutCiphertext(text)) }
}

func maskFindings(t *tree.Tree, findings []Finding) {
	if len(findings) == 0 {
		return
	}
	hide := hider(t)
	for i, f := range findings {
		findings[i].Message, findings[i].Fix = hide(f.Message), hide(f.Fix)
	}
}
