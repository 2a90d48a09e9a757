package tree

import (
	"cmp"
	"errors"
	"maps"
	"strings"

	"helm.sh/helm/v3/pkg/strvals" //nolint:depguard // Only the parser of --set, which targetPath is defined by.
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

type valuesReference struct {
	Kind, Name, ValuesKey, TargetPath string
	Optional, Literal                 bool
}

// Values returns the values that helm-controller gives a release: its
// valuesFrom in order, and then its own. They may hold secrets. Beside an
// error, it returns the values that could be read.
func (t *Tree) Values(helmRelease *Object) (map[string]any, error) {
	spec := specOf[releaseSpec](helmRelease)
	values := map[string]any{}
	var problems []error
	for _, from := range spec.ValuesFrom {
		ref := Ref{Kind: from.Kind, Namespace: helmRelease.GetNamespace(), Name: from.Name}
		key := cmp.Or(from.ValuesKey, "values.yaml")
		refuse := func(reason, hint string) {
			problems = append(problems, report.Errorf(report.Refused, "%s takes values from %s of %s, %s", helmRelease.Ref(), key, ref, reason).WithHint("%s", hint))
		}

		source, found := t.content(ref, t.find)
		text, hasKey := source.values[key]
		switch {
		case !hasKey && from.Optional:
		case !found:
			refuse("which is not in git", "commit it, or mark the entry of valuesFrom as optional")
		case !hasKey:
			refuse("which has no such key", "correct valuesKey in the entry of valuesFrom")
		case source.isSealed(key):
			refuse("which is not decrypted", "pass its age key with --age-key-file, and check that its Kustomization has spec.decryption")
		case from.TargetPath != "":
			// The two now share their nested maps, so that, as in the controller,
			// a target path wins over the release's own value.
			values = MergeValues(values, spec.Values)
			if from.set(values, text) != nil {
				refuse("which cannot be set at "+from.TargetPath, "correct targetPath, or set literal: true if the value has commas or brackets")
			}
		default:
			var more map[string]any
			if yaml.Unmarshal([]byte(text), &more) != nil {
				refuse("which is not a valid values file", "correct its YAML")
			}
			values = MergeValues(values, more)
		}
	}
	return MergeValues(values, spec.Values), errors.Join(problems...)
}

var literalEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// set puts a value at the target path, as helm's --set does.
func (from valuesReference) set(values map[string]any, value string) (err error) {
	defer recoverAsError(&err)
	quoted := func(quote string) bool { return strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) }
	switch {
	case from.Literal:
		return strvals.ParseIntoString(from.TargetPath+"="+literalEscaper.Replace(value), values)
	case quoted(`"`) || quoted(`'`):
		return strvals.ParseIntoString(from.TargetPath+"="+strings.Trim(value, `"'`), values)
	}
	return strvals.ParseInto(from.TargetPath+"="+value, values)
}

// MergeValues lays over on base. Maps are merged, and all else is replaced.
func MergeValues(base, over map[string]any) map[string]any {
	merged := make(map[string]any, len(base))
	maps.Copy(merged, base)
	for key, value := range over {
		below, belowIsMap := merged[key].(map[string]any)
		if above, isMap := value.(map[string]any); isMap && belowIsMap {
			value = MergeValues(below, above)
		}
		merged[key] = value
	}
	return merged
}

// SecretValues lists the texts among a release's values that come from a Secret or from ciphertext.
func SecretValues(t *Tree, helmRelease *Object) []string {
	spec := specOf[releaseSpec](helmRelease)
	var texts []string
	if helmRelease.Encrypted {
		texts = appendTexts(texts, spec.Values)
	}
	for _, from := range spec.ValuesFrom {
		ref := Ref{Kind: from.Kind, Namespace: helmRelease.GetNamespace(), Name: from.Name}
		if inGit := t.find("", ref); ref.Kind != flux.Secret && (inGit == nil || !inGit.Encrypted) {
			continue
		}
		source, _ := t.content(ref, t.find)
		text, values := source.values[cmp.Or(from.ValuesKey, "values.yaml")], map[string]any{}
		if from.TargetPath != "" {
			_ = from.set(values, text) // Values reports a failure, here and below.
		} else {
			_ = yaml.Unmarshal([]byte(text), &values)
		}
		texts = appendTexts(texts, values)
	}
	return texts
}

func appendTexts(texts []string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for _, each := range value {
			texts = appendTexts(texts, each)
		}
	case []any:
		for _, each := range value {
			texts = appendTexts(texts, each)
		}
	case string:
		texts = append(texts, value)
	}
	return texts
}
