package rotate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/agekey"
	"github.com/pilotlight-sh/pilotlight/internal/steps/publish"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

type files = map[string]string

const (
	loginFile = "clusters/home/login.yaml"
	decrypts  = "decryption: {provider: sops, secretRef: {name: sops-age}}"
)

var login = pipelinetest.Secret("default", "login", files{"password": "Zebra7Quartz9"})

// scene is a cluster with the key own, whose files the keys backup and guest
// open too. The machine has no key unless a test gives it one.
type scene struct {
	*pipelinetest.Scene
	t                        *testing.T
	own, backup, guest, next secrets.Keyring
}

func start(t *testing.T) scene {
	s := scene{t: t, own: pipelinetest.NewKey(t), backup: pipelinetest.NewKey(t), guest: pipelinetest.NewKey(t), next: pipelinetest.NewKey(t)}
	s.Scene = pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: s.own, Files: files{
		".sops.yaml": ruleFor(s.own, s.backup, s.guest), loginFile: pipelinetest.Encrypt(t, s.own.Merge(s.backup).Merge(s.guest), login),
	}}.Start(t)
	s.Keys, s.Wait = keyring.Options{}, pipeline.WaitTree
	return s
}

func recipientsOf(keys ...secrets.Keyring) (all []string) {
	for _, key := range keys {
		all = append(all, key.Recipients()...)
	}
	return all
}

func ruleFor(keys ...secrets.Keyring) string {
	return "creation_rules:\n  - path_regex: ^clusters/home/.*\\.ya?ml$\n    encrypted_regex: ^(data|stringData)$\n    age: " + strings.Join(recipientsOf(keys...), ",") + "\n"
}

func kustomization(name, source, more string) string {
	return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %[1]s, namespace: flux-system},"+
		" spec: {interval: 1h, prune: true, path: %[1]s, sourceRef: {%[2]s}, %[3]s, %[4]s}}\n", name, source, decrypts, more)
}

// pushAndApply has Flux apply the commit before anything waits for that.
type pushAndApply struct {
	pipeline.Step
	apply func()
}

func (p pushAndApply) Plan(ctx context.Context, view pipeline.View) (plan.Plan, error) {
	push, err := p.Step.Plan(ctx, view)
	return plan.Sequence(push, plan.Plan{{Apply: func(plan.WriteContext) error { p.apply(); return nil }}}.In(plan.Push)), err
}

func (s scene) rotate(options Options) *pipelinetest.Outcome {
	s.t.Helper()
	options.Keys = s.Keys
	rotation, err := Parse(options)
	if err != nil {
		s.t.Fatal(err)
	}
	var publisher publish.Publisher
	outcome := s.Run(rotation.Step(), pipeline.StopIfRefused, pushAndApply{publisher.Step(), s.Sync})

	// What remains to be done is said after the run.
	rotation.latest.Sink = func(event report.Event) { outcome.Text += fmt.Sprintf("\n%v", event) }
	rotation.Conclude(publisher.Commit, outcome.Err)
	return outcome
}

func (s scene) push(edits files) {
	s.t.Helper()
	s.Repo.Commit(s.t, "Edit by hand", edits)
	s.Sync()
}

// holds asserts the keys of the cluster.
func (s scene) holds(keys ...secrets.Keyring) {
	s.t.Helper()
	values := map[string][]byte{}
	for name, text := range s.Cluster.Secret("flux-system", "sops-age") {
		values[name] = []byte(text)
	}
	s.same("the cluster's keys", keyring.InSecret(values).Recipients(), keys)
}

// opens asserts who can read loginFile.
func (s scene) opens(keys ...secrets.Keyring) {
	s.t.Helper()
	var openers []secrets.Keyring
	for _, key := range []secrets.Keyring{s.own, s.backup, s.guest, s.next} {
		if _, err := key.Decrypt([]byte(s.Repo.Read(s.t, loginFile)), secrets.YAML); err == nil {
			openers = append(openers, key)
		}
	}
	s.same("the keys that open the file", recipientsOf(openers...), keys)
}

