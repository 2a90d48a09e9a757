package setsecret

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/commitguard"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func (e editor) createSecretFile(name string, secret Secret) error {
	rule, err := e.key.RuleFor(e.Editor, name)
	if err != nil {
		return err
	}
	manifest, err := secret.manifest()
	if err != nil {
		return err
	}
	if revealing := secret.revealingMetadata(); len(revealing) > 0 {
		rule = rule.Selecting("^(data|stringData|" + strings.Join(revealing, "|") + ")$")
		manifest, err = secrets.Encrypt(manifest, secrets.YAML, rule)
	} else {
		manifest, err = secrets.EncryptSecret(manifest, rule)
	}
	if err != nil {
		return err
	}
	manifest, err = e.key.Chosen().EditSecret(manifest, secrets.YAML, secrets.SecretEdit{Name: secret.Name, Values: secret.values})
	if err != nil {
		return err
	}
	return e.Draft.Create(name, manifest)
}

// manifest has all but the values.
func (s Secret) manifest() ([]byte, error) {
	object := kube.Stub("v1", s.Ref)
	object.SetLabels(s.labels)
	object.SetAnnotations(s.annotations)
	if s.kind != "" && s.kind != string(corev1.SecretTypeOpaque) {
		object.Object["type"] = s.kind
	}
	return yaml.Marshal(object.Object)
}

// createNamespaceFiles writes a Namespace into dir, and a Kustomization for dir.
// One build cannot have an object twice, so in any other the Namespace would
// clash with the one that the user commits later with their app. It is only
// created, never changed or pruned, which leaves it to that later one.
func (e editor) createNamespaceFiles(at place, dir, name string) error {
	parent := at.parent
	namespace := kube.Stub("v1", report.Ref{Kind: flux.Namespace, Name: name})
	namespace.SetAnnotations(map[string]string{flux.KustomizeGroup + "/prune": "disabled", flux.KustomizeGroup + "/ssa": "IfNotPresent"})

	spec := map[string]any{
		"interval": "10m", "retryInterval": "1m", "path": flux.SyncPath(dir), "prune": true,
		"sourceRef": parent.Spec.SourceRef, "decryption": parent.Spec.Decryption,
	}
	if account := parent.Spec.ServiceAccountName; account != "" {
		spec["serviceAccountName"] = account
	} else if parent.Parent == nil && commitguard.IsMultitenant(e.Before()) {
		spec["serviceAccountName"] = "kustomize-controller"
	}
	sync := kube.Stub(parent.Definition.GetAPIVersion(), report.Ref{Kind: flux.Kustomization, Namespace: parent.Namespace, Name: draft.Shortened("secrets-" + name)})
	sync.SetLabels(map[string]string{manifests.SecretsLabel: name})
	sync.Object["spec"] = spec

	e.Draft.Because("Create the namespace " + name + ", which a rebuild needs before the Secret")
	for file, object := range map[string]map[string]any{
		path.Join(dir, "namespace.yaml"):        namespace.Object,
		path.Join(at.dir, "sync.yaml"):          sync.Object,
		path.Join(at.dir, "kustomization.yaml"): {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": []string{"sync.yaml"}},
	} {
		content, err := yaml.Marshal(object)
		if err == nil {
			err = e.Draft.Create(file, content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
