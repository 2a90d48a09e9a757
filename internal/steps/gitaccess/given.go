package gitaccess

import (
	"context"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/change"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/credential"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// planGiven writes a Secret that git does not hold, from the options.
func planGiven(ctx context.Context, s *pipeline.Snapshot, ref report.Ref, present *corev1.Secret) (plan.Plan, error) {
	offer := s.Target.Offer
	choice, err := choose(ctx, s, kube.DataOf(present))
	if err != nil {
		return nil, err
	}
	// A Secret with no credential that pilotlight knows may hold another kind, such as a client certificate.
	foreign := present != nil && choice.held == credential.Missing && choice.action == credential.Lack && !offer.Asked && s.Target.FoundIn == ""
	if choice.action == credential.Keep || foreign {
		return planTrust(ctx, s, ref, present, choice.values)
	}

	switch needed, err := needsCredential(ctx, s); {
	case err != nil:
		return nil, err
	case !needed:
		// Git names a Secret, so there has to be one, but it gets no token.
		values := map[string][]byte{}
		if s.NeedsCA(ctx, s.SourceURL()) {
			values[sourcesecret.CACrtSecretKey] = offer.Auth.CA
		}
		if choice.held == credential.Dead { // Hosts reject a bad token even where they need none.
			values = credential.Replacing(kube.DataOf(present), values)
		}
		return change.Secret(s.Cluster, ref, present, values), nil
	case choice.action == credential.Lack:
		return nil, offer.Refusal(sourceOf(s), choice.held, s.Target.FoundIn)
	}
	if err := checkBeforeStoring(ctx, s, choice.values, present != nil); err != nil {
		return nil, err
	}
	return credential.Name(change.Secret(s.Cluster, ref, present, choice.values), offer.Credential(s.SourceURL())), nil
}

// planTrust leaves Flux its credential, and gives it the host keys or the CA that it lacks.
func planTrust(ctx context.Context, s *pipeline.Snapshot, ref report.Ref, present *corev1.Secret, values map[string][]byte) (plan.Plan, error) {
	if ca := s.Target.Offer.Auth.CA; values == nil && len(ca) > 0 && present.Data[sourcesecret.CACrtSecretKey] == nil && !s.Live.Syncing() {
		return change.Secret(s.Cluster, ref, present, map[string][]byte{sourcesecret.CACrtSecretKey: ca}), nil
	}
	if len(change.Secret(s.Cluster, ref, present, values)) == 0 {
		return nil, nil
	}
	if needed, err := needsCredential(ctx, s); err != nil || !needed && !s.NeedsCA(ctx, s.SourceURL()) {
		return nil, err
	}
	if err := checkBeforeStoring(ctx, s, values, true); err != nil {
		return nil, err
	}
	return change.Secret(s.Cluster, ref, present, values), nil
}

// PlanTokenInPlaceOfKey lets a rehearsal's Flux read url by HTTPS, where the key
// or App of the real one is not at hand.
func PlanTokenInPlaceOfKey(ctx context.Context, s *pipeline.Snapshot, ref report.Ref, url git.URL) (plan.Plan, error) {
	present, err := s.Cluster.Secret(ctx, ref.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	source, offer := credential.Source{URL: url}, s.Target.Offer
	switch public, err := s.IsPublic(ctx, url); {
	case err != nil:
		return nil, err
	case public:
		return change.Secret(s.Cluster, ref, present, map[string][]byte{sourcesecret.CACrtSecretKey: s.Auth.CA}), nil
	case source.Takes(offer.Auth):
		values, err := offer.Auth.SecretData(url)
		return credential.Name(change.Secret(s.Cluster, ref, present, values), offer.Credential(url)), err
	case present != nil && source.Takes(git.AuthFromSecret(present.Data)):
		return nil, nil // An earlier rehearsal has left it.
	}
	return nil, offer.Refusal(source, credential.Missing, s.Target.FoundIn)
}
