package netbird

import (
	"cmp"
	"errors"
	"path"
	"regexp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// formerChart is the chart's earlier name, which others use too.
const formerChart = "kubernetes-operator"

// keyAnnotation holds the key's fingerprint on the operator's pods. They read
// the key only when they start, and a new value restarts them.
const keyAnnotation = "pilotlight.sh/api-key-fingerprint"

var operatorMention = regexp.MustCompile(`(chart: ["']?|charts/)(netbird|kubernetes)-operator`)

// operator is the NetBird operator as git defines it.
type operator struct {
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

func findOperator(t *tree.Tree) (operator, bool) {
	release, found := t.FindRelease("netbird-operator")
	for _, old := range t.Releases(formerChart) {
		if !found && strings.Contains(old.URL+old.Object.GetName()+old.TargetNamespace, "netbird") {
			release, found = old, true
		}
	}
	if !found {
		return operator{}, false
	}
	values, _ := t.Values(release.Object) // The rules of `check` report values that are missing.
	secret := report.SecretRef(release.TargetNamespace,
		cmp.Or(nested.Text(values, "netbirdAPI", "keyFromSecret", "name"), nested.Text(values, "netbirdAPI", "keyFromSecret"), manifests.NetBirdSecret))
	return operator{
		Release:       release,
		managementURL: cmp.Or(nested.Text(values, "managementURL"), manifests.DefaultNetBirdManagementURL),
		namesServer:   nested.Text(values, "managementURL") != "",
		clusterName:   nested.Text(values, "cluster", "name"),
		secret:        secret,
		entry:         cmp.Or(nested.Text(values, "netbirdAPI", "keyFromSecret", "key"), manifests.NetBirdSecretKey),
		keyInGit:      t.Secret(secret),
	}, true
}

func (o operator) storedKey() (key string, readable bool) {
	if o.keyInGit == nil || o.keyInGit.Sealed {
		return "", false
	}
	return nested.Data(o.keyInGit.Unstructured)[o.entry], true
}

func (w Wanted) defineOperator(e *addon.Edit) error {
	present, found := findOperator(e.Tree())
	if !found {
		return w.addOperator(e)
	}
	err := conflict.Settle(e.Draft, e.Update, func() ([]conflict.Conflict, error) { return w.operatorConflicts(e.Snapshot), nil })
	if err != nil || present.keyInGit != nil || w.APIKey == "" {
		return err
	}

	owner := present.Object.Owner
	if owner.Spec.Decryption == nil || present.Object.Generator != nil {
		e.Warn("the NetBird API key goes into the cluster but not into git, since "+owner.String()+" does not decrypt",
			"give that Kustomization a sops decryption and run this again, or a rebuild will need the key too")
		return nil
	}
	file := manifests.File{Path: path.Join(owner.Path, "api-key.sops.yaml")}
	secret := manifests.Secret{Namespace: present.secret.Namespace, Name: present.secret.Name, Values: map[string]string{present.entry: w.APIKey}}
	if file.Content, err = secret.Render(); err != nil {
		return err
	}
	e.Draft.Because("Keep the NetBird API key in git, encrypted")
	if err := e.CreateFile(file); err != nil {
		return err
	}
	return e.Draft.Include(file.Path)
}

func (w Wanted) addOperator(e *addon.Edit) error {
	if w.APIKey == "" {
		return nil
	}
	if err := e.Draft.RefuseHidden(operatorMention); err != nil {
		return err
	}
	e.Draft.Because("Add the NetBird operator, with its API key encrypted")
	return e.Create(map[string]string{
		"api-key":        w.APIKey,
		"chart":          cmp.Or(w.chart.URL, manifests.DefaultNetBirdChart),
		"version":        cmp.Or(w.chart.Version, manifests.DefaultNetBirdVersion),
		"management-url": cmp.Or(strings.TrimRight(w.ManagementURL, "/"), manifests.DefaultNetBirdManagementURL),
		"cluster-name":   cmp.Or(w.clusterName, e.ClusterName()),
	})
}

func (w Wanted) operatorConflicts(s *pipeline.Snapshot) (conflicts []conflict.Conflict) {
	present, _ := findOperator(s.Tree())
	// The options describe the current chart, not a mirror of its predecessor.
	if present.Chart != formerChart || path.Base(w.chart.URL) == present.Chart {
		conflicts = chart.Conflicts("the NetBird operator", present.Release, w.chart)
	}
	if w.ManagementURL != "" && serverOf(w.ManagementURL) != serverOf(present.managementURL) && !strings.HasPrefix(present.managementURL, "ENC[") {
		conflicts = append(conflicts, conflict.InField("NetBird's management URL", w.ManagementURL, present.managementURL,
			present.Object, []string{"spec", "values", "managementURL"}, strings.TrimRight(w.ManagementURL, "/")))
	}
	if w.clusterName != "" && w.clusterName != present.clusterName {
		conflicts = append(conflicts, conflict.InField("the cluster's name in NetBird", w.clusterName, present.clusterName,
			present.Object, []string{"spec", "values", "cluster", "name"}, w.clusterName))
	}
	if stored, readable := present.storedKey(); readable && w.APIKey != "" && stored != w.APIKey {
		key := conflict.Conflict{
			What: "the NetBird API key", Object: present.keyInGit,
			Given: secrets.Fingerprint([]byte(w.APIKey)), InGit: secrets.Fingerprint([]byte(stored)),
		}
		if present.keyInGit.Encrypted {
			key.Update = func(d *draft.Draft) error {
				return errors.Join(
					d.SetSecret(present.keyInGit, s.Keys, map[string][]byte{present.entry: []byte(w.APIKey)}),
					d.Set(present.Object, []string{"spec", "values", "operator", "podAnnotations", keyAnnotation}, key.Given),
				)
			}
		}
		conflicts = append(conflicts, key)
	}
	return conflicts
}

func serverOf(address string) string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimRight(address, "/")), ":443")
}
