package tree

import (
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// IsConfidential reports whether any of the texts, which are fields of o, may
// hold a decrypted value, so that no host is to be told it. data gives a Secret's values.
func IsConfidential(o *Object, data func(Ref) map[string]string, texts ...string) bool {
	texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool {
		return text == "" || o.origin != nil && strings.Contains(o.origin.text, text) // It is in git in the clear.
	})
	if len(texts) == 0 || o.Encrypted {
		return len(texts) > 0
	}
	var values []string
	for k := o.Owner; k != nil; k = k.Parent {
		if k.Spec.PostBuild == nil {
			continue
		}
		if k.Definition.Encrypted {
			values = slices.AppendSeq(values, maps.Values(k.Spec.PostBuild.Substitute))
		}
		for _, from := range k.Spec.PostBuild.SubstituteFrom {
			if from.Kind == flux.Secret {
				values = slices.AppendSeq(values, maps.Values(data(Ref{Kind: from.Kind, Namespace: k.Namespace, Name: from.Name})))
			}
		}
	}
	hidden := mask.Of(values...)
	return slices.ContainsFunc(texts, func(text string) bool { return hidden.Text(text) != text })
}
