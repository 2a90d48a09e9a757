package gitaccess

import (
	"context"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/githost"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/client/ssh"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/conflict"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/install"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// readBySSH makes git tell Flux to read by SSH, with a Secret that git does not hold.
func readBySSH(e pipeline.Editor, secretInGit *tree.Object) error {
	if secretInGit != nil {
		return report.Errorf(report.Refused, "%s holds Flux's git credential, and Flux would put it back over a deploy key", secretInGit.File).
			WithHint("leave out --deploy-key, or remove that Secret from git first")
	}
	if !e.Tree().DefinesFlux() {
		return nil
	}
	return conflict.Settle(e.Draft, e.Update, func() (conflicts []conflict.Conflict, _ error) {
		inGit := install.InstanceInGit(e.Snapshot)
		differ := func(what, given, present, field string) {
			conflicts = append(conflicts, inGit.SyncConflict(what, given, present, field, given))
		}
		if present := e.SourceURL(); !present.IsSSH() {
			differ("the address that a deploy key needs", e.FluxURL.String(), present.String(), "url")
		}
		if _, named := e.Tree().GitSecret(); !named {
			differ("the Secret that a deploy key needs", manifests.DefaultNamespace, "", "pullSecret")
		}
		if e.Tree().Access().Provider == flux.ProviderGitHub {
			differ("the provider that a deploy key needs", flux.ProviderGeneric, flux.ProviderGitHub, "provider")
		}
		return conflicts, nil
	})
}

// planDeployKey keeps the cluster's key while the host lists it, and otherwise
// makes a new one. Earlier keys of this cluster go last, so that Flux is never
// without one.
func planDeployKey(ctx context.Context, s *pipeline.Snapshot, ref report.Ref) (plan.Plan, error) {
	if !s.SourceURL().IsSSH() {
		return nil, nil // readBySSH has refused it.
	}
	api, err := s.HostAPI()
	if err != nil {
		return nil, err
	}
	var registered []githost.DeployKey
	if !s.Unborn {
		if registered, err = api.DeployKeys(ctx); err != nil {
			return nil, err
		}
	}
	present, err := s.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	held := git.AuthFromSecret(kube.DataOf(present))
	heldKey := held.PublicKey()
	kept := slices.ContainsFunc(registered, func(key githost.DeployKey) bool { return key.Is(heldKey) })
	knownHosts, err := deployHostKeys(ctx, s, held.KnownHosts, kept)
	if err != nil {
		return nil, err
	}

	label := "pilotlight " + s.Git.Branch() + ":" + s.Path
	values := map[string][]byte{sourcesecret.KnownHostsSecretKey: knownHosts}
	var add, remove plan.Plan
	var named report.Credential
	if !kept {
		private, err := ssh.NewKey()
		if err != nil {
			return nil, err
		}
		values[sourcesecret.PrivateKeySecretKey] = private
		values = credential.Replacing(kube.DataOf(present), values)
		key := githost.NewDeployKey(label, git.Auth{PrivateKey: private}.PublicKey())
		add = planKeyChange("Add a read-only deploy key", report.Create, key, api.AddDeployKey)
		named = credential.NewDeployKey(s.Target.Host.DeployKeyGoesWith(s.Auth))
	}
	for _, key := range registered {
		if key.Labelled(label) && !key.Is(heldKey) {
			remove = append(remove, planKeyChange("Remove the deploy key "+key.Title, report.Delete, key, api.RemoveDeployKey)...)
		}
	}
	return plan.Sequence(add, credential.Name(change.Secret(s.Cluster, ref, present, values), named), remove), nil
}

// deployHostKeys also compares the keys with the host's, which a clone by HTTPS has not done.
func deployHostKeys(ctx context.Context, s *pipeline.Snapshot, held []byte, keyIsKept bool) ([]byte, error) {
	if s.GuessesSSHAddress() {
		return nil, nil
	}
	url := s.SourceURL()
	known, err := s.Target.HostKeys(ctx, url, held)
	if err != nil {
		return nil, err
	}
	if keyIsKept && slices.Equal(known, url.SSHHost().KnownLines(held)) {
		_, err := s.Target.OtherHostKeys(ctx, url, known)
		return held, err
	}
	return s.Target.AllHostKeys(ctx, url, known)
}

func planKeyChange(title string, verb report.Verb, key githost.DeployKey, apply func(plan.WriteContext, githost.DeployKey) error) plan.Plan {
	return change.One(title, verb, report.Ref{Kind: "DeployKey", Name: key.Title}, func(ctx plan.WriteContext) error { return apply(ctx, key) })
}
