package bootstrap_test

import (
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/bootstrap"
	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestCommandsKeepPGPRecipients(t *testing.T) {
	const file = "clusters/home/login.sops.yaml"
	age, next, pgp := pipelinetest.NewKey(t), pipelinetest.NewKey(t), testkeys.NewPGP(t, "")
	byPGP := secrets.Keyring{}.WithPGP(pgp.Keys)
	login := pipelinetest.Secret("default", "login", map[string]string{"password": "first"})
	mixed, onlyPGP := pgp.Encrypt(t, login, age.Recipients()...), pgp.Encrypt(t, login)
	pgpRule := "creation_rules:\n  - pgp: " + pgp.Fingerprint + "\n"
	mixedRule := pgpRule + "    age: " + age.String() + "\n"
	inCluster := pipelinetest.Secret("flux-system", "sops-age", map[string]string{"sops.asc": pgp.Private})

	set := func(name string) func(bootstrap.AmendOptions) (bootstrap.Result, error) {
		return func(opts bootstrap.AmendOptions) (bootstrap.Result, error) {
			return bootstrap.SetSecret(t.Context(), bootstrap.SetSecretOptions{AmendOptions: opts, Namespace: "default", Name: name, Values: map[string][]byte{"password": []byte("second")}})
		}
	}
	rotate := func(opts bootstrap.AmendOptions) (bootstrap.Result, error) {
		result, err := bootstrap.RotateKey(t.Context(), bootstrap.RotateKeyOptions{AmendOptions: opts, NewKey: next})
		return result.Result, err
	}
	const adopted = "clusters/home/pilotlight-adopted/key.sops.yaml"

	for name, c := range map[string]struct {
		files   map[string]string
		cluster string
		command func(bootstrap.AmendOptions) (bootstrap.Result, error)
		// The file whose name has the text edited shows value to each of open, and nothing to closed.
		edited, value string
		open, closed  []secrets.Keyring
		refusal       string
	}{
		"set, with no PGP key at hand": {
			files: map[string]string{file: mixed, ".sops.yaml": mixedRule}, command: set("login"), edited: file, value: "second", open: []secrets.Keyring{age, byPGP},
		},
		"set, with the cluster's PGP key alone": {
			files: map[string]string{file: onlyPGP, ".sops.yaml": pgpRule}, cluster: inCluster, command: set("login"),
			edited: file, value: "second", open: []secrets.Keyring{byPGP}, closed: []secrets.Keyring{age},
		},
		"a new file": {
			files: map[string]string{file: mixed, ".sops.yaml": mixedRule, ".sops.pub.asc": pgp.Public}, command: set("fresh"),
			edited: "fresh.sops", value: "second", open: []secrets.Keyring{age, byPGP},
		},
		"a new file where the rule has only PGP": {
			files: map[string]string{file: onlyPGP, ".sops.yaml": pgpRule}, cluster: inCluster, command: set("fresh"),
			edited: "fresh.sops", value: "second", open: []secrets.Keyring{age, byPGP},
		},
		"a new file, with no public key": {files: map[string]string{file: mixed, ".sops.yaml": mixedRule}, command: set("fresh"), refusal: "gpg --export --armor " + pgp.Fingerprint},

		"rotate": {
			files: map[string]string{file: mixed, ".sops.yaml": mixedRule, "keys/home.asc": pgp.Public}, command: rotate,
			edited: file, value: "first", open: []secrets.Keyring{next, byPGP}, closed: []secrets.Keyring{age},
		},
		"rotate, with no public key": {files: map[string]string{file: mixed, ".sops.yaml": mixedRule}, command: rotate, refusal: "gpg --export --armor " + pgp.Fingerprint},
		"rotate, where age guards only the adopted PGP key": {
			files: map[string]string{
				file: onlyPGP, ".sops.yaml": pgpRule, adopted: pipelinetest.Encrypt(t, age, inCluster), "clusters/home/pilotlight-adopted/kustomization.yaml": "resources: []\n",
			},
			cluster: inCluster, command: rotate, edited: adopted, value: "PGP PRIVATE KEY", open: []secrets.Keyring{next}, closed: []secrets.Keyring{age},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: age, Files: c.files, Objects: c.cluster}.Start(t)
			outcome := s.Observe(func(events report.Sink) ([]report.Change, error) {
				result, err := c.command(bootstrap.AmendOptions{
					RunOptions: bootstrap.RunOptions{Events: events}, Cluster: bootstrap.ClusterOptions{Kubeconfig: s.Kubeconfig},
					Repository: bootstrap.RepositoryOptions(s.Repository), Keys: bootstrap.KeyOptions(s.Keys), Wait: bootstrap.WaitNone,
				})
				return result.Changes, err
			})
			if c.refusal != "" {
				outcome.Refused(report.Refused, c.refusal)
				return
			}
			outcome.Succeeded()
			var data []byte
			for name, text := range s.Repo.Files(t) {
				if strings.Contains(name, c.edited) {
					data = []byte(text)
				}
			}
			for i, keys := range c.open {
				if plain, err := keys.Decrypt(data, secrets.YAML); !strings.Contains(string(plain), c.value) {
					t.Errorf("key %d does not show the value: %v", i+1, err)
				}
			}
			for _, keys := range c.closed {
				if _, err := keys.Decrypt(data, secrets.YAML); err == nil {
					t.Errorf("%s opens the file", keys)
				}
			}
		})
	}
}
