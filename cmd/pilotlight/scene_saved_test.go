package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// TestSavedFilesGiveThePlanOfCleanOnes saves all of a first run's input, on disk and in git, in each way.
func TestSavedFilesGiveThePlanOfCleanOnes(t *testing.T) {
	const cluster, secretFile = "clusters/à la maison", "mes apps/café/clé secrète.sops.yaml"
	s, key := startUpScene(t, pipelinetest.World{}), pipelinetest.NewKey(t)
	repository := texts{
		".sops.yaml":                       "# Talos first\ncreation_rules:\n  - path_regex: talos/.*\n    pgp: ABCDEF\n",
		cluster + "/kustomization.yaml":    "resources:\n  - mes apps.yaml\n",
		cluster + "/mes apps.yaml":         kustomizationYAML("flux-system", "apps", "mes apps/café", "decryption: {provider: sops, secretRef: {name: sops-age}}"),
		"mes apps/café/espace de nom.yaml": namespaceYAML("cafe"),
		secretFile:                         pipelinetest.Encrypt(t, key, pipelinetest.Secret("cafe", "menu", texts{"dessert": "crème brûlée"})),
	}
	disk := texts{
		"config.yaml": fmt.Sprintf("url: %s\npath: %s\ncluster-name: maison\nkubeconfig: kube config\ntoken-file: jeton d'accès\nca-file: autorité.crt\n"+
			"age-key-file: ma clé.txt\ninstance-values: mes valeurs.yaml\nnetbird-api-key-file: réseau privé\n", s.Repo.URL, cluster),
		"kube config":      string(prepared(os.ReadFile(s.Kubeconfig))),
		"jeton d'accès":    s.Git.Token + "\n",
		"autorité.crt":     string(s.Git.CA),
		"ma clé.txt":       string(key.Marshal()),
		"réseau privé":     s.netBird.Token + "\n",
		"mes valeurs.yaml": "instance:\n  commonMetadata:\n    annotations:\n      note: |\n        à\n        moi\n      owner: Zoë\n",
	}
	for _, name := range []string{"PILOTLIGHT_URL", gitTokenVariable, "PILOTLIGHT_CA_FILE", "KUBECONFIG"} {
		t.Setenv(name, "") // pilotlight has only the files to go by.
	}

	results := func(save func(string) string) (all []string) {
		inGit := texts{}
		for name, text := range repository {
			inGit[name] = save(text)
		}
		s.Repo.Commit(t, "Save", inGit)
		for name, text := range disk {
			writeFile(t, filepath.Join("Données de Zoë", name), save(text))
		}
		const config = "--config=Données de Zoë/config.yaml"
		for _, change := range s.pilotlight("up", config, "--dry-run", "-o=json").Succeeded().Changes {
			if change.Verb == report.Update {
				change.Diff = "" // It quotes the file as it was saved.
			}
			all = append(all, fmt.Sprint(change.Verb, change.Ref, change.Diff))
		}
		for _, command := range [][]string{{"check", "-o=json"}, {"secrets", "list"}} {
			stdout, _, _ := output(t.Context(), append(command, config))
			all = append(all, stdout)
		}
		return all
	}
	want := results(saved.Ways["clean"])
	pipelinetest.Contains(t, fmt.Sprint(want), "owner: Zoë", "netbird-mgmt-api-key", secretFile, `"findings"`)
	for way, save := range saved.Ways {
		if diff := cmp.Diff(want, results(save)); diff != "" {
			t.Errorf("%s (-clean +got):\n%s", way, diff)
		}
	}
}
