package adopt_test

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/deliver"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
	"github.com/pilotlight-sh/pilotlight/internal/steps/rotate"
	"github.com/pilotlight-sh/pilotlight/internal/steps/setsecret"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

func TestAdopt(t *testing.T) {
	key, backup, tenant := pipelinetest.NewKey(t), pipelinetest.NewKey(t), pipelinetest.NewKey(t)
	const usesPGP, pgpRule = "decryption: {provider: sops, secretRef: {name: sops-gpg}}", "creation_rules:\n  - pgp: ABCD\n"
	pgpKey := object("v1", "Secret", "flux-system/sops-gpg", "", "stringData: {sops.asc: "+password+"}")
	up := func(objects string) pipelinetest.World {
		return pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: key, Objects: objects}
	}
	two := up(secret("default/db", "") + secret("media/claim", "") + secret("web/login", ""))
	opened := func(t *testing.T, s *pipelinetest.Scene, keys secrets.Keyring, name string) string {
		plain, err := keys.Decrypt([]byte(s.Repo.Files(t)[folder+name]), secrets.YAML)
		if err != nil {
			t.Fatal(err)
		}
		return string(plain)
	}

	for name, c := range map[string]struct {
		world pipelinetest.World
		given func(*testing.T, *pipelinetest.Scene)
		names []string

		refusal string
		code    report.Code
		// adds are the files of the commit, but for the kustomization.yaml.
		adds   []string
		newKey bool
		then   func(*testing.T, *pipelinetest.Scene)
	}{
		"nothing": {world: up("")},
		"everything": {world: two, adds: []string{
			"default/secret-db.sops.yaml", "media/namespace.yaml", "media/secret-claim.sops.yaml", "web/namespace.yaml", "web/secret-login.sops.yaml",
		}},
		"a named Secret, with its Namespace": {world: two, names: []string{"media/claim"}, adds: []string{"media/namespace.yaml", "media/secret-claim.sops.yaml"}},
		"a named Secret of an unknown program": {
			world: up(""), names: []string{"default/ca"}, adds: []string{"default/secret-ca.sops.yaml"},
			given: func(t *testing.T, s *pipelinetest.Scene) { writeAs(t, s, "some-operator", secret("default/ca", "")) },
		},
		"a password in a label and an annotation": {
			world: up(secret("default/db", "labels: {a: "+password+"}, annotations: {b: "+password+"}")), adds: []string{"default/secret-db.sops.yaml"},
		},
		"a name that Windows cannot check out": {world: up(secret("aux/db", "")), adds: []string{"_aux/namespace.yaml", "_aux/secret-db.sops.yaml"}},
		"a backup key": {
			world: up(secret("default/db", "")), adds: []string{".sops.yaml", "default/secret-db.sops.yaml"},
			given: func(_ *testing.T, s *pipelinetest.Scene) { s.Keys.Recipients = backup.Recipients() },
			then:  func(t *testing.T, s *pipelinetest.Scene) { opened(t, s, backup, "default/secret-db.sops.yaml") },
		},
		"the cluster's own copy of the key": {
			world: up(secret("default/db", "")), adds: []string{"default/secret-db.sops.yaml"},
			given: func(_ *testing.T, s *pipelinetest.Scene) { s.Keys = keyring.Options{} },
			then:  func(t *testing.T, s *pipelinetest.Scene) { opened(t, s, key, "default/secret-db.sops.yaml") },
		},
		"a second age key, without the first": {
			world: up(pipelinetest.Secret("flux-system", "sops-age", files{"age.agekey": string(key.Merge(tenant).Marshal())})),
			adds:  []string{"flux-system/secret-sops-age.sops.yaml"},
			then: func(t *testing.T, s *pipelinetest.Scene) {
				pipelinetest.Contains(t, opened(t, s, key, "flux-system/secret-sops-age.sops.yaml"), "age.agekey: "+base64.StdEncoding.EncodeToString(tenant.Marshal())+"\n")
			},
		},

		"flux bootstrap, with no sops": {
			world: pipelinetest.World{Flux: pipelinetest.FluxUp, Files: classic("", nil), Objects: secret("default/db", "")},
			adds:  []string{".sops.yaml", "default/secret-db.sops.yaml"}, newKey: true,
		},
		"flux bootstrap, with nothing to encrypt": {
			world: pipelinetest.World{Flux: pipelinetest.FluxUp, Files: classic("", nil), Objects: object("v1", "Namespace", "media", "", "")},
			adds:  []string{"media/namespace.yaml"},
		},
		"only PGP": {
			world: pipelinetest.World{Flux: pipelinetest.FluxUp, Files: classic(usesPGP, files{".sops.yaml": pgpRule, "clusters/home/db.yaml": pgpFile("default/db")}), Objects: pgpKey},
			adds:  []string{".sops.yaml", "flux-system/secret-sops-gpg.sops.yaml"}, newKey: true,
		},
		"a PGP key that is in git, encrypted with itself": {
			world: pipelinetest.World{Flux: pipelinetest.FluxUp, Files: classic(usesPGP, files{"clusters/home/key.yaml": pgpFile("flux-system/sops-gpg")}), Objects: pgpKey},
			adds:  []string{".sops.yaml", "flux-system/secret-sops-gpg.sops.yaml"}, newKey: true,
		},
		"a Flux that git does not define": {
			world: pipelinetest.World{
				Files:   files{"clusters/home/db.yaml": pgpFile("default/db")},
				Objects: classic(usesPGP, nil)["clusters/home/flux-system/gotk-sync.yaml"] + pgpKey,
			},
			adds: []string{".sops.yaml", "flux-system/secret-sops-gpg.sops.yaml"}, newKey: true,
		},

		"a cluster without Flux":      {world: pipelinetest.World{Flux: pipelinetest.FluxInGit, Keys: key, Objects: secret("default/db", "")}, refusal: "no Flux in the cluster"},
		"a misspelt name":             {world: two, names: []string{"default/db", "media/claims"}, refusal: "did you mean media/claim?"},
		"a password in place of one":  {world: two, names: []string{password + "="}, refusal: "NAMESPACE/NAME", code: report.Usage},
		"the name of the age key":     {world: two, names: []string{"flux-system/sops-age"}, refusal: "export-key"},
		"the name of an owned Secret": {world: up(secret("default/db", "ownerReferences: [{apiVersion: v1, kind: Pod, name: db, uid: u}]")), names: []string{"default/db"}, refusal: "belongs to Pod db"},
		"a folder that Flux would read": {
			world:   pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: key, Files: files{".sourceignore": "pilotlight-adopted/kustomization.yaml\n**/pilotlight-adopted/kustomization.yaml\n"}, Objects: secret("default/db", "")},
			refusal: "take the living object over",
		},
		"a wrong age key": {
			world: two, refusal: "the age key does not open",
			given: func(_ *testing.T, s *pipelinetest.Scene) { s.Keys.Key = backup },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.world.Start(t)
			if c.given != nil {
				c.given(t, s)
			}
			before := s.Repo.Files(t)
			outcome, _ := run(t, s, c.names...)
			if c.refusal != "" {
				if c.code == 0 {
					c.code = report.Refused
				}
				outcome.Refused(c.code, c.refusal)
				return
			}
			outcome.Succeeded()

			var adds []string
			after := s.Repo.Files(t)
			for _, file := range sets.Keys(after) {
				pipelinetest.Lacks(t, after[file], password, base64.StdEncoding.EncodeToString([]byte(password)))
				if after[file] != before[file] && file != folder+"kustomization.yaml" {
					adds = append(adds, strings.TrimPrefix(file, folder))
				}
			}
			expect(t, "files", adds, c.adds)
			_, err := os.Stat(s.KeyFile)
			expect(t, "there is a new age key", err == nil, c.newKey)

			again, gaps := run(t, s, c.names...)
			again.WroteNothing()
			if c.names == nil {
				expect(t, "gaps that are left", gaps, nil)
			}
			if c.then != nil {
				c.then(t, s)
			}
		})
	}
}

