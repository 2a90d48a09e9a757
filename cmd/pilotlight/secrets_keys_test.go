package main

import (
	"os"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func privateHalf(key secrets.Keyring) string {
	return regexp.MustCompile(`AGE-SECRET-KEY-\w+`).FindString(string(key.Marshal()))
}

func TestOnlyTheRightKeyIsTakenAndNoKeyFileIsReplaced(t *testing.T) {
	const file = "clusters/home/login.yaml"
	own, spare := pipelinetest.NewKey(t), pipelinetest.NewKey(t)
	s := startScene(t, pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: own, Files: map[string]string{
		file: pipelinetest.Encrypt(t, own, pipelinetest.Secret("default", "login", map[string]string{"a": "b"})),
	}})
	up, spareFile := "up --wait=none --age-key-file "+s.keyFile(own), s.keyFile(spare)
	s.exits(2, "", "up --age-key-file "+s.file(own.String())).Untouched().Said("public key")
	s.exits(3, "", "up --age-key-file "+spareFile).Untouched().Said(file, own.String())
	s.exits(2, "", up+" --age-recipient "+privateHalf(spare)).Untouched().Said("private key").NeverSaid(privateHalf(spare))

	s.exits(3, "", "secrets export-key "+spareFile).Untouched().Said("never replaced")
	if kept, err := os.ReadFile(spareFile); err != nil || string(kept) != string(spare.Marshal()) {
		t.Errorf("the key file has changed: %v", err)
	}

	s.exits(3, "", up+" --age-recipient "+spare.String()).Untouched().Said(".sops.yaml", spare.String(), "--update")
	s.exits(0, "", up+" --update --age-recipient "+spare.String())
	s.exits(0, "", up+" --age-recipient "+spare.String()).Untouched()
	s.exits(0, "", "secrets list -o json --age-key-file "+spareFile).Said(`"opens": true`).NeverSaid(`"opens": false`)
}

func TestValuesThatSopsLeftReadableAreNoticedAndNeverShown(t *testing.T) {
	const file, regex, password = "clusters/home/login.yaml", "^(data | stringData)$", "Zebra7Quartz9"
	key := pipelinetest.NewKey(t)
	readable, err := secrets.Encrypt([]byte(pipelinetest.Secret("default", "login", map[string]string{"password": password})),
		secrets.YAML, secrets.Rule{Recipients: key.Recipients(), EncryptedRegex: regex})
	if err != nil {
		t.Fatal(err)
	}
	s := startScene(t, pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: key, Files: map[string]string{
		file: string(readable), ".sops.yaml": "creation_rules:\n  - path_regex: ^clusters/home/\n    encrypted_regex: " + regex + "\n    age: " + key.String() + "\n",
	}})
	for line, code := range map[string]int{"up --wait=none": 0, "check": 3, "secrets list": 0} {
		s.exits(code, "", line).Said(file, "in the clear (password)", "under rule 1").NeverSaid(password)
	}

	s.exits(0, "", "secrets set default/more --wait=none --from-env-file "+s.file("A=\"two words\"\nB=admin  # note\n"))
	s.Sync()
	if diff := cmp.Diff(map[string]string{"A": "two words", "B": "admin"}, s.Cluster.Secret("default", "more")); diff != "" {
		t.Error(diff)
	}
	pipelinetest.Lacks(t, s.Repo.Objects(t), "two words")

	s.exits(0, "", "secrets rotate --wait=none --new-age-key-file new.txt").NeverSaid(password)
	pipelinetest.Lacks(t, s.Repo.Read(t, file), password)
}
