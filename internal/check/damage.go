package check

import (
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// checkMACs finds sops files that were changed by hand. Flux does not compare
// the MAC, so nothing shows until someone has to change a value or the key.
func checkMACs(c *cluster) {
	for _, file := range sets.Union(tree.NamesOf(c.tree.Ciphertext()), c.opts.UnreadSopsFiles) {
		if !tree.IsForeign(file) && errors.Is(c.verify(file), secrets.ErrMAC) {
			c.report(draft{
				rule: RuleEditedByHand, severity: warning, file: file, line: 1,
				message: "a line of this file was deleted or changed without sops, so its MAC does not match: Flux still applies it, but nobody can edit it or rotate its key",
				fix:     "if the change was meant, push it and run `pilotlight secrets mend " + file + "`; if not, restore the file from git's history",
			})
		}
	}
}

// isDamaged says that a key at hand is one of the file's, and still does not open it.
func (c *cluster) isDamaged(file string) bool {
	err := c.verify(file)
	return err != nil && !errors.Is(err, secrets.ErrNoKey) && !errors.Is(err, secrets.ErrMAC)
}

func (c *cluster) verify(file string) error {
	if c.opts.Decrypt == nil {
		return nil
	}
	data := c.tree.ReadFile(file)
	format, _, isSops := secrets.Identify(data)
	if !isSops {
		return nil
	}
	_, err := c.opts.Decrypt(data, format)
	return err
}
