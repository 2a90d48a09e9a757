package check

import (
	"fmt"
	"slices"

	"github.com/pilotlight-sh/pilotlight/internal/repo/outside"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

const reencryptFix = "encrypt the file to the cluster's key, with `sops updatekeys FILE` on a machine whose key opens it"

// locked is a sops file that a Kustomization decrypts with the cluster's key.
type locked struct {
	tree.EncryptedFile
	by *applier
}

// lockedFiles leaves out the files of a Kustomization whose key is in git, as
// a tenant's may be.
func lockedFiles(c *cluster) []locked {
	var files []locked
	for _, a := range c.appliers {
		k := a.kustomization
		if k == nil || k.Spec.Decryption == nil {
			continue
		}
		if ref, ok := c.tree.KeySecret(k); ok {
			if key := c.find(id{secret, ref.Namespace, ref.Name}); key != nil && key.by != a && a != c.root {
				continue
			}
		}
		for _, file := range k.Encrypted {
			files = append(files, locked{file, a})
		}
	}
	return files
}

// commonest is the recipient of the most files: in all likelihood, the cluster's.
func commonest(files []locked) string {
	best, counts := "", map[string]int{}
	for _, file := range files {
		for _, recipient := range file.Recipients {
			if counts[recipient]++; counts[recipient] > counts[best] {
				best = recipient
			}
		}
	}
	return best
}

func checkKeys(c *cluster) {
	files := lockedFiles(c)
	usual := commonest(files)
	held := map[tree.Ref]bool{}
	for _, key := range outside.Keys(c.tree) {
		held[key.Secret] = key.Held
	}
	for _, file := range files {
		keySecret, _ := c.tree.KeySecret(file.by.kustomization)
		d := draft{rule: RuleWrongKey, severity: warning, at: file.by.Object, file: file.File, line: 1, fix: reencryptFix}
		recipients := list(file.Recipients)
		switch wanted := wantedRecipients(c, file.File); {
		case file.Opened:
			continue
		case len(file.Recipients) > 0 && c.isDamaged(file.File):
			d.rule, d.severity, d.stops = RuleEditedByHand, failure, file.by.start
			d.message = fmt.Sprintf("%s cannot decrypt this file, although the key is right: a value was added, renamed or changed without sops", file.by)
			d.fix = "restore the file from git's history, and make the change with `pilotlight secrets edit`"
		case file.OtherKeys && held[keySecret]:
			continue
		case file.OtherKeys && (c.opts.HaveKey || len(file.Recipients) == 0):
			d.topic = "other keys"
			d.message = fmt.Sprintf("%s needs a PGP or KMS key for this file, and git does not hold that key", file.by)
			d.fix = "save the key with `pilotlight adopt`, pass it with `pilotlight up --sops-pgp-key-file FILE`, or add the cluster's age key to the file's recipients"
		case len(file.Recipients) == 0:
			d.severity, d.stops = failure, file.by.start
			d.message = fmt.Sprintf("%s cannot decrypt this file: its sops metadata names no key", file.by)
			d.fix = "restore the file from git's history"
		case c.opts.HaveKey:
			d.severity, d.stops = failure, file.by.start
			d.message = fmt.Sprintf("%s cannot decrypt this file with the age key; it is encrypted to %s", file.by, recipients)
			d.topic = recipients
			d.fix = "pass that key with --age-key-file, or " + reencryptFix
		case !slices.Contains(file.Recipients, usual):
			d.message = fmt.Sprintf("this file is encrypted to %s, but others of this cluster to %s, so no single key opens them all", recipients, usual)
		case c.opts.StrayKeys:
			d.topic = "stray keys"
			d.message = "none of the age keys at hand opens this file, which is encrypted to " + recipients
			d.fix = "pass this cluster's key with --age-key-file to have its secrets checked"
		case len(wanted) > 0 && !slices.ContainsFunc(wanted, func(r string) bool { return slices.Contains(file.Recipients, r) }):
			d.message = fmt.Sprintf("this file is encrypted to %s, but its rule in .sops.yaml names %s", recipients, list(wanted))
		default:
			continue
		}
		c.report(d)
	}
}

// checkRecipients finds a file that has not followed a change of its rule. One
// that shares no key with its rule is left to checkKeys.
func checkRecipients(c *cluster) {
	for _, file := range c.tree.Ciphertext() {
		wanted := wantedRecipients(c, file.File)
		extra, missing := without(file.Recipients, wanted), without(wanted, file.Recipients)
		d := draft{
			rule: RuleOutdatedRecipients, severity: warning, file: file.File, line: 1,
			fix: "correct the rule, or encrypt the file to the rule's recipients, with `sops updatekeys FILE` or at the next `pilotlight secrets rotate`",
		}
		switch {
		case len(missing) == len(wanted), len(extra)+len(missing) == 0:
			continue
		case len(extra) > 0:
			d.message = fmt.Sprintf("%s opens this file, although its rule in .sops.yaml does not name that key", list(extra))
		default:
			d.message = fmt.Sprintf("%s does not open this file, although its rule in .sops.yaml names that key", list(missing))
		}
		d.topic = d.message
		c.report(d)
	}
}

func without(recipients, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(recipients), func(recipient string) bool { return slices.Contains(unwanted, recipient) })
}

func wantedRecipients(c *cluster, file string) []string {
	if c.opts.Recipients == nil {
		return nil
	}
	return c.opts.Recipients(file)
}
