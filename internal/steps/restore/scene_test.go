package restore

import (
	"bytes"
	"compress/gzip"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/backup/hold"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/lab/kubeapi"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
)

func TestMain(m *testing.M) {
	patience.sweep, patience.guard, patience.pod, patience.claim, patience.volume = 5*time.Millisecond, 0, 0, 0, 0
	time.Local = time.FixedZone("CET", 3600)
	os.Exit(m.Run())
}

const addonYAML = `
apiVersion: v1
kind: Namespace
metadata: {name: pilotlight-backup, labels: {pod-security.kubernetes.io/enforce: privileged}}
---
apiVersion: v1
kind: Secret
metadata: {name: backup-store, namespace: pilotlight-backup}
stringData: {RESTIC_REPOSITORY: "s3:https://s3.example.com/home", RESTIC_PASSWORD: open-sesame}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup, namespace: pilotlight-backup}
spec: {schedule: "0 3 * * *", jobTemplate: {spec: {template: {spec: {containers: [{name: restic, image: restic, env: [{name: CLUSTER_NAME, value: home}]}]}}}}}
`

const appsYAML = `
apiVersion: v1
kind: Namespace
metadata: {name: apps}
`

// taken is a snapshot, as the table describes it.
type taken struct {
	// claim is NAMESPACE/NAME, or empty for Secrets. The ID is made of name.
	name, claim string
	// day is in May 2026, and is the run.
	day int
	// cluster defaults to old, whose name is home and which was made in April.
	cluster, clusterName string
	born                 int
	tags                 []string
	secrets              []corev1.Secret
}

func idOf(name string) string { return fmt.Sprintf("%x%064d", name, 0)[:64] }

func may(day int) time.Time { return time.Date(2026, 5, day, 3, 0, 30, 0, time.UTC) }

func (s taken) line() string {
	kind, files := backup.Volume, 3
	if s.claim == "" {
		kind, files = backup.Secrets, len(s.secrets)
	}
	cluster, name := "old", "home"
	if s.cluster != "" {
		cluster = s.cluster
	}
	if s.clusterName != "" {
		name = s.clusterName
	}
	line, _ := json.Marshal(fields{"snapshot": fields{"id": idOf(s.name), "time": may(s.day), "hostname": name, "tags": append([]string{
		"pilotlight", "good", "kind=" + string(kind), "claim=" + s.claim, "cluster=" + cluster, "born=" + may(s.born).Add(-time.Hour).Format(time.RFC3339),
		fmt.Sprint("run=", cluster, s.day), fmt.Sprint("files=", files), "bytes=1572864",
	}, s.tags...)}})
	return string(line) + "\n"
}

// scene is a fake cluster that plays the policy's trial, the scripts and the binding of claims.
type scene struct {
	*pipelinetest.Scene
	t *testing.T

	store []taken
	// fails has the log of a script that fails, by "list" or by the claim.
	fails map[string]string
	// during is called while a claim's volume is restored.
	during func(claim string, job *batchv1.Job)

	mu sync.Mutex
	// files has the name of the snapshot that a volume holds, by its folder or twin.
	files map[string]string
	// claims are those that have been made.
	claims []string
}

const (
	failsUntouched = `{"failure":{"cause":"unreachable","message":"connection refused"}}` + "\n"
	failsMidway    = `{"touched":true}` + "\n" + `{"failure":{"cause":"store-full"}}` + "\n"
	half           = "half"
)

func start(t *testing.T, flux pipelinetest.FluxState, store ...taken) *scene {
	world := pipelinetest.World{Flux: flux, Files: map[string]string{"clusters/home/backup.yaml": addonYAML, "clusters/home/apps.yaml": appsYAML}}
	if flux == pipelinetest.FluxUp {
		world.Objects = addonYAML
	}
	return startIn(t, world, store...)
}

