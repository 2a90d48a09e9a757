package agekey

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/install"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const loginFile = "clusters/home/login.sops.yaml"

func using(key secrets.Keyring) func(*testing.T, *pipelinetest.Scene) {
	return func(_ *testing.T, s *pipelinetest.Scene) { s.Keys.Key = key }
}

func recipient(key secrets.Keyring) string { return key.Recipients()[0] }

// withLogin has one Secret in git, which the key opens.
func withLogin(t *testing.T, state pipelinetest.FluxState, key secrets.Keyring) pipelinetest.World {
	login := pipelinetest.Encrypt(t, key, pipelinetest.Secret("default", "login", map[string]string{"password": "hunter2"}))
	return pipelinetest.World{Flux: state, Keys: key, Files: map[string]string{loginFile: login}}
}

func TestAClusterThatHasAKeyGetsNoOther(t *testing.T) {
	key, wrong, none := pipelinetest.NewKey(t), pipelinetest.NewKey(t), secrets.Keyring{}
	wiped, up := withLogin(t, pipelinetest.FluxInGit, key), withLogin(t, pipelinetest.FluxUp, key)
	onlyARule := pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: key}
	pipelinetest.Cases{
		"the right key":           {World: wiped},
		"the right key of two":    {World: wiped, Given: using(wrong.Merge(key))},
		"no key":                  {World: wiped, Given: using(none), Refusal: []string{"there is no age key", loginFile, recipient(key), "--age-key-file"}},
		"the wrong key":           {World: wiped, Given: using(wrong), Refusal: []string{"does not open", loginFile, recipient(key), recipient(wrong)}},
		"no key, and only a rule": {World: onlyARule, Given: using(none), Refusal: []string{"there is no age key", ".sops.yaml encrypts", recipient(key)}},
		"the cluster's own copy":  {World: up, Given: using(none), Says: []string{"this machine has no age key", "secrets export-key"}},
		"the key where sops keeps it": {
			World: wiped, Given: func(t *testing.T, s *pipelinetest.Scene) {
				s.Keys.Key = none
				save(t, key, s.KeyFile)
			},
		},
	}.Check(t, func(s *pipelinetest.Scene) []pipeline.Step { return []pipeline.Step{OpensTree(), New(s.Keys).Settle()} })
}

func save(t *testing.T, key secrets.Keyring, file string) {
	t.Helper()
	if err := key.SaveWithComment(file, ""); err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, file string) secrets.Keyring {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	key, err := secrets.ParseKeyring(file, text)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func firstRun(s *pipelinetest.Scene) *pipelinetest.Outcome {
	return s.RunEach(func() []pipeline.Step {
		return []pipeline.Step{install.Wanted{}.DefineInstance(), New(s.Keys).Settle(), (&publish.Publisher{}).Step()}
	})
}

func TestANewClusterGetsANewKey(t *testing.T) {
	const rules = "# Talos first\ncreation_rules:\n  - path_regex: talos/.*  # keep\n    pgp: ABCDEF\n"
	s := pipelinetest.World{Files: map[string]string{".sops.yaml": rules}}.Start(t)

	s.DryRun = true
	if planned := firstRun(s).Succeeded().Untouched().Writes(); planned[0] != "create AgeKey "+s.KeyFile {
		t.Errorf("the key is not saved first: %q", planned)
	}

	// A run that gets no further than the key leaves one that the next takes.
	s.DryRun = false
	s.Repo.SetHook(t, "pre-receive", "exit 1")
	firstRun(s).Failed(report.Refused).Said("back up the new age key " + s.KeyFile)
	first := load(t, s.KeyFile)
	s.Repo.SetHook(t, "pre-receive", "exit 0")
	if again := firstRun(s).Succeeded(); again.KeyFiles > 0 {
		t.Errorf("the next run has made another key: %q", again.Writes())
	}
	pipelinetest.Contains(t, s.Repo.Read(t, ".sops.yaml"), rules, "^clusters/home/", recipient(first))
	if info, err := os.Stat(s.KeyFile); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key file: %v, %v", info, err)
	}

	s.Repository.Path = "clusters/lab"
	firstRun(s).Succeeded()
	second := load(t, filepath.Join(filepath.Dir(s.KeyFile), "pilotlight-clusters-lab"+keyring.Suffix))
	pipelinetest.Contains(t, s.Repo.Read(t, ".sops.yaml"), "^clusters/lab/", recipient(second))
	if kept := load(t, s.KeyFile).Recipients(); recipient(second) == recipient(first) || !slices.Equal(kept, first.Recipients()) {
		t.Errorf("the first cluster had %s; now it has %s, and the second %s", first, kept, second)
	}
	firstRun(s).WroteNothing()
}

func TestWhichKeyANewClusterTakes(t *testing.T) {
	key, other := pipelinetest.NewKey(t), pipelinetest.NewKey(t)
	t.Run("the one that is named", func(t *testing.T) {
		named := firstRun(pipelinetest.World{Keys: key}.Start(t)).Succeeded().NeverSaid("new age key")
		pipelinetest.Contains(t, named.Files[".sops.yaml"], recipient(key))
	})
	t.Run("neither of two that are named", func(t *testing.T) {
		firstRun(pipelinetest.World{Keys: key.Merge(other)}.Start(t)).Refused(report.Refused, "holds 2 keys")
	})
	t.Run("not one that merely lies on this machine", func(t *testing.T) {
		s := pipelinetest.World{}.Start(t)
		save(t, other, s.KeyFile)
		pipelinetest.Lacks(t, firstRun(s).Succeeded().Said("new age key").Files[".sops.yaml"], recipient(other))
	})
}

func TestBackupRecipients(t *testing.T) {
	key, backup := pipelinetest.NewKey(t), pipelinetest.NewKey(t)
	up := withLogin(t, pipelinetest.FluxUp, key)
	adding := func(recipient string, update bool) func(*testing.T, *pipelinetest.Scene) {
		return func(_ *testing.T, s *pipelinetest.Scene) { s.Keys.Recipients, s.Update = []string{recipient}, update }
	}
	pipelinetest.Cases{
		"git wins": {World: up, Given: adding(recipient(backup), false), Refusal: []string{"the age recipients of clusters/home", recipient(backup), "--update"}},
		"no key":   {World: up, Given: adding("age1mistyped", true), Code: report.Usage, Refusal: []string{"--age-recipient"}},
		"an update": {
			World: up, Given: adding(recipient(backup), true), Writes: []string{"update File .sops.yaml", "update File " + loginFile, "create Commit main"},
			Then: func(t *testing.T, s *pipelinetest.Scene, _ *pipelinetest.Outcome) {
				for _, each := range []secrets.Keyring{key, backup} {
					if _, err := each.Decrypt([]byte(s.Repo.Read(t, loginFile)), secrets.YAML); err != nil {
						t.Error(err)
					}
				}
			},
		},
	}.Check(t, func(s *pipelinetest.Scene) []pipeline.Step {
		return []pipeline.Step{New(s.Keys).Settle(), (&publish.Publisher{}).Step()}
	})
}
