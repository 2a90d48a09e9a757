package commitguard

import (
	"bytes"
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func (j *judge) findReencrypted() []git.Edit {
	return slices.DeleteFunc(slices.Clone(j.edits), func(edit git.Edit) bool {
		old := j.inHead(edit.Path)
		format, _, encrypted := secrets.Identify(old)
		if !encrypted || !j.intent.Covers(edit.Path) {
			return true
		}
		before, beforeErr := j.Keys.DecryptUnverified(old, format)
		after, afterErr := j.Keys.DecryptUnverified(edit.Content, format)
		return beforeErr != nil || afterErr != nil || !bytes.Equal(before, after)
	})
}

// checkFilesStayHidden looks at each sops file for itself.
func (j *judge) checkFilesStayHidden() error {
	var readable []string
	for _, edit := range j.edits {
		if edit.Delete {
			continue
		}
		old, places := j.inHead(edit.Path), secrets.ReadableValues(edit.Content)
		if j.intent.Covers(edit.Path) { // A rotation passes on what it finds, and `check` reports that.
			places = slices.DeleteFunc(places, func(place string) bool { return slices.Contains(secrets.ReadableValues(old), place) })
		}
		if format, _, encrypted := secrets.Identify(old); encrypted {
			exposed, err := j.Keys.Exposed(old, edit.Content, format)
			if err != nil {
				exposed = []string{"the whole file"}
			}
			places = append(places, exposed...)
		}
		for _, place := range places {
			readable = append(readable, edit.Path+": "+place)
		}
	}
	return refuse("the commit would leave readable what has to be encrypted", readable, "make this change with the sops program")
}

// checkVariablesStayHidden follows secret variables. Commands read rendered
// objects, so what they write may have a value where git has only ${NAME}.
func (j *judge) checkVariablesStayHidden() (leaked []string, err error) {
	var evidence []string
	commits := j.Draft.Commits()
	for _, variable := range secretVariables(j.before) {
		var places []string
		for _, commit := range commits {
			if strings.Contains(commit.Message, variable.value) {
				places = append(places, "the commit's message")
			}
		}
		for _, edit := range j.edits {
			if bytes.Contains(edit.Content, []byte(variable.value)) {
				places = append(places, edit.Path)
			}
		}
		if len(places) > 0 && !isReadableIn(j.Draft.Head(), variable.value) {
			leaked = append(leaked, variable.value)
			evidence = append(evidence, variable.name+" in "+strings.Join(places, ", "))
		}
	}
	return leaked, refuse("the commit would show the value of an encrypted variable", evidence,
		"make this change by hand, with ${NAME} in place of the value; --dry-run shows the files")
}

type variable struct{ name, value string }

// secretVariables lists what the tree substitutes from encrypted Secrets. A
// short value is left out, since it would be found by chance.
func secretVariables(t *tree.Tree) (variables []variable) {
	const shortest = 8
	seen := map[*tree.Object]bool{}
	for _, k := range t.Kustomizations {
		if k.Spec.PostBuild == nil {
			continue
		}
		for _, from := range k.Spec.PostBuild.SubstituteFrom {
			source := t.Find("", from.Kind, k.Namespace, from.Name)
			if source == nil || !source.Encrypted || source.GetKind() != "Secret" || seen[source] {
				continue
			}
			seen[source] = true
			values, _ := t.Data(source.Ref())
			for name, value := range values {
				if value = strings.TrimSpace(value); len(value) >= shortest {
					variables = append(variables, variable{name + " of " + source.Ref().String(), value})
				}
			}
		}
	}
	return variables
}

// isReadableIn reports whether a file, or its name, has the text.
func isReadableIn(files fs.FS, text string) (found bool) {
	_ = fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, _ error) error {
		data, _ := fs.ReadFile(files, name) // A folder has no content.
		if found = strings.Contains(name, text) || bytes.Contains(data, []byte(text)); found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// checkKeysStillFit refuses to lock another cluster out of a file. Its key is
// not at hand, but has to be among the recipients that all its files share.
func (j *judge) checkKeysStillFit(other *tree.Tree) error {
	byKeySecret := map[tree.Ref][]tree.EncryptedFile{}
	for _, k := range other.Kustomizations {
		if ref, decrypts := other.KeySecret(k); decrypts {
			byKeySecret[ref] = append(byKeySecret[ref], k.Encrypted...)
		}
	}
	var locked []string
	for _, files := range byKeySecret {
		for _, file := range files {
			if !hasFile(j.edits, file.File) {
				continue
			}
			candidates := j.formerRecipients(file)
			for _, sibling := range files {
				if common := sets.Common(candidates, j.formerRecipients(sibling)); len(common) > 0 {
					candidates = common
				}
			}
			if len(candidates) > 0 && len(sets.Common(candidates, file.Recipients)) == 0 {
				locked = append(locked, file.File)
			}
		}
	}
	return refuse("the key of the cluster at "+other.Path+" would no longer open files that it reads", locked,
		"name the keys of both clusters in the rule of "+secrets.ConfigFile+" for what they share")
}

func (j *judge) formerRecipients(file tree.EncryptedFile) []string {
	if !hasFile(j.edits, file.File) {
		return file.Recipients
	}
	_, envelope, _ := secrets.Identify(j.inHead(file.File))
	return envelope.Recipients
}
