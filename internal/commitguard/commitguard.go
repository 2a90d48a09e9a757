// Package commitguard judges a commit before it is pushed. It renders every
// cluster of the repository with and without the commit, and refuses unless
//
//   - only the objects that the edits were meant for change (objects.go),
//   - nothing that was ciphertext becomes readable (ciphertext.go),
//   - the rules of `check` find no new error (findings.go),
//   - Flux's lockdown lets everything through that it does now (lockdown.go), and
//   - the API server takes each changed object from Flux (admission.go).
//
// It writes nothing. Start at Judge.
package commitguard

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/check"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// Case is a commit, and what is known around it.
type Case struct {
	// Draft has the edits, and is about one cluster.
	Draft *draft.Draft
	// OtherClusters are the folders of the repository's other clusters.
	OtherClusters []string
	// Keys are the age keys at hand.
	Keys secrets.Keyring
	// Rules are the options to run `check` with.
	Rules check.Options
	// Living is the cluster that the draft is about, as it is now.
	Living Cluster
}

// Cluster is what can be learnt from a living cluster. The zero value knows nothing.
type Cluster struct {
	// Controllers are the Deployments of Flux's namespace.
	Controllers []*unstructured.Unstructured
	// Bindings lists its RoleBindings and ClusterRoleBindings.
	Bindings func(context.Context) []*unstructured.Unstructured
	// Refusal says why the API server would not let Flux apply an object, or is
	// nil. account is the ServiceAccount that Flux acts as, or else empty. With
	// secret set, the answer must not quote the object.
	Refusal func(ctx context.Context, object *unstructured.Unstructured, account report.Ref, secret bool) error
}

// Verdict is what Judge has found.
type Verdict struct {
	// Refusal joins every reason not to push. It is nil if there is none.
	Refusal error
	// NewErrors are the findings of `check` among those reasons.
	NewErrors []report.Finding
	// Leaked are secret values that the plan of this commit would show.
	Leaked []string
}

// Judge decides whether the draft may be pushed. It renders nothing for a draft
// that has no commit.
func Judge(ctx context.Context, c Case) Verdict {
	edits := editsOf(c.Draft)
	if len(edits) == 0 {
		return Verdict{}
	}
	j := &judge{Case: c, edits: edits, intent: c.Draft.Intent(), after: c.Draft.Tree()}
	j.reencrypted = j.findReencrypted()
	j.before = c.Draft.Baseline(j.reencrypted)
	j.changes = changesBetween(j.before, j.after)

	var verdict Verdict
	var leaks, newErrors error
	verdict.Leaked, leaks = j.checkVariablesStayHidden()
	verdict.NewErrors, newErrors = j.checkFindings()
	verdict.Refusal = errors.Join(
		j.checkFileNames(), j.checkFilesStayHidden(), leaks, newErrors, j.checkUnrenderedUsers(),
		c.Draft.Verify(), j.checkOwnObjects(), j.checkOtherClusters(), j.checkLockdown(ctx),
	)
	if verdict.Refusal == nil { // The API server would only repeat those reasons.
		verdict.Refusal = j.checkAdmission(ctx)
	}
	return verdict
}

// judge holds what the checks share.
type judge struct {
	Case
	intent draft.Intent
	edits  []git.Edit
	// reencrypted are the edits that change a sops file and not its plaintext.
	// before has them too, so that new ciphertext alone is no change.
	reencrypted   []git.Edit
	before, after *tree.Tree
	changes       []change
}

// editsOf gives the last edit of each file, over all commits.
func editsOf(d *draft.Draft) []git.Edit {
	last := map[string]git.Edit{}
	for _, commit := range d.Commits() {
		for _, edit := range commit.Edits {
			last[edit.Path] = edit
		}
	}
	return slices.SortedFunc(maps.Values(last), func(a, b git.Edit) int { return strings.Compare(a.Path, b.Path) })
}

func hasFile(edits []git.Edit, name string) bool {
	return slices.ContainsFunc(edits, func(edit git.Edit) bool { return edit.Path == name })
}

// inHead reads a file as it is without the commit. One that is missing is empty.
func (j *judge) inHead(name string) []byte {
	data, _ := fs.ReadFile(j.Draft.Head(), name)
	return data
}

// maxFileName is the limit of Linux, macOS and Windows alike, in bytes.
const maxFileName = 255

func (j *judge) checkFileNames() error {
	var names []string
	for _, edit := range j.edits {
		if !edit.Delete && slices.ContainsFunc(strings.Split(edit.Path, "/"), func(name string) bool { return len(name) > maxFileName }) {
			names = append(names, edit.Path)
		}
	}
	return refuse("nobody could check out the commit, since a file's name would be too long", names, "choose a shorter name")
}

// refuse is nil if there is no evidence.
func refuse(reason string, evidence []string, hint string) error {
	const shown = 10
	slices.Sort(evidence)
	if evidence = slices.Compact(evidence); len(evidence) == 0 {
		return nil
	}
	if len(evidence) > shown {
		evidence = append(evidence[:shown], "and more")
	}
	return report.Errorf(report.Refused, "%s", reason).WithDetails(evidence...).WithHint("%s", hint)
}
