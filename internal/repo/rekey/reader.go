package rekey

import "github.com/pilotlight-sh/pilotlight/internal/repo/tree"

// UnreadPart says why a rotation cannot see every file that a Kustomization of
// this branch reads, or is "". foreignFolders are those that its source fills
// from other repositories, and left are the files that keep an old key.
func UnreadPart(k *tree.Kustomization, foreignFolders []string, left []Leftover) string {
	for _, dir := range foreignFolders {
		if k.Incomplete || tree.Within(k.Path, dir) || tree.Within(dir, k.Path) {
			return "may read " + dir + ", which is a submodule or an included repository"
		}
	}
	for _, problem := range k.Problems {
		switch problem.Kind {
		case tree.RemoteBase, tree.TooLarge, tree.BuildFailed, tree.MissingPath:
		case tree.NotRendered:
			// Whatever that part reads is in this repository, so it has been re-encrypted.
			if len(left) == 0 {
				continue
			}
		default:
			continue
		}
		return "cannot be read in full: " + problem.Message
	}
	return ""
}