func (s scene) same(what string, got []string, want []secrets.Keyring) {
	s.t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(recipientsOf(want...)))) {
		s.t.Errorf("%s are %v, want %v; the old key is %s and the new one %s", what, got, want, s.own, s.next)
	}
}

func TestAFileThatCannotBeRewrittenKeepsTheOldKey(t *testing.T) {
	for name, test := range map[string]struct {
		file  string
		spoil func(string) string
		words []string
	}{
		"a merge conflict": {"attic/a.yaml", func(file string) string { return "<<<<<<< ours\n" + file }, []string{"could not be re-encrypted", "export-key"}},
		// Flux takes a file that was edited without sops, but its MAC no longer vouches for it.
		"an edit without sops": {
			"clusters/home/a.yaml", strings.NewReplacer("first-name", "second-name").Replace, []string{"MAC does not match", "a rebuild still needs the old key"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.push(files{test.file: test.spoil(pipelinetest.Encrypt(t, s.own, pipelinetest.Secret("default", "first-name", files{"a": "b"})))})
			s.rotate(Options{NewKey: s.next, ForceRetire: true}).Failed(report.Failed, test.file).Said(test.words...)
			s.rotate(Options{NewKey: s.next}).Refused(report.Failed, test.file)
			s.holds(s.own, s.next)
			s.opens(s.next, s.backup, s.guest)

			s.Repo.Remove(t, "Tidy", test.file)
			s.rotate(Options{NewKey: s.next}).Succeeded()
			s.holds(s.next)
		})
	}
}

func TestFilesThatCannotBeSeenKeepTheOldKey(t *testing.T) {
	including := `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: both, namespace: flux-system},
  spec: {interval: 1h, url: $URL, ref: {branch: main}, secretRef: {name: flux-system}, %s}}
` + kustomization("vendor", "kind: GitRepository, name: both", "")
	for name, test := range map[string]struct {
		inGit     files
		inCluster string
		submodule bool
		code      report.Code
		words     string
	}{
		"an included repository": {
			inGit: files{"clusters/home/vendor.yaml": fmt.Sprintf(including, "include: [{repository: {name: vendor}}]")}, code: report.Failed, words: "may read vendor",
		},
		"a submodule": {
			inGit: files{"clusters/home/vendor.yaml": fmt.Sprintf(including, "recurseSubmodules: true")}, submodule: true, code: report.Failed, words: "may read vendor",
		},
		"another source": {inCluster: kustomization("foreign", "kind: OCIRepository, name: foreign", ""), words: "flux-system/foreign reads another source"},
		"an earlier commit": {
			inGit:     files{"paused/note.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}}"},
			inCluster: kustomization("paused", "kind: GitRepository, name: flux-system", "suspend: true"), words: "flux-system/paused is suspended",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			if test.submodule {
				s.Repo.AddSubmodule(t, "vendor", "../vendor.git", strings.Repeat("1", 40))
			}
			for file, text := range test.inGit {
				s.push(files{file: s.Expand(text)})
			}
			s.Cluster.Put(test.inCluster)
			s.rotate(Options{NewKey: s.next}).Failed(test.code).Said(test.words, "--force-retire")
			s.holds(s.own, s.next)
			s.rotate(Options{NewKey: s.next, ForceRetire: true}).Succeeded()
			s.holds(s.next)
		})
	}
}

func TestTheLastCopyOfAKeyThatAnotherClusterNeedsStays(t *testing.T) {
	s, twin := start(t), strings.NewReplacer("clusters/home", "clusters/twin").Replace
	const instance = "clusters/home/flux-system/flux-instance.yaml"
	s.push(files{twin(instance): twin(s.Repo.Read(t, instance)), twin(loginFile): pipelinetest.Encrypt(t, s.own, login)})
	s.rotate(Options{NewKey: s.next}).Succeeded().Said(twin(loginFile), "this machine has no copy", "export-key")
	s.holds(s.own, s.next)

	s.Keys.Key = s.own
	s.rotate(Options{NewKey: s.next}).Succeeded()
	s.holds(s.next)
}

