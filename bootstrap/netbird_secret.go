package bootstrap

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// netBirdKeyAnnotation holds the key's fingerprint on the operator's pods. They
// read the key only when they start, and a new value restarts them.
const netBirdKeyAnnotation = "pilotlight.sh/api-key-fingerprint"

// netBirdSeed gives the Secret that the NetBird operator waits for, if its
// value is known.
func (u *up) netBirdSeed() (report.Ref, netBirdRelease, bool) {
	release, found := findNetBird(u.draft.Tree())
	_, readable := release.storedKey()
	return release.secret, release, found && (readable || release.keyInGit == nil && u.opts.NetBird.APIKey != "")
}

// planNetBirdSecret plans the operator's key, and what that key is to do in the
// account. Every call to NetBird starts here.
func (u *up) planNetBirdSecret(ctx context.Context) (plan.Plan, error) {
	_, release, found := u.netBirdSeed()
	if !found {
		u.leaveNetBirdAccount("pilotlight has no API key for it", "give the key with --netbird-api-key-file or NB_API_KEY")
		return nil, nil
	}
	key, inGit := release.storedKey()
	if !inGit {
		key = u.opts.NetBird.APIKey
	}
	u.conceal(key)
	before, _ := findNetBird(u.draft.Before())
	oldKey, _ := before.storedKey()

	var secret plan.Plan
	var secretErr error
	if inGit {
		// A new key is in place before the commit restarts the operator.
		secret, secretErr = u.planSecretFromGit(ctx, release.keyInGit, key != oldKey && u.netBirdSettled)
	} else {
		secret, secretErr = u.planNetBirdKeyOutsideGit(ctx, release, key)
	}
	account, accountErr := u.planNetBirdAccount(ctx, release, key, key != oldKey || release.managementURL != before.managementURL)
	return slices.Concat(secret, account), errors.Join(secretErr, accountErr)
}

// planNetBirdKeyOutsideGit has no commit to restart the operator with, so it
// patches the Deployments that read the Secret.
func (u *up) planNetBirdKeyOutsideGit(ctx context.Context, release netBirdRelease, key string) (plan.Plan, error) {
	live, err := u.cluster.Secret(ctx, release.secret.Namespace, release.secret.Name)
	if err != nil {
		return nil, err
	}
	secret := planSecret(u.cluster, release.secret, live, map[string][]byte{release.entry: []byte(key)})
	if live == nil || len(secret) == 0 {
		return secret, nil
	}
	deployments, err := u.cluster.List(ctx, "apps/v1", kindDeployment, release.secret.Namespace)
	patch := map[string]any{"spec": map[string]any{"template": map[string]any{"metadata": map[string]any{
		"annotations": map[string]string{netBirdKeyAnnotation: secrets.Fingerprint([]byte(key))},
	}}}}
	var restarts plan.Plan
	for _, deployment := range deployments {
		if ref := kube.RefOf(&deployment); readsSecret(&deployment, release.secret.Name) {
			restarts = append(restarts, &plan.Change{
				Title:  "Restart " + ref.String(),
				Writes: []Change{{Verb: report.Update, Ref: ref}},
				Apply:  func(ctx context.Context) error { return u.cluster.MergePatch(ctx, "apps/v1", ref, patch) },
			})
		}
	}
	return plan.Sequence(secret, restarts), err
}

func readsSecret(deployment *unstructured.Unstructured, name string) bool {
	for _, container := range entries(deployment, "spec", "template", "spec", "containers") {
		for _, variable := range entries(container, "env") {
			if text(variable, "valueFrom", "secretKeyRef", "name") == name {
				return true
			}
		}
	}
	return false
}