func startIn(t *testing.T, world pipelinetest.World, store ...taken) *scene {
	s := &scene{Scene: world.Start(t), t: t, store: store, fails: map[string]string{}, files: map[string]string{}}
	s.PlayJobs(s.playScript)
	front := httptest.NewServer(http.HandlerFunc(s.serve))
	t.Cleanup(front.Close)
	config, err := os.ReadFile(s.Kubeconfig)
	if err = errors.Join(err, os.WriteFile(s.Kubeconfig, bytes.ReplaceAll(config, []byte(s.Cluster.URL), []byte(front.URL)), 0o600)); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *scene) serve(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && r.URL.Query().Has("dryRun") && path.Base(r.URL.Path) == "persistentvolumeclaims" {
		if rules := nested.Maps(s.Cluster.Get(hold.Policy.Kind, "", hold.Policy.Name), "spec", "validations"); len(rules) > 0 {
			kubeapi.Answer(w, nil, apierrors.NewBadRequest(nested.Text(rules[len(rules)-1], "message")))
		} else {
			kubeapi.Answer(w, fields{"apiVersion": "v1", "kind": kindClaim}, nil)
		}
		return
	}
	if r.Method == http.MethodGet && path.Base(r.URL.Path) == "persistentvolumeclaims" {
		s.bindClaims()
	}
	s.Cluster.ServeHTTP(w, r)
	if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/jobs/") {
		if namespace, name := strings.Split(r.URL.Path, "/")[5], path.Base(r.URL.Path); s.Cluster.Get("Pod", namespace, name) != nil {
			s.Cluster.Delete("Pod", namespace, name)
		}
	}
}

// bindClaims binds those that name their volume, and are released or not held.
func (s *scene) bindClaims() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.claims {
		claim := s.claim(name)
		if claim != nil && nested.Text(claim, "spec", "volumeName") != "" && (claim.GetAnnotations()[hold.ReleaseAnnotation] == string(claim.GetUID()) || !slices.Contains(s.held(), name)) {
			s.Cluster.Put(claimYAML(name, "status: {phase: Bound}"))
		}
	}
}

func (s *scene) playScript(job *batchv1.Job) pipelinetest.Pod {
	pod, env := job.Spec.Template.Spec, map[string]string{}
	for _, variable := range pod.Containers[0].Env {
		env[variable.Name] = variable.Value
	}
	snapshot, _ := sets.Find(s.store, func(each taken) bool { return idOf(each.name) == env["SNAPSHOT"] })
	script := pod.Containers[0].Command[3]
	if script == "restore" && s.during != nil {
		s.during(env["CLAIM"], job)
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	var place string
	if volume, found := sets.Find(pod.Volumes, func(v corev1.Volume) bool { return v.Name == "volume" }); found && volume.HostPath != nil {
		place = volume.HostPath.Path
	} else if found && volume.PersistentVolumeClaim != nil {
		place = nested.Text(s.Cluster.Get(kindVolume, "", volume.PersistentVolumeClaim.ClaimName), "spec", "csi", "volumeHandle")
	}
	if log := s.fails[script] + s.fails[env["CLAIM"]]; log != "" {
		if log == failsMidway {
			s.files[place] = half
		}
		return pipelinetest.Pod{Log: log, ExitCode: 1}
	}
	switch had := s.files[place]; {
	case script == "list":
		return pipelinetest.Pod{Log: strings.Join(sets.Map(s.store, taken.line), "") + `{"result":{}}`}
	case script == "secrets":
		return pipelinetest.Pod{Log: s.seal(job, snapshot.secrets)}
	case script == "empty" && had == half:
		delete(s.files, place)
		fallthrough
	case script == "empty":
		return pipelinetest.Pod{}
	case had != "" && had != half && env["BEFORE_TAGS"] == "":
		return pipelinetest.Pod{Log: `{"result":{"occupied":true}}`}
	case place != "":
		s.files[place] = snapshot.name
	}
	return pipelinetest.Pod{Log: `{"touched":true}` + "\n" + `{"result":{"files":3}}`}
}

func (s *scene) seal(job *batchv1.Job, secrets []corev1.Secret) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	secret := s.Cluster.Get("Secret", job.Namespace, job.Spec.Template.Spec.Volumes[0].Secret.SecretName)
	pad, err := base64.StdEncoding.DecodeString(nested.Text(secret, "data", "pad"))
	if err := errors.Join(err, json.NewEncoder(writer).Encode(corev1.SecretList{Items: secrets}), writer.Close()); err != nil {
		s.t.Error(err)
	}
	sealed := packed.Bytes()
	subtle.XORBytes(sealed, sealed, pad)
	return fmt.Sprintf("{\"sealed\":%q}\n{\"result\":{\"bytes\":%d}}", hex.EncodeToString(sealed), len(sealed))
}

