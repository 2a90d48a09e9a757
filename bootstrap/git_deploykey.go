package bootstrap

import (
	"cmp"
	"context"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const kindDeployKey = "DeployKey"

// findSSHAddress gives Flux the address that a deploy key works at.
func (s *snapshot) findSSHAddress(ctx context.Context, t target) error {
	if !t.options.DeployKey || t.url.IsSSH() {
		return nil
	}
	if s.unborn {
		s.fluxURL, _ = t.host.UsualSSH()
		return nil
	}
	// An address that works stays, even if the host announces another.
	follows, _ := s.live.follows()
	if present, err := git.ParseURL(follows.url); err == nil && present.IsSSH() && present.Same(t.url) {
		s.fluxURL = present
		return nil
	}
	client, err := t.host.Client(s.auth)
	if err == nil {
		s.fluxURL, err = client.SSH(ctx)
	}
	return err
}

// guessesSSHAddress reports whether the plan has to be made again once the
// repository exists, since only then does its host tell the port.
func (u *up) guessesSSHAddress() bool {
	_, certain := u.target.host.UsualSSH()
	return u.unborn && u.target.options.DeployKey && !u.url.IsSSH() && !certain
}

// reconcileDeployKey makes git tell Flux to read by SSH, with a Secret that git
// does not hold.
func (u *up) reconcileDeployKey(secretInGit *tree.Object) error {
	if secretInGit != nil {
		return report.Errorf(report.Refused, "%s holds Flux's git credential, and Flux would put it back over a deploy key", secretInGit.File).
			WithHint("leave out --deploy-key, or remove that Secret from git first")
	}
	if !definesFlux(u.draft.Tree()) {
		return nil
	}
	return u.settle(func() ([]conflict, error) {
		inGit := u.gitInstance()
		var conflicts []conflict
		differ := func(what, given, present, field string) {
			conflicts = append(conflicts, u.setField(what, given, present, inGit.object, inGit.field("sync", field), given))
			if u.draft.Tree().Instance == nil {
				conflicts[len(conflicts)-1].update = nil
			}
		}
		if present := u.sourceURL(); !present.IsSSH() {
			differ("the address that a deploy key needs", u.fluxURL.String(), present.String(), "url")
		}
		if _, named := u.gitSecret(); !named {
			differ("the Secret that a deploy key needs", manifests.DefaultNamespace, "", "pullSecret")
		}
		if inGit.Sync.Provider == providerGitHub {
			differ("the provider that a deploy key needs", providerGeneric, providerGitHub, "provider")
		}
		return conflicts, nil
	})
}

// planDeployKey keeps the cluster's key while the host lists it, and otherwise
// makes a new one. Earlier keys of this cluster go last, so that Flux is never
// without one.
func (u *up) planDeployKey(ctx context.Context, ref report.Ref) (plan.Plan, error) {
	if !u.sourceURL().IsSSH() {
		return nil, nil // reconcileDeployKey has refused it.
	}
	client, err := u.target.host.Client(u.auth)
	if err != nil {
		return nil, err
	}
	var registered []githost.DeployKey
	if !u.unborn {
		if registered, err = client.DeployKeys(ctx); err != nil {
			return nil, err
		}
	}
	live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	present := cmp.Or(live, &corev1.Secret{}).Data
	held := git.AuthFromSecret(present)
	heldKey := held.PublicKey()
	kept := slices.ContainsFunc(registered, func(key githost.DeployKey) bool { return key.Is(heldKey) })
	knownHosts, err := u.deployHostKeys(ctx, held.KnownHosts, kept)
	if err != nil {
		return nil, err
	}

	label := "pilotlight " + u.repo.Branch() + ":" + u.path
	values := map[string][]byte{sourcesecret.KnownHostsSecretKey: knownHosts}
	var add, remove plan.Plan
	var credential report.Credential
	if !kept {
		private, err := git.NewKey()
		if err != nil {
			return nil, err
		}
		values[sourcesecret.PrivateKeySecretKey] = private
		values = credential.Replacing(present, values)
		key := githost.NewDeployKey(label, git.Auth{PrivateKey: private}.PublicKey())
		add = planKeyChange("Add a read-only deploy key", report.Create, key, client.AddDeployKey)
		credential = credential.NewDeployKey(u.target.host.DeployKeyGoesWith(u.auth))
	}
	for _, key := range registered {
		if key.Labelled(label) && !key.Is(heldKey) {
			remove = append(remove, planKeyChange("Remove the deploy key "+key.Title, report.Delete, key, client.RemoveDeployKey)...)
		}
	}
	return plan.Sequence(add, credential.Name(planSecret(u.cluster, ref, live, values), credential), remove), nil
}

// deployHostKeys also compares the keys with the host's, which a clone by HTTPS has not done.
func (u *up) deployHostKeys(ctx context.Context, held []byte, keyIsKept bool) ([]byte, error) {
	if u.guessesSSHAddress() {
		return nil, nil
	}
	url := u.sourceURL()
	known, err := u.target.hostKeys(ctx, url, held)
	if err != nil {
		return nil, err
	}
	if keyIsKept && slices.Equal(known, git.KnownHostsFor(url, held)) {
		_, err := u.target.otherHostKeys(ctx, url, known)
		return held, err
	}
	return u.target.allHostKeys(ctx, url, known)
}

func planKeyChange(title string, verb report.Verb, key githost.DeployKey, apply func(context.Context, githost.DeployKey) error) plan.Plan {
	return plan.Plan{{
		Title:  title,
		Writes: []Change{{Verb: verb, Ref: report.Ref{Kind: kindDeployKey, Name: key.Title}}},
		Apply:  func(ctx context.Context) error { return apply(ctx, key) },
	}}
}
