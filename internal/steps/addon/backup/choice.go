package backup

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/store"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// choice is the store that git is to name, and how that came about.
type choice struct {
	store.Store
	// isNew says that git names no store yet, or another one. changed are the keys that differ otherwise.
	isNew   bool
	changed []string
	// generated says that the password is new, and replaces that it is not the one that git has for this address.
	generated, replaces bool
}

func isSame(a, b string) bool { return strings.TrimRight(a, "/") == strings.TrimRight(b, "/") }

// server matches the part of an address that says who gets to see the login.
var server = regexp.MustCompile(`^b2:|^sftp:[^/:]+:|^\w+:(\w+://|//)?[^/]+`)

// choose lays the options over what git knows of their store. inGit may be nil.
func (g given) choose(inGit *store.Config, newPassword string) (c choice, err error) {
	var current, known store.Store
	if inGit != nil {
		current = inGit.Current
		known, _ = sets.Find(inGit.All(), func(s store.Store) bool { return g.address == "" || isSame(s.String(), g.address) })
	}
	address, oldPassword := cmp.Or(known.String(), g.address), string(known.Data[backup.PasswordKey])
	if address == "" {
		return c, report.BadUsage("backup needs --repository", "give the store's address; `pilotlight add backup --help` shows the kinds")
	}

	login := map[string][]byte{}
	if known.Data == nil && server.FindString(address) == server.FindString(current.String()) {
		maps.Copy(login, current.Data)
	}
	maps.Copy(login, known.Data)
	maps.Copy(login, g.login)
	maps.DeleteFunc(login, func(key string, value []byte) bool {
		return len(value) == 0 || key == backup.PasswordKey || key == backup.RepositoryKey
	})
	if err := completeSFTP(address, login); err != nil {
		return c, err
	}

	password := cmp.Or(g.password, oldPassword, newPassword)
	c = choice{isNew: address != current.String(), generated: password == newPassword, replaces: oldPassword != "" && password != oldPassword}
	c.Name = backup.StoreSecret
	c.Data, err = backup.StoreValues(address, password, login)
	c.changed = sets.Where(sets.Union(sets.Keys(c.Data), sets.Keys(current.Data)), func(key string) bool { return !bytes.Equal(c.Data[key], current.Data[key]) })
	return c, err
}

// commitStore makes the draft name the chosen store. One that it named before is retired, and keeps its password.
func commitStore(e *addon.Edit, inGit *store.Config, c choice) error {
	if inGit == nil {
		file, err := secretFile(c.Store)
		e.Arrange = func(parts []manifests.Part) []manifests.Part {
			parts[0].Files = append(parts[0].Files, file)
			return parts
		}
		return err
	}
	secret := e.Tree().Find("", flux.Secret, backup.Namespace, backup.StoreSecret)
	switch {
	case len(c.changed) == 0:
		return nil
	case !e.Update && c.isNew:
		return conflict.Conflict{What: "the backup's store", Given: c.String(), InGit: inGit.Current.String(), Object: secret}.Refusal().
			WithHint("leave --repository out to keep git's, or add --update to move to the given one; the old store stays restorable")
	case !e.Update:
		return report.Errorf(report.Refused, "the options and git disagree about the login for %s", c).
			WithDetails("these differ from " + secret.File + ": " + strings.Join(c.changed, ", ")).WithHint("add --update to try the given login, and commit it")
	case !secret.Encrypted:
		return report.Errorf(report.Refused, "%s is not encrypted, so it cannot take a secret", secret.File).WithHint("encrypt it with sops")
	case c.isNew:
		e.Draft.Because("Move the backups to " + c.String())
		retired, err := secretFile(store.Store{Name: inGit.NextRetired(), Data: inGit.Current.Data})
		if err == nil {
			err = e.Revise(secret.Owner, nil, []manifests.File{retired})
		}
		if err != nil {
			return err
		}
	}
	values := map[string][]byte{}
	for _, key := range c.changed {
		values[key] = c.Data[key]
	}
	return e.Draft.SetSecret(secret, e.Keys, values)
}

func secretFile(s store.Store) (manifests.File, error) {
	texts := map[string]string{}
	for key, value := range s.Data {
		texts[key] = string(value)
	}
	content, err := yaml.Marshal(map[string]any{
		"apiVersion": "v1", "kind": flux.Secret, "stringData": texts,
		// A password may well have a $ in it.
		"metadata": map[string]any{"name": s.Name, "namespace": backup.Namespace, "annotations": map[string]string{flux.KustomizeGroup + "/substitute": "disabled"}},
	})
	return manifests.File{Path: strings.TrimPrefix(s.Name, "backup-") + ".sops.yaml", Content: content}, err
}