func TestAdoptFollowsTheCluster(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Objects: secret("default/db", "") + secret("default/old", "") + secret("default/tls", "")}.Start(t)
	writeAs(t, s, "controller", sealingKey("kube-system/key-first"))
	run(t, s)

	writeAs(t, s, "controller", sealingKey("kube-system/key-second"))
	s.Cluster.Put(object("v1", "Secret", "default/db", "", "stringData: {user: admin}"))
	s.Cluster.Delete("Secret", "default", "old")
	writeAs(t, s, "cert-manager", secret("default/tls", "annotations: {cert-manager.io/certificate-name: tls}"))
	outcome, gaps := run(t, s)
	outcome.Wrote("update File "+folder+"default/secret-db.sops.yaml", "create File "+folder+"kube-system/secret-key-second.sops.yaml", "create Commit main")
	pipelinetest.Contains(t, strings.Join(gaps, "\n"),
		"chosen Secret default/db: changed since it was adopted", "obsolete Secret default/old: the cluster no longer has it",
		"obsolete Secret default/tls: cert-manager makes it now", "chosen Secret kube-system/key-second: a key of Sealed Secrets")

	damaged := strings.Replace(s.Repo.Files(t)[folder+"default/secret-db.sops.yaml"], "user:", "name:", 1)
	s.Repo.Commit(t, "Edit without sops", files{folder + "default/secret-db.sops.yaml": damaged})
	outcome, _ = run(t, s)
	outcome.Wrote("update File "+folder+"default/secret-db.sops.yaml", "create Commit main")
}

