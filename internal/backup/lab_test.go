//go:build lab

package backup

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/poly1305" //nolint:staticcheck // restic's key files are signed with it.
	"golang.org/x/crypto/scrypt"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

const password = "correct horse"

// site is a lab with the add-on, and no Flux.
type site struct {
	*lab.Lab
	t     testing.TB
	kube  *kubernetes.Clientset
	store Store
}

func newSite(t testing.TB) *site {
	l := lab.Start(t)
	s := &site{Lab: l, t: t, kube: kubernetes.NewForConfigOrDie(l.RESTConfig())}
	login := map[string][]byte{}
	for _, variable := range l.Store.Login() {
		name, value, _ := strings.Cut(variable, "=")
		login[name] = []byte(value)
	}
	s.use(l.Store.Repository, login)
	return s
}

func (s *site) run(t *testing.T, name string, test func(*testing.T, *site)) {
	t.Run(name, func(t *testing.T) { test(t, &site{Lab: s.For(t), t: t, kube: s.kube, store: s.store}) })
}

func (s *site) use(address string, login map[string][]byte) {
	values, err := StoreValues(address, password, login)
	must(s.t, err)
	s.store = Store{Values: values}
	s.install()
}

// install applies the add-on. Each pair of edits is a text in the scripts and what replaces it.
func (s *site) install(edits ...string) {
	s.t.Helper()
	text := ScriptsYAML()
	for i := 0; i < len(edits); i += 2 {
		if strings.Count(text, edits[i]) != 1 {
			s.t.Fatalf("the scripts do not have %q once", edits[i])
		}
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	parts, err := manifests.MustLoadRecipe("backup", os.DirFS("../steps/addon/backup")).Render(manifests.Addon{}, map[string]string{
		"schedule": "0 0 29 2 *", "backup-image": Image, "cluster-name": "home", "scripts": text, "repository-volume": VolumeYAML(s.store.Address()),
	})
	must(s.t, err)
	secret, err := json.Marshal(corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: StoreSecret}, Data: s.store.Values,
	})
	must(s.t, err)
	documents := []string{"# The add-on"}
	for _, file := range parts[0].Files {
		if file.Path == "namespace.yaml" {
			documents[0] = string(file.Content)
		} else if !strings.HasSuffix(file.Path, ".sops.yaml") {
			documents = append(documents, string(file.Content))
		}
	}
	s.Apply(strings.Join(append(documents, string(secret)), "\n---\n"))
}

// initCheaply creates a repository in a folder, with a key that restic
// opens at once. With its own, each of a test's many calls takes half a second.
func (s *site) initCheaply(dir string) {
	random := func(n int) []byte { b := make([]byte, n); _, _ = rand.Read(b); return b }
	seal := func(key []byte, value any) []byte {
		text, err := json.Marshal(value)
		must(s.t, err)
		nonce, macKey, mac := random(16), [32]byte{}, [16]byte{}
		encrypter, _ := aes.NewCipher(key[:32])
		signer, _ := aes.NewCipher(key[32:48])
		cipher.NewCTR(encrypter, nonce).XORKeyStream(text, text)
		copy(macKey[:], key[48:])
		signer.Encrypt(macKey[16:], nonce)
		poly1305.Sum(&mac, text, &macKey)
		return append(append(nonce, text...), mac[:]...)
	}
	master, salt := random(64), random(64)
	user, err := scrypt.Key([]byte(password), salt, 16, 1, 1, 64)
	must(s.t, err)
	key, err := json.Marshal(map[string]any{"kdf": "scrypt", "N": 16, "r": 1, "p": 1, "salt": salt, "data": seal(user, map[string]any{
		"encrypt": master[:32], "mac": map[string]any{"k": master[32:48], "r": master[48:]},
	})})
	must(s.t, err)
	s.write(dir, map[string]string{
		fmt.Sprintf("keys/%x", sha256.Sum256(key)): string(key),
		"config": string(seal(master, map[string]any{"version": 2, "id": fmt.Sprintf("%x", random(32)), "chunker_polynomial": "3da3358b4dc173"})),
	})
}

func (s *site) write(dir string, files map[string]string) {
	for name, content := range files {
		must(s.t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(s.t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
}

// app starts the pod NAMESPACE/app, with each claim at /CLAIM, and gives the claims' folders.
func (s *site) app(namespace, image, command string, claims ...string) (folders []string) {
	text, mounts, volumes := "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+namespace+"}\n", "", ""
	for _, claim := range claims {
		text += fmt.Sprintf("---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {namespace: %s, name: %s}\n"+
			"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n", namespace, claim)
		mounts += fmt.Sprintf("{name: %s, mountPath: /%[1]s},", claim)
		volumes += fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}},", claim)
	}
	s.Apply(text + fmt.Sprintf("---\napiVersion: v1\nkind: Pod\nmetadata: {namespace: %s, name: app}\nspec: {terminationGracePeriodSeconds: 0, "+
		"containers: [{name: app, image: %q, command: [sh, -ec, %q], volumeMounts: [%s]}], volumes: [%s]}\n", namespace, image, command, mounts, volumes))
	for _, claim := range claims {
		folders = append(folders, s.VolumeDir(namespace, claim))
	}
	s.awaitPod(namespace, metav1.ListOptions{}, corev1.PodRunning)
	return folders
}

