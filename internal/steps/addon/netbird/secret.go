package netbird

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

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
