//go:build lab

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/lab/saved"
)

func savedAs(save func(string) string, clean files) files {
	all := files{}
	for name, text := range clean {
		all[name] = save(text)
	}
	return all
}

// savedFiles gives up all its input, on disk and in git, as editors save it.
func savedFiles(w world) {
	const cluster, secretFile = "clusters/à la maison", "mes apps/café/clé secrète.sops.yaml"
	key := w.newAgeKey()
	repository := files{
		".sops.yaml":                       "# Talos first\ncreation_rules:\n  - path_regex: talos/.*\n    pgp: ABCDEF\n",
		cluster + "/kustomization.yaml":    "resources:\n  - mes apps.yaml\n",
		cluster + "/mes apps.yaml":         syncYAML("flux-system", "apps", "mes apps/café", "decryption: {provider: sops, secretRef: {name: sops-age}}"),
		"mes apps/café/espace de nom.yaml": namespaceYAML("cafe"),
		secretFile:                         w.encrypt(key.recipient, secretYAML("cafe", "menu", "dessert", "crème brûlée")),
	}
	disk := files{
		"config.yaml": fmt.Sprintf("url: %s\npath: %s\ncluster-name: maison\nkubeconfig: kube config\ntoken-file: jeton d'accès\nca-file: autorité.crt\n"+
			"age-key-file: ma clé.txt\ninstance-values: mes valeurs.yaml\nnetbird-api-key-file: réseau privé\n", w.Repo.URL, cluster),
		"kube config":      w.read(w.Getenv("KUBECONFIG")),
		"jeton d'accès":    w.Git.Token + "\n",
		"autorité.crt":     w.read(w.Git.CAFile),
		"ma clé.txt":       key.text,
		"réseau privé":     w.NetBird.Token + "\n",
		"mes valeurs.yaml": "instance:\n  commonMetadata:\n    annotations:\n      note: |\n        à\n        moi\n      owner: Zoë\n",
	}
	// pilotlight has only the files to go by.
	with := func(w world, save func(string) string, args ...string) *lab.Command {
		dir := filepath.Join(w.t.TempDir(), "Données de Zoë")
		if err := os.Mkdir(dir, 0o700); err != nil {
			w.t.Fatal(err)
		}
		for name, content := range savedAs(save, disk) {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				w.t.Fatal(err)
			}
		}
		return w.Command("pilotlight", append(args, "--config", dir+"/config.yaml")...).
			Unset("PILOTLIGHT_URL", "PILOTLIGHT_GIT_TOKEN", "PILOTLIGHT_CA_FILE", "KUBECONFIG")
	}

	w.step("the cluster comes up from PowerShell's files", func(w world) {
		w.Repo.Commit(w.t, "Save", savedAs(saved.PowerShell, repository))
		with(w, saved.PowerShell, "up", "--timeout=5m").Expect(0)
		w.equal("the token", w.secret("flux-system", "flux-system")["password"], w.Git.Token)
		w.equal("the NetBird key", w.secret("netbird", "netbird-mgmt-api-key")["NB_API_KEY"], w.NetBird.Token)
		with(w, saved.PowerShell, "secrets", "set", "cafe/menu", "drink", "--timeout=5m").Stdin("thé\r\n").Expect(0)
		w.equal("the Secret", w.secret("cafe", "menu"), map[string]string{"dessert": "crème brûlée", "drink": "thé"})
	})

	w.step("Notepad saves every file, pilotlight's too", func(w world) {
		all := w.Repo.Files(w.t)
		maps.DeleteFunc(all, func(_, content string) bool { return strings.Contains(content, "\r") })
		w.Repo.Commit(w.t, "Save", savedAs(saved.Notepad, all))
		w.equal("changes", w.outcome(with(w, saved.Notepad, "up", "--timeout=5m", "-o", "json").Expect(0)).summary(), []string{})

		instance := cluster + "/flux-system/flux-instance.yaml"
		before := w.Repo.Read(w.t, instance)
		with(w, saved.Notepad, "up", "--update", "--cluster-size=medium", "--wait=none").Expect(0)
		w.equal("the edited file", w.Repo.Read(w.t, instance), strings.Replace(before, "size: small", "size: medium", 1))
	})
}
