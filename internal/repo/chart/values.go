package chart

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/mask"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// values are a release's, and how far they can be trusted and shown.
type values struct {
	merged map[string]any
	// unknown is set if they cannot tell what the chart renders.
	unknown error
	// vague says that some hold a variable whose value is not known.
	vague bool
	// secret are the texts from Secrets and ciphertext. confidential is also set
	// if variables may have brought more.
	secret       []string
	confidential bool
}

// switchName matches the keys that commonly turn objects on and off.
var switchName = regexp.MustCompile(`[eE]nabled?$|^(enable|disable|create|install|use)([A-Z]|$)`)

func valuesOf(t *tree.Tree, release *tree.Object) values {
	merged, err := t.Values(release)
	v := values{merged: merged, secret: tree.SecretValues(t, release)}
	v.confidential = len(v.secret) > 0 || release.Substituted
	for _, from := range nested.Maps(release.Unstructured, "spec", "valuesFrom") {
		source := t.Find("", nested.Text(from, "kind"), release.GetNamespace(), nested.Text(from, "name"))
		v.confidential = v.confidential || nested.Text(from, "kind") == "Secret" || source != nil && source.Substituted
		// Values passes over an optional one, which a controller may yet create.
		if source == nil && err == nil {
			err = errors.New("it takes values from " + nested.Text(from, "name") + ", which is not in git")
		}
	}
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n")
		v.unknown = errors.New(reason)
	}
	if release.Sealed {
		v.unknown = errors.New("the HelmRelease is not decrypted")
	}
	rewrite("", merged, func(key, text string) string {
		if strings.Contains(text, "${") {
			v.vague = true
			if strings.HasPrefix(text, "${") && switchName.MatchString(key) {
				v.unknown = errors.New("the value of " + key + " is a variable that is not known")
			}
		}
		return text
	})
	return v
}

// conceal turns each secret value in the objects into a variable that is not
// known. No finding can then quote it, and no registry is asked for it.
func (v values) conceal(release tree.Release, lists ...[]*unstructured.Unstructured) {
	// A user's name in a Secret is often that of the release, and so of all its objects.
	public := strings.Join([]string{release.Name, release.Chart, release.TargetNamespace}, " ")
	secret := slices.DeleteFunc(slices.Clone(v.secret), func(text string) bool { return strings.Contains(public, text) })
	if len(secret) == 0 {
		return
	}
	hidden := mask.Of(secret...)
	for _, object := range slices.Concat(lists...) {
		if object.GetKind() == "CustomResourceDefinition" {
			continue
		}
		apiVersion, kind := object.GetAPIVersion(), object.GetKind()
		rewrite("", object.Object, func(_, text string) string {
			if masked := hidden.Text(text); masked != text {
				return strings.ReplaceAll(masked, mask.Hidden, "${SECRET}")
			}
			return text
		})
		object.SetAPIVersion(apiVersion)
		object.SetKind(kind)
	}
}

// rewrite replaces each text below value, in place. The items of a list come under the list's key.
func rewrite(key string, value any, edit func(key, text string) string) any {
	switch value := value.(type) {
	case map[string]any:
		for key, each := range value {
			value[key] = rewrite(key, each, edit)
		}
	case []any:
		for i, each := range value {
			value[i] = rewrite(key, each, edit)
		}
	case string:
		return edit(key, value)
	}
	return value
}
