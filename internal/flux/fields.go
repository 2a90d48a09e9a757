package flux

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Following says what a Flux reads. Branch is empty if it follows a tag or a commit.
type Following struct{ URL, Branch, Path string }

// FollowedBy reads a Kustomization and its source. Either may be nil.
func FollowedBy(kustomization, source *unstructured.Unstructured) Following {
	followed := Following{URL: SourceURL(source), Path: CleanPath(nested.Text(kustomization, "spec", "path"))}
	if source != nil && source.GetKind() == GitRepository {
		followed.Branch = BranchOf(RevisionOf(source).Ref)
	}
	return followed
}

// SourceURL is the address of a source.
func SourceURL(source *unstructured.Unstructured) string { return nested.Text(source, "spec", "url") }

// Access is the part of a source that has to suit its credential. Its JSON is
// that of a FluxInstance's sync.
type Access struct {
	URL        string `json:"url"`
	Provider   string `json:"provider"`
	PullSecret string `json:"pullSecret"`
}

// AccessOf reads how a source logs in.
func AccessOf(source *unstructured.Unstructured) Access {
	return Access{
		URL:        SourceURL(source),
		Provider:   cmp.Or(nested.Text(source, "spec", "provider"), ProviderGeneric),
		PullSecret: nested.Text(source, "spec", "secretRef", "name"),
	}
}

// CleanPath reads a path as Flux does, where "/" is the repository's root too.
func CleanPath(raw string) string { return path.Clean(strings.TrimLeft(raw, "/")) }

// SyncPath starts with "./", so that YAML never reads it as anything but text.
func SyncPath(folder string) string {
	if folder == "." {
		return "./"
	}
	return "./" + folder
}

// BranchOf gives the branch that a full ref names, or "" for another kind of ref.
func BranchOf(ref string) string {
	if branch, found := strings.CutPrefix(ref, "refs/heads/"); found {
		return branch
	}
	return ""
}

// ApplierOf names the Kustomization that has labelled an object. Its Name is empty if none has.
func ApplierOf(object *unstructured.Unstructured) report.Ref {
	label := func(name string) string { return nested.Text(object, "metadata", "labels", KustomizeGroup+"/"+name) }
	return report.Ref{Kind: Kustomization, Namespace: label("namespace"), Name: label("name")}
}

var ageSecretFlag = regexp.MustCompile(`--sops-age-secret[=\s]+([a-z0-9][a-z0-9.-]*)`)

// AgeSecret finds, in the arguments of kustomize-controller, the Secret with the
// keys for Kustomizations that name none. As with any flag, the last one counts.
func AgeSecret(arguments string) (name string) {
	for _, match := range ageSecretFlag.FindAllStringSubmatch(arguments, -1) {
		name = match[1]
	}
	return name
}

// Arguments gives those of a Deployment's containers as text, a line for each container.
func Arguments(deployment *unstructured.Unstructured) (arguments string) {
	for _, container := range Containers(deployment) {
		arguments += strings.Join(nested.Texts(container, "args"), " ") + "\n"
	}
	return arguments
}

// Containers lists those of a workload's pods.
func Containers(workload *unstructured.Unstructured) []map[string]any {
	return nested.Maps(workload, "spec", "template", "spec", "containers")
}

// The operator pastes the path, the ref and the registry into YAML without quotes.
var unsafeInYAML = regexp.MustCompile(`[\p{C}\p{Zl}\p{Zp}]|: |:$| #|^\s|\s$|\$\{`)

// ParseFolder gives a folder of the repository with forward slashes and no
// leading "./". The root is ".", and "" stays "". Errors name the flag.
func ParseFolder(flag, raw string) (string, error) {
	if raw == "" {
		return "", nil
	}
	const hint = "give a folder inside the repository, relative to its root, such as clusters/home"
	folder := path.Clean(strings.ReplaceAll(raw, `\`, "/"))
	elements := strings.Split(strings.ToLower(folder), "/")
	switch {
	case path.IsAbs(folder) || elements[0] == ".." || elements[0] == "~" || strings.HasSuffix(elements[0], ":"):
		return "", report.Errorf(report.Usage, "%s %q leaves the repository", flag, raw).WithHint(hint)
	case slices.Contains(elements, ".git"):
		return "", report.Errorf(report.Usage, "%s %q lies in git's own folder", flag, raw).WithHint(hint)
	case unsafeInYAML.MatchString(folder):
		return "", report.Errorf(report.Usage, "%s %q has characters that Flux would misread", flag, raw).
			WithHint(`leave out control characters, ": ", " #", "${" and spaces at either end`)
	}
	return folder, nil
}
