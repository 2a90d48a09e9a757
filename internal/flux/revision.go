package flux

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

// Revision is what a GitRepository checks out. One of its fields is set.
type Revision struct {
	Commit string
	// Ref is a full name, such as refs/tags/v1.
	Ref string
	// SemVer is a range of versions, of which the newest tag counts.
	SemVer string
}

// RevisionOf reads the spec.ref of a GitRepository, in source-controller's order of precedence.
func RevisionOf(source *unstructured.Unstructured) Revision {
	field := func(name string) string { return nested.Text(source, "spec", "ref", name) }
	switch {
	case field("commit") != "":
		return Revision{Commit: field("commit")}
	case field("name") != "":
		return Revision{Ref: field("name")}
	case field("semver") != "":
		return Revision{SemVer: field("semver")}
	case field("tag") != "":
		return Revision{Ref: "refs/tags/" + field("tag")}
	}
	return Revision{Ref: "refs/heads/" + cmp.Or(field("branch"), "master")}
}

func (r Revision) String() string { return cmp.Or(r.Commit, r.Ref, r.SemVer) }

// IsPinned reports whether a source reads something that a push to a branch does
// not change: a tag, a commit, an OCI artifact or a bucket.
func IsPinned(source *unstructured.Unstructured) bool {
	kind := source.GetKind()
	return kind == OCIRepository || kind == "Bucket" || kind == GitRepository && BranchOf(RevisionOf(source).Ref) == ""
}
