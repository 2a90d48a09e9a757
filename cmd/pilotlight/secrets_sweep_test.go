package main

import (
	"archive/tar"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux/keyring"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// sweep runs random `secrets` commands over random layouts and sops forms. The
// cluster is home, and has the namespaces staging and prod. The cluster attic
// exists only in git.
type sweep struct {
	scene
	*rand.Rand
	// home is the key that the cluster was last given. attic is the other
	// cluster's, and guest a person's.
	home, attic, guest secrets.Keyring
	// hidden are the texts that git has never had in the clear.
	hidden []string
	// targets are the Secrets that this round has for `set`.
	targets []sweepTarget
	// ruleHasGuest says that .sops.yaml names the guest.
	ruleHasGuest bool
}

type sweepTarget struct {
	namespace, name string
	// shared says that another overlay or cluster has it from the same file.
	shared bool
}

// No plaintext appears in any git object or output, no other object changes, and a key for every file still exists.
func TestRandomSecretsCommands(t *testing.T) {
	rounds := 5
	if os.Getenv("SOAK") != "" {
		rounds = 100
	}
	s := &sweep{home: pipelinetest.NewKey(t), attic: pipelinetest.NewKey(t)}
	s.scene = startScene(t, pipelinetest.World{Flux: pipelinetest.FluxUp, Keys: s.home, Files: map[string]string{
		"clusters/home/namespaces.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: staging}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: prod}}\n",
	}})
	for round := range rounds {
		s.Rand, s.guest = rand.New(rand.NewPCG(11, uint64(round))), pipelinetest.NewKey(t)
		s.commitLayout(round)
		for range 5 {
			switch n := s.IntN(10); {
			case n < 7:
				s.set()
			case n < 9:
				s.rotate()
			default:
				s.run("", []string{"list"}, 0, nil)
			}
			if t.Failed() {
				t.Fatalf("round %d has failed", round)
			}
		}
	}
}

func pickOne[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *sweep) newText() string { return fmt.Sprintf("private%012x", s.Uint64()>>16) }

// sopsFile writes Secrets in a random form, and gives the file's name and content.
func (s *sweep) sopsFile(base, namespace string, recipients []string, names ...string) (string, string) {
	var texts, documents []string
	text := func() string {
		texts = append(texts, s.newText())
		return texts[len(texts)-1]
	}
	format := secrets.YAML
	if len(names) == 1 && s.IntN(5) == 0 {
		format = secrets.JSON
	}
	comment := func(prefix, suffix string) string {
		if format == secrets.JSON || s.IntN(2) == 0 {
			return ""
		}
		return prefix + "# " + text() + suffix
	}
	for _, name := range names {
		document := comment("", "\n") + fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\n  namespace: %s\n", name, namespace)
		field := pickOne(s.Rand, "stringData", "stringData", "data")
		document += field + ":\n"
		for _, key := range []string{"password", "user"}[:1+s.IntN(2)] {
			value := text()
			if field == "data" {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			}
			document += comment("  ", "\n") + "  " + key + ": " + value + comment(" ", "") + "\n"
		}
		documents = append(documents, document+comment("  ", "\n"))
	}
	plain := []byte(strings.Join(documents, "---\n"))
	rule := pickOne(s.Rand,
		secrets.Rule{EncryptedRegex: "^(data|stringData)$"}, secrets.Rule{EncryptedRegex: "^(data|stringData)$", MACOnlyEncrypted: true},
		secrets.Rule{EncryptedRegex: "^stringData$"}, secrets.Rule{EncryptedRegex: "^(password|user)$"}, secrets.Rule{EncryptedSuffix: "word"},
		secrets.Rule{EncryptedRegex: "^(data | stringData)$"}, secrets.Rule{UnencryptedRegex: "^(apiVersion|kind|metadata)$"})
	rule.Recipients = recipients
	var err error
	if format == secrets.JSON {
		plain, err = yaml.YAMLToJSON(plain)
	}
	if err == nil {
		plain, err = secrets.Encrypt(plain, format, rule)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.hidden = append(s.hidden, slices.DeleteFunc(texts, func(text string) bool { return shows(string(plain), text) })...)
	return base + ".sops." + string(format), string(plain)
}

func shows(output, secret string) bool {
	return strings.Contains(output, secret) || strings.Contains(output, base64.StdEncoding.EncodeToString([]byte(secret))[:len(secret)/3*4])
}

// commitLayout takes the place of the last round's layout.
func (s *sweep) commitLayout(round int) {
	if round > 0 {
		s.Repo.Remove(s.t, "End the round", "sweep", "clusters/attic")
	}
	ours := []string{s.home.String()}
	if s.IntN(3) > 0 {
		ours = append(ours, s.guest.String())
	}
	inRule := ours[:1+s.IntN(len(ours))]
	s.ruleHasGuest = len(inRule) > 1
	layout := map[string]string{".sops.yaml": fmt.Sprintf("creation_rules:\n  - {path_regex: ^clusters/attic/, age: %s}\n  - {path_regex: ^sweep/common/, age: %q}\n  - {age: %q, encrypted_regex: %s}\n",
		s.attic.String(), strings.Join(inRule, ",")+","+s.attic.String(), strings.Join(inRule, ","), pickOne(s.Rand, "^(data|stringData)$", "^stringData$"))}
	add := func(base, namespace string, recipients []string, names ...string) string {
		name, content := s.sopsFile(base, namespace, recipients, names...)
		layout[name] = content
		return filepath.Base(name)
	}
	list := func(dir, head string, resources ...string) {
		layout["sweep/"+dir+"/kustomization.yaml"] = head + "resources: [" + strings.Join(resources, ", ") + "]\n"
	}
	sync := func(dir, more string) string {
		return fmt.Sprintf("---\n{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: sweep-%s, namespace: flux-system}, spec: {path: sweep/%[1]s,"+
			" sourceRef: {kind: GitRepository, name: flux-system}, decryption: {provider: sops, secretRef: {name: sops-age}}, %s}}\n", dir, more)
	}

	names := []string{"one", "two"}[:1+s.IntN(2)]
	list("vars", "", add("sweep/vars/vars", "flux-system", ours, "settings"))
	list("apps", "", add("sweep/apps/login", "default", ours, names...), "web.yaml")
	layout["sweep/apps/web.yaml"] = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: site, namespace: default}\ndata:\n  url: db-${password:=none}\n"
	list("base", "", add("sweep/base/db", "default", ours, "cache"))
	list("common", "", add("sweep/common/mail", "default", append(slices.Clone(ours), s.attic.String()), "mail"))
	list("staging", "namespace: staging\n", "../base")
	list("prod", "namespace: prod\n", "../base")
	add("clusters/attic/own", "default", []string{s.attic.String()}, "own")

	home := sync("vars", "") + sync("staging", "") + sync("common", "") +
		sync("apps", pickOne(s.Rand, "wait: false", "postBuild: {substituteFrom: [{kind: Secret, name: settings}]}"))
	attic := strings.ReplaceAll(s.Repo.Read(s.t, "clusters/home/flux-system/flux-instance.yaml"), "clusters/home", "clusters/attic")
	twoOverlays, twoClusters := s.IntN(2) == 0, s.IntN(2) == 0
	if twoOverlays {
		home += sync("prod", "")
	}
	if twoClusters {
		attic += sync("common", "")
	}
	layout["clusters/home/sweep.yaml"], layout["clusters/attic/flux.yaml"] = home, attic
	s.Repo.Commit(s.t, "Begin a round", layout)
	s.targets = []sweepTarget{
		{"default", pickOne(s.Rand, names...), false}, {"default", "one", false}, {"flux-system", "settings", false},
		{"staging", "cache", twoOverlays}, {"default", "mail", twoClusters}, {pickOne(s.Rand, "prod", "fresh"), fmt.Sprint("new-", round), false},
	}
}

func (s *sweep) set() {
	target, key, text := pickOne(s.Rand, s.targets...), pickOne(s.Rand, "password", "password", "token", "kind", "pin_unencrypted", "api-key"), s.newText()
	value := text + pickOne(s.Rand, "", "$$x", "${password}", "é")
	s.hidden = append(s.hidden, text)
	code, substitutes := 0, strings.Contains(s.Repo.Read(s.t, "clusters/home/sweep.yaml"), "substituteFrom")
	if target.shared || substitutes && target.name == "settings" && key == "api-key" {
		code = 3
	}
	args := []string{"set", "--wait=none", target.namespace + "/" + target.name, key}
	dryRun := s.IntN(6) == 0
	if dryRun {
		args = append(args, "--dry-run", "--output", pickOne(s.Rand, "text", "json"))
	}
	s.run(value, args, code, func(want map[string]map[string]any, after *tree.Tree, files fstest.MapFS) {
		if dryRun {
			return
		}
		secret := after.Find("", "Secret", target.namespace, target.name)
		id := "clusters/home " + secret.Ref().String()
		if want[id] == nil { // A new Secret may bring its namespace.
			want[id] = comparableForm(after, secret)
			want[id]["data"] = map[string]string{}
			for _, o := range []*tree.Object{after.Find("", "Namespace", "", target.namespace), secret.Owner.Definition} {
				if name := "clusters/home " + o.Ref().String(); target.namespace == "fresh" && want[name] == nil {
					want[name] = comparableForm(after, o)
				}
			}
		}
		want[id]["data"].(map[string]string)[key] = value
		if substitutes && target.name == "settings" && key == "password" {
			want["clusters/home ConfigMap default/site"]["data"] = map[string]string{"url": "db-" + value}
		}
		content := files[secret.File].Data
		values, _ := after.Data(secret.Ref())
		for name, value := range values {
			s.equal("whether "+secret.File+" shows "+name, shows(string(content), value), false)
		}
		if !s.ruleHasGuest {
			pipelinetest.Lacks(s.t, string(content), s.guest.String())
		}
	})
}

// rotate replaces the cluster's key, or takes the guest out, or does both.
func (s *sweep) rotate() {
	next, args := s.home, []string{"rotate", "--wait=none"}
	removes := s.ruleHasGuest && s.IntN(3) > 0
	if removes {
		args, s.ruleHasGuest = append(args, "--remove-recipient", s.guest.String()), false
	}
	if !removes || s.IntN(2) == 0 {
		next = pipelinetest.NewKey(s.t)
		args, s.hidden = append(args, "--new-age-key-file", s.keyFile(next)), append(s.hidden, privateHalf(next))
	}
	s.run("", args, 0, func(_ map[string]map[string]any, after *tree.Tree, _ fstest.MapFS) {
		for _, file := range after.Ciphertext() {
			s.equal("whether the cluster's key opens "+file.File, slices.Contains(file.Recipients, next.String()), true)
			if !s.ruleHasGuest {
				s.equal("whether the guest opens "+file.File, slices.Contains(file.Recipients, s.guest.String()), false)
			}
		}
	})
	s.home = next
}

// run checks all that has to hold after any command. On success, expect changes
// the objects as they were into those that the command was asked for.
func (s *sweep) run(stdin string, args []string, code int, expect func(map[string]map[string]any, *tree.Tree, fstest.MapFS)) {
	want, _, before := s.render()
	notes := s.comments(before)
	command := "secrets " + strings.Join(args, " ")
	output := s.exits(code, stdin, command+" --age-key-file "+s.keyFile(s.home)).Text
	got, home, files := s.render()
	if code == 0 && expect != nil {
		expect(want, home, files)
	}
	s.equal("the objects after "+command, got, want)
	s.equal("the comments after "+command, s.comments(files), notes)
	everything := s.Repo.Objects(s.t) + output
	for _, text := range s.hidden {
		if shows(everything, text) {
			s.t.Errorf("after %s, git or the output shows %s\n%s", command, text, output)
		}
	}
}

func (s *sweep) equal(what string, got, want any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (s *sweep) clustersKeys() secrets.Keyring {
	return keyring.InSecret(nested.Bytes(s.Cluster.Get("Secret", "flux-system", "sops-age")))
}

// render gives the objects of both clusters, each decrypted with only the keys
// that its Flux has. All their files must open.
func (s *sweep) render() (objects map[string]map[string]any, home *tree.Tree, files fstest.MapFS) {
	objects, files = map[string]map[string]any{}, s.head()
	for _, cluster := range []string{"clusters/attic", "clusters/home"} {
		keys := s.attic
		if cluster == "clusters/home" {
			keys = s.clustersKeys()
		}
		home = tree.Render(files, tree.Options{Path: cluster, Keys: keys})
		for _, file := range home.Ciphertext() {
			s.equal("whether "+cluster+" opens "+file.File, file.Opened, true)
		}
		for _, o := range home.Objects() {
			objects[cluster+" "+o.Ref().String()] = comparableForm(home, o)
		}
	}
	return objects, home, files
}

// head reads the branch with one call of git.
func (s *sweep) head() fstest.MapFS {
	files := fstest.MapFS{}
	archive := tar.NewReader(strings.NewReader(s.Repo.Git(s.t, "archive", "HEAD")))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		content, readErr := io.ReadAll(archive)
		if err = errors.Join(err, readErr); err != nil {
			s.t.Fatal(err)
		}
		if header.Typeflag == tar.TypeReg {
			files[header.Name] = &fstest.MapFile{Data: content}
		}
	}
}

// comparableForm has the values of a Secret or ConfigMap under data, as text.
func comparableForm(t *tree.Tree, o *tree.Object) map[string]any {
	form := maps.Clone(o.Object)
	if o.GetKind() == "Secret" || o.GetKind() == "ConfigMap" {
		delete(form, "stringData")
		form["data"], _ = t.Data(o.Ref())
	}
	return form
}

var sweepComment = regexp.MustCompile(`# private\w+`)

// comments opens every sops file, whether or not Flux reads it, and lists its comments.
func (s *sweep) comments(files fstest.MapFS) (all []string) {
	keys := s.clustersKeys().Merge(s.attic)
	for _, file := range rekey.Find(files) {
		plain, err := keys.Decrypt(file.Data, file.Format)
		if err != nil {
			s.t.Errorf("no key opens %s: %v", file.Name, err)
		}
		all = append(all, sweepComment.FindAllString(string(plain), -1)...)
	}
	slices.Sort(all)
	return all
}