func TestSettingAnAdoptedSecretMovesItIntoTheTree(t *testing.T) {
	s := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Objects: secret("media/claim", "")}.Start(t)
	run(t, s)
	set := func() *pipelinetest.Outcome {
		values, err := setsecret.Parse("media", "claim", "", map[string][]byte{"user": []byte("admin")})
		if err != nil {
			t.Fatal(err)
		}
		return s.Run(values.Step(agekey.New(s.Keys), &deliver.Goal{}), (&publish.Publisher{}).Step())
	}
	s.Cluster.Delete("Secret", "media", "claim")
	set().Refused(report.Refused, "was adopted, and the cluster does not have it")

	restore(s).Succeeded()
	set().Wrote("delete File "+folder+"media/secret-claim.sops.yaml", "create File clusters/home/secrets/media/claim.sops.yaml", "create Commit main")
	s.Cluster.Delete("Secret", "media", "claim")
	s.Sync()
	expect(t, "what Flux applies", s.Cluster.Secret("media", "claim"), files{"password": password, "user": "admin"})
}

func TestRotationTakesTheCopiesAlong(t *testing.T) {
	old := pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: pipelinetest.NewKey(t), Objects: secret("default/db", "labels: {app: db}")}.Start(t)
	old.Keys.Recipients = pipelinetest.NewKey(t).Recipients() // The folder then has rules of its own.
	run(t, old)

	next := pipelinetest.NewKey(t)
	rotation, err := rotate.Parse(rotate.Options{Keys: keyring.Options{Key: old.Keys.Key}, NewKey: next})
	if err != nil {
		t.Fatal(err)
	}
	old.DryRun = true
	rotated := old.Run(rotation.Step()).Succeeded().Files
	pipelinetest.Contains(t, rotated[folder+".sops.yaml"], next.Recipients()[0], old.Keys.Recipients[0])
	pipelinetest.Lacks(t, rotated[folder+".sops.yaml"]+rotated[folder+"default/secret-db.sops.yaml"], old.Keys.Key.Recipients()[0], "app: db")

	old.Repo.Commit(t, "Rotate", rotated)
	old.Keys.Key = next
	s := wiped(t, old)
	restore(s).Succeeded()
	expect(t, "the Secret", s.Cluster.Secret("default", "db"), files{"password": password})
}
