package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// netBirdRelease is the NetBird operator as git defines it.
type netBirdRelease struct {
	tree.Release
	managementURL, clusterName string
	// namesServer says that managementURL is git's word, and not the chart's default.
	namesServer bool
	// secret and entry say where the release reads its API key.
	secret report.Ref
	entry  string
	// keyInGit is that Secret, if the tree has it.
	keyInGit *tree.Object
}

func findNetBird(t *tree.Tree) (netBirdRelease, bool) {
	// kubernetes-operator is the chart's former name, and others use it too.
	release, found := findRelease(t, "netbird-operator")
	for _, old := range t.Releases("kubernetes-operator") {
		if !found && strings.Contains(old.URL+old.Object.GetName()+old.TargetNamespace, "netbird") {
			release, found = old, true
		}
	}
	if !found {
		return netBirdRelease{}, false
	}
	raw, _ := t.Values(release.Object) // The rules of `check` report values that are missing.
	values := objectOf(raw)
	name := cmp.Or(text(values, "netbirdAPI", "keyFromSecret", "name"), text(values, "netbirdAPI", "keyFromSecret"), manifests.NetBirdSecret)
	return netBirdRelease{
		Release:       release,
		managementURL: cmp.Or(text(values, "managementURL"), manifests.DefaultNetBirdManagementURL),
		namesServer:   text(values, "managementURL") != "",
		clusterName:   text(values, "cluster", "name"),
		secret:        secretRef(release.TargetNamespace, name),
		entry:         cmp.Or(text(values, "netbirdAPI", "keyFromSecret", "key"), manifests.NetBirdSecretKey),
		keyInGit:      t.Find("", kindSecret, release.TargetNamespace, name),
	}, true
}

// defineNetBird adds the add-on when a key is given, or only what an existing
// release lacks. It leaves the account to planNetBirdSecret.
func (u *up) defineNetBird(context.Context) error {
	err := u.editNetBird()
	if errors.Is(err, errKeyRefused) {
		return nil // defineKey reports it.
	}
	if err == nil && definesFlux(u.draft.Tree()) {
		err = u.defineNetBirdNetwork()
	}
	u.netBirdSettled = err == nil
	return err
}

func (u *up) editNetBird() error {
	release, found := findNetBird(u.draft.Tree())
	switch {
	case !definesFlux(u.draft.Tree()), !found && u.opts.NetBird.APIKey == "":
		return nil
	case !found:
		return u.addNetBird()
	}
	if err := u.settle(u.netBirdConflicts); err != nil || release.keyInGit != nil || u.opts.NetBird.APIKey == "" {
		return err
	}
	if release.Object.Owner.Spec.Decryption == nil || release.Object.Generator != nil {
		u.warn("the NetBird API key goes into the cluster but not into git, since "+release.Object.Owner.String()+" does not decrypt",
			"give that Kustomization a sops decryption and run this again, or a rebuild will need the key too")
		return nil
	}
	file := path.Join(release.Object.Owner.Path, manifests.NetBirdSecretFile)
	u.draft.Because("Keep the NetBird API key in git, encrypted")
	if err := u.commitNetBirdKey(file, release.secret, release.entry); err != nil {
		return err
	}
	return u.draft.Include(file)
}

func (u *up) addNetBird() error {
	if err := u.guardHiddenDefinition(netBirdMention); err != nil {
		return err
	}
	addon := manifests.NetBird{
		Addon:         u.addonPlace("netbird"),
		Chart:         u.netBirdChart,
		ManagementURL: strings.TrimRight(u.opts.NetBird.ManagementURL, "/"),
		ClusterName:   cmp.Or(u.opts.ClusterName, u.shortName()),
	}
	files, err := addon.Render()
	if err != nil {
		return err
	}
	u.draft.Because("Add the NetBird operator, with its API key encrypted")
	keyFile := path.Join(addon.Dir, "app", manifests.NetBirdSecretFile)
	if err := u.commitNetBirdKey(keyFile, secretRef(manifests.NetBirdNamespace, manifests.NetBirdSecret), manifests.NetBirdSecretKey); err != nil {
		return err
	}
	for _, file := range files {
		err = errors.Join(err, u.draft.Create(file.Path, file.Content))
	}
	return errors.Join(err, u.draft.Include(addon.Dir))
}

func (u *up) commitNetBirdKey(file string, secret report.Ref, entry string) error {
	plain, err := manifests.Secret{Namespace: secret.Namespace, Name: secret.Name, Values: map[string]string{entry: u.opts.NetBird.APIKey}}.Render()
	if err != nil {
		return err
	}
	return u.createFile(manifests.File{Path: file, Content: plain})
}

func (u *up) netBirdConflicts() ([]conflict, error) {
	release, _ := findNetBird(u.draft.Tree())
	given := u.opts.NetBird

	var conflicts []conflict
	// The options describe the current chart, not a mirror of its predecessor.
	if release.Chart != "kubernetes-operator" || path.Base(u.netBirdChart.URL) == release.Chart {
		conflicts = u.chartConflicts("the NetBird operator", release.Release, u.netBirdChart)
	}
	if given.ManagementURL != "" && serverOf(given.ManagementURL) != serverOf(release.managementURL) && !isCiphertext(release.managementURL) {
		conflicts = append(conflicts, u.setField("NetBird's management URL", given.ManagementURL, release.managementURL,
			release.Object, []string{"spec", "values", "managementURL"}, strings.TrimRight(given.ManagementURL, "/")))
	}
	if name := u.opts.ClusterName; name != "" && name != release.clusterName {
		conflicts = append(conflicts, u.setField("the cluster's name in NetBird", name, release.clusterName,
			release.Object, []string{"spec", "values", "cluster", "name"}, name))
	}
	if stored, readable := release.storedKey(); readable && given.APIKey != "" && stored != given.APIKey {
		key := conflict{
			what: "the NetBird API key", object: release.keyInGit,
			given: secrets.Fingerprint([]byte(given.APIKey)), inGit: secrets.Fingerprint([]byte(stored)),
		}
		if release.keyInGit.Encrypted {
			key.update = func() error {
				return errors.Join(
					u.draft.SetSecret(release.keyInGit, u.keys, map[string][]byte{release.entry: []byte(given.APIKey)}),
					u.draft.Set(release.Object, []string{"spec", "values", "operator", "podAnnotations", netBirdKeyAnnotation}, key.given),
				)
			}
		}
		conflicts = append(conflicts, key)
	}
	return conflicts, nil
}

func (r netBirdRelease) storedKey() (string, bool) {
	if r.keyInGit == nil || r.keyInGit.Sealed {
		return "", false
	}
	return valuesOf(r.keyInGit.Unstructured)[r.entry], true
}

func serverOf(address string) string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimRight(address, "/")), ":443")
}

func isCiphertext(value string) bool { return strings.HasPrefix(value, "ENC[") }