// retire stops a namespace's pods, and takes its claims out of later backups.
func (s *site) retire(namespace string) {
	s.Kubectl("annotate", "namespace", namespace, Annotation+"=false")
	s.Kubectl("delete", "pods", "--all", "--wait=false", "-n", namespace)
}

func (s *site) awaitPod(namespace string, which metav1.ListOptions, phases ...corev1.PodPhase) (pod corev1.Pod) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("a pod in %s to be %s", namespace, phases), func() error {
		pods, err := s.kube.CoreV1().Pods(namespace).List(s.t.Context(), which)
		for _, pod = range cmp.Or(pods, &corev1.PodList{}).Items {
			for _, phase := range phases {
				if pod.Status.Phase == phase {
					return nil
				}
			}
		}
		return cmp.Or(err, fmt.Errorf("the last is %+v", pod.Status))
	})
	return pod
}

func (s *site) create(job *batchv1.Job) metav1.ListOptions {
	job, err := s.kube.BatchV1().Jobs(Namespace).Create(s.t.Context(), job, metav1.CreateOptions{})
	must(s.t, err)
	return metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "=" + job.Name}
}

func (s *site) logOf(job metav1.ListOptions) (lines []string, succeeded bool) {
	s.t.Helper()
	pod := s.awaitPod(Namespace, job, corev1.PodSucceeded, corev1.PodFailed)
	log, err := s.kube.CoreV1().Pods(Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(s.t.Context())
	must(s.t, err)
	lines = strings.Split(strings.TrimSpace(string(log)), "\n")
	for _, line := range lines {
		if !json.Valid([]byte(line)) || strings.HasPrefix(line, `{"failure"`) {
			s.t.Logf("%s: %s", pod.Name, line)
		}
	}
	return lines, pod.Status.Phase == corev1.PodSucceeded
}

func (s *site) startTask(task Task) metav1.ListOptions {
	_, err := s.kube.CoreV1().Secrets(Namespace).Create(s.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: task.SecretName}, Data: task.Secret}, metav1.CreateOptions{})
	must(s.t, err)
	return s.create(task.Job)
}

func (s *site) do(task Task) []string {
	s.t.Helper()
	lines, _ := s.logOf(s.startTask(task))
	return lines
}

func (s *site) startBackup(options NowOptions) metav1.ListOptions {
	cronJob, err := s.kube.BatchV1().CronJobs(Namespace).Get(s.t.Context(), CronJob, metav1.GetOptions{})
	must(s.t, err)
	return s.create(Now(cronJob, options))
}

func (s *site) reportOf(job metav1.ListOptions) Report {
	s.t.Helper()
	lines, succeeded := s.logOf(job)
	r, err := ReadReport(lines)
	must(s.t, err)
	if succeeded != (r.Err() == nil) {
		s.t.Fatalf("the Job's success is %t, and its report says %v", succeeded, r.Err())
	}
	return r
}

// backUp must succeed.
func (s *site) backUp() Report {
	s.t.Helper()
	r := s.reportOf(s.startBackup(NowOptions{}))
	must(s.t, r.Err())
	return r
}

func (r Report) of(namespace, claim string) ClaimReport {
	for _, c := range r.Claims {
		if c.Namespace == namespace && c.Claim == claim {
			return c
		}
	}
	return ClaimReport{}
}

func (s *site) catalog() Catalog {
	s.t.Helper()
	catalog, err := ReadCatalog(s.do(s.store.List()))
	must(s.t, err)
	return catalog
}

func (s *site) latest(namespace, claim string) Snapshot {
	s.t.Helper()
	snapshot, ok := s.catalog().Of(namespace, claim).Latest()
	if !ok {
		s.t.Fatalf("%s/%s has no good snapshot", namespace, claim)
	}
	return snapshot
}

// newFolder is an empty one on the node.
func (s *site) newFolder() string {
	folder, err := os.MkdirTemp(s.NodeRoot("lab"), "restored")
	must(s.t, err)
	return folder
}

func into(folder string) corev1.VolumeSource { return hostPath(folder, corev1.HostPathDirectory) }

// restore must succeed, and gives the new folder.
func (s *site) restore(snapshot Snapshot) string {
	s.t.Helper()
	folder := s.newFolder()
	_, err := ReadRestore(s.do(s.store.Restore(RestoreOptions{Snapshot: snapshot, Target: into(folder)})))
	must(s.t, err)
	return folder
}

// describe gives all that a restore has to bring back, a file a line.
func describe(t testing.TB, folder string) string {
	var text strings.Builder
	must(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSocket {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, readErr := os.ReadFile(path)
			content, err = fmt.Sprintf("%.6x", sha256.Sum256(data)), readErr
		}
		if entry.Type() != fs.ModeSymlink {
			content += " " + info.ModTime().Format(time.DateTime)
		}
		owner := info.Sys().(*syscall.Stat_t)
		fmt.Fprintf(&text, "%q %s %d:%d %s\n", strings.TrimPrefix(path, folder), info.Mode(), owner.Uid, owner.Gid, content)
		return err
	}))
	return text.String()
}

func wantSame(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got\n%swant\n%s", got, want)
	}
}

func wantCause(t testing.TB, err error, want Cause) {
	t.Helper()
	if CauseOf(err) != want {
		failure, _ := errors.AsType[*Failure](err)
		t.Errorf("got %v (%+v), want the cause %s", err, cmp.Or(failure, &Failure{}).Message, want)
	}
}
