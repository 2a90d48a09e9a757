package check

import (
	"path"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// nodesInGit gives nil if git lists no nodes, or their file has a fault.
func nodesInGit(c *cluster) *nodefile.File {
	name := nodefile.Path(c.tree.Path)
	file, _ := nodefile.Parse(name, c.tree.ReadFile(name))
	return file
}

// checkNodes finds what would stop `up` before it has installed k3s.
func checkNodes(c *cluster) {
	name := nodefile.Path(c.tree.Path)
	data := c.tree.ReadFile(name)
	if data == nil {
		return
	}
	file, faults := nodefile.Parse(name, data)
	for _, fault := range faults {
		c.report(draft{rule: RuleNodesFile, severity: failure, file: name, line: fault.Line, message: fault.Message, fix: fault.Fix})
	}
	if file != nil && len(file.Checksums[file.Version]) == 0 {
		c.report(draft{
			rule: RuleNodesFile, severity: note, file: name, line: 1,
			message: "git has no checksums of k3s " + file.Version + " yet",
			fix:     "the `pilotlight up` that installs it takes them from the release, and commits them first",
		})
	}
	checkNodeSecrets(c)
}

func checkNodeSecrets(c *cluster) {
	name := nodefile.SecretsPath(c.tree.Path)
	files := c.tree.Ciphertext()
	switch i := slices.IndexFunc(files, func(file tree.EncryptedFile) bool { return file.File == name }); {
	case i < 0 && c.tree.ReadFile(name) != nil:
		c.report(draft{
			rule: RulePlaintextSecret, severity: failure, file: name, line: 1, message: "the secret settings of the nodes are not encrypted",
			fix: "run `sops encrypt --in-place " + path.Base(name) + "` in its folder; if it was ever pushed, change its values",
		})
	case i >= 0 && !files[i].Opened && c.opts.HaveKey:
		c.report(draft{
			rule: RuleWrongKey, severity: failure, file: name, line: 1, fix: "pass that key with --age-key-file, or " + reencryptFix,
			message: "`up` cannot decrypt this file with the age key; it is encrypted to " + list(files[i].Recipients),
		})
	}
}
