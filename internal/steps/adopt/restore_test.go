package adopt_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// awkwardTexts are those that YAML, sops or Flux's substitution might alter.
func awkwardTexts() map[string]any {
	texts := map[string]any{"true": "yes", "1": "010", "null": "~", "name": "", "sops": "${HOME}", "a_unencrypted": password, "date": "2026-01-01", "data": "ENC[AES256_GCM,data:x]"}
	pieces := []string{"\n", "\r\n", "\t", " ", "#", ": ", "- ", "---", "\"", "'", "\\", "é", "🔑", "\u0085", "\u2028", "\ufeff", "\x00", "\x7f", "a", "1"}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		var text strings.Builder
		for range 1 + random.IntN(6) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		texts[fmt.Sprint("text-", i)] = text.String()
	}
	return texts
}

func TestWhatIsAdoptedComesBackWhole(t *testing.T) {
	old := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Objects: sealingKey("sealing/key-first") +
		object("v1", "Namespace", "media", "labels: {pod-security.kubernetes.io/enforce: privileged}, annotations: {owner: me}", "") +
		secret("media/claim", "labels: {app: plex, kustomize.toolkit.fluxcd.io/name: other}, annotations: {note: kept, kubectl.kubernetes.io/last-applied-configuration: '{}'}") + "immutable: true\n",
	}.Start(t)
	old.Cluster.PutObjects(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": "media", "name": "settings"},
		"data": awkwardTexts(), "binaryData": map[string]any{"logo": base64.StdEncoding.EncodeToString([]byte{0xff, 0, 0xfe})},
	}})
	outcome, _ := run(t, old)
	outcome.Succeeded()
	pipelinetest.Lacks(t, old.Repo.Files(t)[folder+"media/configmap-settings.sops.yaml"], password)

	s := wiped(t, old)
	restore(s).NeverSaid(password).Wrote("create Namespace flux-system", "create Namespace media", "create Namespace sealing",
		"create ConfigMap media/settings", "create Secret media/claim", "create Secret sealing/key-first")
	for _, ref := range [][3]string{{"ConfigMap", "media", "settings"}, {"Secret", "media", "claim"}, {"Secret", "sealing", "key-first"}} {
		was, is := old.Cluster.Get(ref[0], ref[1], ref[2]), s.Cluster.Get(ref[0], ref[1], ref[2])
		for _, field := range []string{"data", "binaryData", "immutable"} {
			expect(t, field+" of "+ref[2], is.Object[field], was.Object[field])
		}
	}
	claim, media, key := s.Cluster.Get("Secret", "media", "claim"), s.Cluster.Get("Namespace", "", "media"), s.Cluster.Get("Secret", "sealing", "key-first")
	expect(t, "marks of the Secret", []map[string]string{claim.GetLabels(), claim.GetAnnotations()}, []map[string]string{{"app": "plex"}, {"note": "kept"}})
	expect(t, "marks of the Namespace", media.GetLabels()["pod-security.kubernetes.io/enforce"]+" "+media.GetAnnotations()["owner"], "privileged me")
	expect(t, "the key", nested.Text(key, "type")+" "+key.GetLabels()["sealedsecrets.bitnami.com/sealed-secrets-key"], "kubernetes.io/tls active")

	s.Cluster.Put(object("v1", "ConfigMap", "media/settings", "", "data: {date: today}"))
	restore(s).WroteNothing()
}

func TestRestore(t *testing.T) {
	key := pipelinetest.NewKey(t)
	const file = folder + "default/secret-db.sops.yaml"
	saved := pipelinetest.Encrypt(t, key, secret("default/db", ""))
	for name, c := range map[string]struct {
		files    files
		restored bool
		refusal  []string
	}{
		"saved with CRLF":       {files: files{file: strings.ReplaceAll(saved, "\n", "\r\n")}, restored: true},
		"saved with a BOM":      {files: files{file: "\ufeff" + saved}, restored: true},
		"Flux applies it since": {files: files{file: saved, "clusters/home/db.sops.yaml": saved}},
		"sealed since":          {files: files{file: saved, "clusters/home/db.yaml": pipelinetest.CRD("bitnami.com/v1alpha1", "SealedSecret") + object("bitnami.com/v1alpha1", "SealedSecret", "default/db", "", "")}},
		"another cluster's":     {files: files{strings.Replace(file, "home", "work", 1): saved}},
		"for another key":       {files: files{file: pipelinetest.Encrypt(t, pipelinetest.NewKey(t), secret("default/db", ""))}, refusal: []string{"the age key does not open", file}},
		"damaged":               {files: files{file: strings.Replace(saved, "password:", "other:", 1)}, refusal: []string{"is damaged", file}},
		"not YAML":              {files: files{file: "a: [\n"}, refusal: []string{"cannot read", file}},
		"another kind":          {files: files{file: deployment("default/web", "")}, refusal: []string{"not a Namespace", file}},
	} {
		t.Run(name, func(t *testing.T) {
			c.files[folder+"kustomization.yaml"] = "resources: []\n"
			s := pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: key, Path: "clusters/home", Files: c.files}.Start(t)
			if outcome := restore(s); c.refusal != nil {
				outcome.Refused(report.Refused, c.refusal...)
			} else {
				outcome.Succeeded()
			}
			expect(t, "it is restored", s.Cluster.Secret("default", "db")["password"] == password, c.restored)
		})
	}
}

func TestAFluxThatWasMadeByHandComesBack(t *testing.T) {
	pgp := testkeys.NewPGP(t, "")
	old := pipelinetest.World{
		Files: files{"clusters/home/db.yaml": pgp.Encrypt(t, secret("default/db", ""))},
		Objects: classic("decryption: {provider: sops, secretRef: {name: my-keys}}", nil)["clusters/home/flux-system/gotk-sync.yaml"] +
			"---\n" + pipelinetest.Secret("flux-system", "my-keys", files{"home.asc": pgp.Private}),
	}.Start(t)
	outcome, _ := run(t, old)
	outcome.Succeeded()
	saved, err := os.ReadFile(old.KeyFile)
	if err == nil {
		old.Keys.Key, err = secrets.ParseKeyring("the backup", saved)
	}
	if err != nil {
		t.Fatal(err)
	}

	s := wiped(t, old)
	s.Observe(func(events report.Sink) ([]report.Change, error) {
		result, err := bootstrap.Up(t.Context(), bootstrap.UpOptions{
			RunOptions: bootstrap.RunOptions{Events: events}, Cluster: bootstrap.ClusterOptions{Kubeconfig: s.Kubeconfig}, Wait: bootstrap.WaitNone,
			Repository: bootstrap.RepositoryOptions(s.Repository), Keys: bootstrap.KeyOptions(s.Keys), Flux: bootstrap.FluxOptions{OperatorChart: s.OperatorChart},
		})
		return result.Changes, err
	}).Succeeded()
	inRootsSecret := keyring.PGPInSecret(nested.Bytes(s.Cluster.Get("Secret", "flux-system", "sops-age")))
	expect(t, "the PGP keys of the new root", inRootsSecret.Fingerprints(), []string{pgp.Fingerprint})
}
