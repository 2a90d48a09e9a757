package netbird

import (
	"cmp"
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/chart"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/addon"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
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

// Plan gives the operator its key, and does what that key is to do in the
// account. Every call to NetBird starts here.
func (n netBird) Plan(ctx context.Context, s *pipeline.Snapshot) (plan.Plan, error) {
	present, found := findOperator(s.Tree())
	if !found {
		return nil, nil
	}
	// Until the options and git agree, it is not known which server a key is for, and none is called.
	agreed := len(n.operatorConflicts(s))+len(n.networkConflicts(s.Tree())) == 0
	key, inGit := present.storedKey()
	if !inGit {
		if key = n.APIKey; key == "" || present.keyInGit != nil {
			if agreed {
				n.warnAccountIsLeft(s, "pilotlight has no API key for it", "give the key with --netbird-api-key-file or NB_API_KEY")
			}
			return nil, nil
		}
	}
	s.Conceal(key)
	before, _ := findOperator(s.Before())
	oldKey, _ := before.storedKey()

	namespace, namespaceErr := seed.PlanNamespace(ctx, s, present.secret.Namespace)
	var secret, account plan.Plan
	var secretErr, accountErr error
	if inGit {
		// A new key is in place before the commit restarts the operator.
		secret, secretErr = change.SecretFromGit(ctx, s, present.keyInGit, key != oldKey && agreed)
	} else {
		secret, secretErr = planKeyOutsideGit(ctx, s.Cluster, present, key)
	}
	if agreed {
		account, accountErr = n.planAccount(ctx, s, present, key, key != oldKey || present.managementURL != before.managementURL)
	}
	return slices.Concat(namespace, secret, account), errors.Join(namespaceErr, secretErr, accountErr)
}

// planKeyOutsideGit has no commit to restart the operator with, so it patches
// the Deployments that read the Secret.
func planKeyOutsideGit(ctx context.Context, cluster *kube.Client, o operator, key string) (plan.Plan, error) {
	present, err := cluster.Secret(ctx, o.secret.Namespace, o.secret.Name)
	if err != nil {
		return nil, err
	}
	secret := change.Secret(cluster, o.secret, present, map[string][]byte{o.entry: []byte(key)})
	if present == nil || len(secret) == 0 {
		return secret, nil
	}

	deployments, err := cluster.List(ctx, "apps/v1", flux.Deployment, o.secret.Namespace)
	patch := map[string]any{"spec": map[string]any{"template": kube.Annotations(map[string]string{keyAnnotation: secrets.Fingerprint([]byte(key))})}}
	var restarts plan.Plan
	for _, deployment := range deployments {
		if readsSecret(deployment, o.secret.Name) {
			restarts = append(restarts, change.Patch(cluster, "Restart "+kube.RefOf(deployment).String(), deployment, patch)...)
		}
	}
	return plan.Sequence(secret, restarts), err
}

func readsSecret(deployment *unstructured.Unstructured, name string) bool {
	for _, container := range flux.Containers(deployment) {
		for _, variable := range nested.Maps(container, "env") {
			if nested.Text(variable, "valueFrom", "secretKeyRef", "name") == name {
				return true
			}
		}
	}
	return false
}
