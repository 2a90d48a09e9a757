package bootstrap

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"path"
	"strings"
	"sync"

	"github.com/fluxcd/pkg/ssa/utils"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// planSecret sets some values of a Secret, and removes those that are nil. The
// other keys of a live Secret stay, whoever wrote them.
func planSecret(cluster *kube.Client, ref report.Ref, live *corev1.Secret, values map[string][]byte) plan.Plan {
	return planSecretAs(kube.FieldManager, cluster, ref, live, values)
}

// planSecretAs is planSecret with the field manager for a Secret that exists.
func planSecretAs(manager string, cluster *kube.Client, ref report.Ref, live *corev1.Secret, values map[string][]byte) plan.Plan {
	change := Change{Verb: report.Update, Ref: ref}
	if live == nil {
		change.Verb, live = report.Create, &corev1.Secret{}
	}
	data := map[string]any{}
	for _, key := range sortedKeys(values) {
		present, found := live.Data[key]
		switch value := values[key]; {
		case value == nil && found:
			data[key], change.Diff = nil, change.Diff+"-"+key+": ***\n"
		case value == nil, found && bytes.Equal(present, value):
		case found:
			data[key], change.Diff = base64.StdEncoding.EncodeToString(value), change.Diff+"-"+key+": ***\n+"+key+": *** (changed)\n"
		default:
			data[key], change.Diff = base64.StdEncoding.EncodeToString(value), change.Diff+"+"+key+": ***\n"
		}
	}
	if change.Verb == report.Update && len(data) == 0 {
		return nil
	}
	return plan.Plan{{Title: "Write " + ref.String(), Writes: []Change{change}, Apply: func(ctx context.Context) error {
		if change.Verb == report.Update {
			return cluster.MergePatchAs(ctx, manager, "v1", ref, map[string]any{"data": data})
		}
		secret := newObject("v1", ref)
		secret.Object["data"] = data
		return cluster.Apply(ctx, secret)
	}}}
}

func newObject(apiVersion string, ref report.Ref) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(ref.Kind)
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	return object
}

// planSecretFromGit seeds a Secret that git defines. One that Flux manages is
// Flux's to mend, unless it is stuck for want of this very Secret.
func (u *up) planSecretFromGit(ctx context.Context, secret *tree.Object, fluxIsStuck bool) (plan.Plan, error) {
	ref := kube.RefOf(secret.Unstructured)
	live, err := u.cluster.Secret(ctx, ref.Namespace, ref.Name)
	switch {
	case err != nil:
		return nil, err
	case live == nil:
		return u.planApply(ctx, "Write "+ref.String(), secret.Unstructured)
	case secret.Owner == nil, kube.ManagedByFlux(live) && !fluxIsStuck:
		// A file outside the tree only ever gets a cluster started.
		return nil, nil
	}
	return planSecret(u.cluster, ref, live, bytesOf(secret.Unstructured)), nil
}

func missingSecret(ref report.Ref, purpose string) error {
	return report.Errorf(report.Refused, "Flux needs the %s to %s, and neither git nor the cluster has it", ref, purpose).
		WithHint("commit it, encrypted with sops to this cluster's key, or create it by hand")
}

// secretInGit finds a readable Secret in the tree, or else in any sops file.
func (u *up) secretInGit(ref report.Ref) *tree.Object {
	if found := u.draft.Tree().Find("", kindSecret, ref.Namespace, ref.Name); found != nil && !found.Sealed {
		return found
	}
	return u.looseSecret(ref)
}

// indexLooseSecrets gives a look-up of the Secrets in all of the repository's
// sops files. People keep what Flux needs before it can read git outside of
// what Flux applies. The files are read only if a look-up needs them.
func (s *snapshot) indexLooseSecrets() func(report.Ref) *tree.Object {
	index := sync.OnceValue(func() (all []*tree.Object) {
		if s.keys.Empty() {
			return nil
		}
		for file, data := range yamlFiles(s.repo.FS(), ".") {
			envelope, _ := secrets.Inspect(data, secrets.YAML)
			if s.keys.Only(envelope.Recipients...).Empty() || s.belongsToAnotherCluster(file) {
				continue
			}
			// A file that does not open or parse holds no Secret for us.
			decrypted, _ := s.keys.DecryptUnverified(data, secrets.YAML)
			objects, _ := utils.ReadObjects(bytes.NewReader(decrypted))
			for _, object := range objects {
				if utils.IsSecret(object) {
					all = append(all, &tree.Object{Unstructured: object, File: file, Encrypted: true})
				}
			}
		}
		return all
	})
	return func(ref report.Ref) *tree.Object {
		var best *tree.Object
		for _, secret := range index() {
			if secret.GetName() == ref.Name && (secret.GetNamespace() == ref.Namespace || secret.GetNamespace() == "") &&
				(best == nil || s.nearness(secret.File) > s.nearness(best.File)) {
				best = &tree.Object{Unstructured: secret.DeepCopy(), File: secret.File, Encrypted: true}
				best.SetNamespace(ref.Namespace)
			}
		}
		return best
	}
}

func (s *snapshot) belongsToAnotherCluster(file string) bool {
	for _, cluster := range s.clusters() {
		if cluster != s.path && draft.Within(cluster, file) && !draft.Within(s.path, file) {
			return true
		}
	}
	return false
}

// nearness ranks the files of several clusters that hold a Secret of one name.
func (s *snapshot) nearness(file string) int {
	switch {
	case draft.Within(s.path, file):
		return 2
	case strings.Contains(file, path.Base(s.path)):
		return 1
	}
	return 0
}

// valuesOf reads the data of a Secret or ConfigMap as the API server would store it.
func valuesOf(object *unstructured.Unstructured) map[string]string {
	if object == nil {
		return nil
	}
	values := map[string]string{}
	for _, field := range []string{"data", "stringData"} {
		fields, _ := object.Object[field].(map[string]any)
		for key, value := range fields {
			values[key] = fmt.Sprint(value)
			if field == "data" && object.GetKind() == kindSecret {
				decoded, _ := base64.StdEncoding.DecodeString(values[key]) // The API server reports a bad one.
				values[key] = string(decoded)
			}
		}
	}
	return values
}

func bytesOf(secret *unstructured.Unstructured) map[string][]byte {
	data := map[string][]byte{}
	for key, value := range valuesOf(secret) {
		data[key] = []byte(value)
	}
	return data
}