func saved(name, password string, annotations map[string]string) corev1.Secret {
	namespace, name, _ := strings.Cut(name, "/")
	return corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: annotations}, Data: map[string][]byte{"password": []byte(password)}}
}

func claimYAML(name, more string) string {
	namespace, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: %s, name: %s}, %s}", namespace, name, more)
}

func (s *scene) claim(name string) *unstructured.Unstructured {
	namespace, name, _ := strings.Cut(name, "/")
	return s.Cluster.Get(kindClaim, namespace, name)
}

func (s *scene) makeClaim(name string) {
	s.Cluster.Put(claimYAML(name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.claims = sets.Add(s.claims, name)
}

// provision makes a claim, and a volume for it that is the folder /volume on the node pi.
func (s *scene) provision(name, volume string) {
	s.provisionAs(name, volume, fmt.Sprintf("local: {path: /%s}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [pi]}]}]}}", volume))
}

func (s *scene) provisionAs(name, volume, source string) {
	s.makeClaim(name)
	claim := s.claim(name)
	s.Cluster.Put(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: %s, name: %s, uid: %q}, %s}}`,
		volume, claim.GetNamespace(), claim.GetName(), claim.GetUID(), source))
}

// living makes a claim that is bound, has files, and is used by a pod of the ReplicaSet volume.
func (s *scene) living(name, volume, files string) {
	s.provision(name, volume)
	s.Cluster.Put(claimYAML(name, "spec: {volumeName: "+volume+"}, status: {phase: Bound}"))
	s.files["/"+volume] = files
	namespace, name, _ := strings.Cut(name, "/")
	spec := fmt.Sprintf("{nodeName: pi, volumes: [{name: data, persistentVolumeClaim: {claimName: %s}}]}", name)
	s.Cluster.Put(fmt.Sprintf(`{apiVersion: apps/v1, kind: ReplicaSet, metadata: {namespace: %[1]s, name: %[2]s}, spec: {replicas: 1, template: {spec: %[3]s}}, status: {readyReplicas: 1}}
---
{apiVersion: v1, kind: Pod, metadata: {namespace: %[1]s, name: %[2]s, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[2]s, uid: a, controller: true}]}, spec: %[3]s}`,
		namespace, volume, spec))
}

func (s *scene) held() (names []string) {
	var record hold.Record
	if policy := s.Cluster.Get(hold.Policy.Kind, "", hold.Policy.Name); policy != nil {
		if err := json.Unmarshal([]byte(policy.GetAnnotations()["pilotlight.sh/held-claims"]), &record); err != nil {
			s.t.Error(err)
		}
	}
	return sets.Map(record.Claims, hold.Claim.String)
}

// up runs Step. In place of Flux it calls makes once, and is ready when all claims are bound.
func (s *scene) up(opts Options, makes func()) *pipelinetest.Outcome {
	s.t.Helper()
	once := sync.OnceFunc(func() {
		if makes != nil {
			makes()
		}
	})
	opts.AwaitTree = func(ctx plan.WriteContext, _ *pipeline.Snapshot) error {
		once()
		return until(ctx, func() (bool, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return !slices.ContainsFunc(s.claims, func(name string) bool { return nested.Text(s.claim(name), "status", "phase") != "Bound" }), nil
		})
	}
	return s.Run(Step(opts))
}

// startFlux makes the cluster one that is no longer new.
func (s *scene) startFlux() {
	s.Cluster.Put(addonYAML + "---\n{apiVersion: fluxcd.controlplane.io/v1, kind: FluxInstance, metadata: {namespace: flux-system, name: flux}}")
}

func (s *scene) equal(what string, got, want any) {
	s.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type volumes = map[string]string

// has asserts the files of all volumes, and which claims are still held.
func (s *scene) has(files volumes, held ...string) {
	s.t.Helper()
	s.equal("the volumes' files", s.files, files)
	s.equal("the held claims", s.held(), held)
	if binding := s.Cluster.Get(hold.Binding.Kind, "", hold.Binding.Name); (binding != nil) != (len(held) > 0) {
		s.t.Errorf("with %d held claims, the policy's binding is %v", len(held), binding)
	}
}

func (s *scene) volume(name string, path ...string) string {
	return nested.Text(s.Cluster.Get(kindVolume, "", name), path...)
}