func TestWhoeverLeavesTheRuleLosesAccess(t *testing.T) {
	s := start(t)
	s.push(files{".sops.yaml": ruleFor(s.own, s.backup)})
	s.rotate(Options{NewKey: s.next}).Succeeded().Said("history still opens")
	s.holds(s.next)
	s.opens(s.next, s.backup)
	s.rotate(Options{NewKey: s.next}).WroteNothing().Said("nothing is rotated")
}

func TestARecipientIsRemovedAndTheClusterKeepsItsKey(t *testing.T) {
	s := start(t)
	s.rotate(Options{Remove: s.own.Recipients()}).Refused(report.Refused, "--new-age-key-file")
	s.rotate(Options{Remove: s.guest.Recipients()}).Succeeded()
	s.rotate(Options{Remove: s.guest.Recipients()}).WroteNothing().Said("nothing is removed")
	s.holds(s.own)
	s.opens(s.own, s.backup)
	pipelinetest.Lacks(t, s.Repo.Read(t, ".sops.yaml"), s.guest.Recipients()[0])
}

func TestAfterARebuildWithTheBackupKeyTheLostKeyGoes(t *testing.T) {
	s := start(t)
	s.Cluster.Delete("Secret", "flux-system", "sops-age")
	s.Keys.Key = s.backup
	key := agekey.New(s.Keys)
	s.Run(seed.AgeKey(key), key.Settle()).Wrote("create Secret flux-system/sops-age")
	s.holds(s.backup)

	s.rotate(Options{NewKey: s.next}).Succeeded()
	s.holds(s.next)
	s.opens(s.next, s.backup, s.guest)
	if got, want := s.Repo.Read(t, ".sops.yaml"), ruleFor(s.next, s.backup, s.guest); got != want {
		t.Errorf("the rules are\n%s\nwant\n%s", got, want)
	}
}

func TestARotationThatWasBegunByHandNeedsItsKey(t *testing.T) {
	s := start(t)
	const moved = "clusters/home/moved.yaml"
	s.Repo.Commit(t, "Use the new key", files{moved: pipelinetest.Encrypt(t, s.next, pipelinetest.Secret("default", "moved", files{"a": "b"}))})
	s.rotate(Options{NewKeyFile: s.KeyFile}).Refused(report.Refused, moved, "does not open")

	s.DryRun = true
	planned := s.rotate(Options{NewKey: s.next}).Succeeded().Untouched().NeverSaid("Zebra7Quartz9", "AGE-SECRET-KEY")
	pipelinetest.Contains(t, strings.Join(planned.Writes(), "\n"), loginFile, "update Secret flux-system/sops-age")
}

func TestASecondClusterDoesNotTakeTheRetiredKey(t *testing.T) {
	s := scene{Scene: pipelinetest.World{Flux: pipelinetest.FluxInGit, Path: "clusters/lab", Objects: "{apiVersion: v1, kind: Namespace, metadata: {name: flux-system}}"}.Start(t), t: t}
	retired := pipelinetest.NewKey(t)
	if err := retired.Save(s.KeyFile); err != nil {
		t.Fatal(err)
	}
	// The first run ends once it has saved a key. The second has to find that key again.
	saved := s.Run(agekey.New(s.Keys).Settle()).Succeeded()
	key := agekey.New(s.Keys)
	s.Run(seed.AgeKey(key), key.Settle()).Wrote("create Secret flux-system/sops-age")
	if saved.KeyFiles != 1 || key.Chosen().String() == retired.String() {
		t.Errorf("%d keys were saved, and the cluster has %s; the retired key is %s", saved.KeyFiles, key.Chosen(), retired)
	}
	s.holds(key.Chosen())
}
