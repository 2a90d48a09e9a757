package rehearsal

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestARehearsalGetsPlaceholdersForWhatWasAdopted(t *testing.T) {
	s := lostCluster(t, "")
	const folder = "clusters/home/pilotlight-adopted/"
	files := map[string]string{folder + "kustomization.yaml": "resources: []\n"}
	for name, plain := range map[string]string{
		"claim":    "kind: Secret\nmetadata: {namespace: media, name: claim}\nstringData",
		"settings": "kind: ConfigMap\nmetadata: {namespace: media, name: settings}\ndata",
		"key":      "kind: Secret\nmetadata: {namespace: default, name: sealing-key, labels: {sealedsecrets.bitnami.com/sealed-secrets-key: active}}\nstringData",
	} {
		rule := secrets.Rule{Recipients: s.Keys.Key.Recipients(), EncryptedRegex: "^(data|stringData|labels)$"}
		encrypted, err := secrets.Encrypt([]byte("apiVersion: v1\n"+plain+": {value: "+realValue+"}\n"), secrets.YAML, rule)
		if err != nil {
			t.Fatal(err)
		}
		files[folder+name+".sops.yaml"] = string(encrypted)
	}
	s.Repo.Commit(t, "Adopt", files)
	s.DryRun = true

	writes := strings.Join(drill(t, s, Options{}).Succeeded().NeverSaid(realValue).Writes(), "\n")
	pipelinetest.Contains(t, writes, "create Namespace media", "create Secret media/claim", "create ConfigMap media/settings")
	pipelinetest.Lacks(t, writes, "sealing-key")
}
