package restore

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/backup"
	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/machine"
	"github.com/pilotlight-sh/pilotlight/internal/lab/testkeys"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline"
	"github.com/pilotlight-sh/pilotlight/internal/pipeline/pipelinetest"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/internal/steps/seed"
)

var (
	monday  = taken{name: "monday", claim: "apps/data", day: 4}
	tuesday = taken{name: "tuesday", claim: "apps/data", day: 5}
	photos  = taken{name: "photos", claim: "apps/photos", day: 5}
)

func TestWhichSnapshotARebuildTakes(t *testing.T) {
	successor := taken{name: "successor", claim: "apps/data", day: 7, cluster: "new", born: 6}
	rival := taken{name: "rival", claim: "apps/data", day: 6, cluster: "test", born: 2}
	second := func(context.Context, string, []string) (int, error) { return 1, nil }
	for name, row := range map[string]struct {
		store []taken
		opts  Options
		// gets is the snapshot. Without one, the run has to fail.
		gets string
		says []string
	}{
		"the latest":                    {store: []taken{monday, tuesday}, gets: "tuesday", says: []string{"Restore apps/data: 1.5 MiB from 2026-05-05 04:00 CET"}},
		"not what a restore replaced":   {store: []taken{monday, {name: "bad", claim: "apps/data", day: 5, tags: []string{"before-restore"}}}, gets: "monday"},
		"that of the cluster's rebuild": {store: []taken{tuesday, successor}, gets: "successor"},
		"that of an earlier cluster, for a claim that its rebuild never had": {
			store: []taken{tuesday, {name: "other", claim: "apps/other", day: 7, cluster: "new", born: 6}}, gets: "tuesday",
		},
		"after a start from empty, it names the older data": {
			store: []taken{tuesday, {name: "empty", claim: "apps/data", day: 7, cluster: "new", born: 6, tags: []string{"claim-uid=2"}}},
			gets:  "empty", says: []string{"it once started over", "backup restore apps/data --at " + idOf("tuesday")[:8]},
		},
		"an earlier cluster, by its UID":  {store: []taken{tuesday, successor}, opts: Options{From: "ol"}, gets: "tuesday"},
		"the last cluster of a name":      {store: []taken{tuesday, successor}, opts: Options{From: "home"}, gets: "successor"},
		"two clusters, and nobody to ask": {store: []taken{tuesday, rival}, says: []string{"2 clusters have written", "old  home", "--restore-from test"}},
		"two clusters, and an answer":     {store: []taken{tuesday, rival}, opts: Options{Choose: second}, gets: "tuesday"},
		"two clusters, and the flag":      {store: []taken{tuesday, rival}, opts: Options{From: "test"}, gets: "rival"},
		"two clusters of the named name":  {store: []taken{tuesday, rival}, opts: Options{From: "home"}, says: []string{"2 clusters have written"}},
		"a cluster that is not there":     {store: []taken{tuesday}, opts: Options{From: "moon"}, says: []string{`"moon" is no cluster`, "old  home"}},
		"only another cluster's":          {store: []taken{{name: "x", claim: "apps/data", day: 5, clusterName: "staging"}}, says: []string{"is called home, and only others"}},
		"another cluster has written since": {
			store: []taken{tuesday, {name: "x", claim: "apps/data", day: 7, cluster: "new", clusterName: "staging", born: 6}}, says: []string{"2 clusters have written"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, pipelinetest.FluxInGit, row.store...)
			outcome := s.up(row.opts, func() { s.provision("apps/data", "a") }).Said(row.says...).NeverSaid("open-sesame")
			if row.gets == "" {
				outcome.Failed(report.Failed)
				s.has(volumes{})
				return
			}
			outcome.Succeeded()
			s.equal("the files", s.files, volumes{"/a": row.gets})
			s.equal("the claim's origin", s.claim("apps/data").GetAnnotations()[backup.RestoredFromAnnotation], idOf(row.gets))
		})
	}
}

func TestRebuild(t *testing.T) {
	both := func(s *scene) func() {
		return func() { s.provision("apps/data", "a"); s.provision("apps/photos", "b") }
	}
	for name, story := range map[string]func(*testing.T, *scene){
		"each claim is held until its volume is whole, and a re-run does nothing": func(_ *testing.T, s *scene) {
			s.during = func(claim string, job *batchv1.Job) {
				volume := map[string]string{"apps/data": "a", "apps/photos": "b"}[claim]
				s.equal("the claim's phase", nested.Text(s.claim(claim), "status", "phase"), "")
				s.equal("the reclaim policy meanwhile", s.volume(volume, "spec", "persistentVolumeReclaimPolicy"), "Retain")
				s.equal("the Job's node", job.Spec.Template.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, onNode("pi"))
			}
			s.up(Options{}, both(s)).Succeeded().Said("3.0 MiB in 2 volumes")
			s.has(volumes{"/a": "tuesday", "/b": "photos"})
			s.equal("the reclaim policy", s.volume("a", "spec", "persistentVolumeReclaimPolicy"), "Delete")
			s.equal("the volume's marks", len(s.Cluster.Get(kindVolume, "", "a").GetAnnotations()), 0)
			s.startFlux()
			s.up(Options{}, nil).WroteNothing()
		},
		"a dry run starts no Job": func(_ *testing.T, s *scene) {
			s.DryRun = true
			s.up(Options{}, nil).Succeeded().Said("it reads which snapshots s3:https://s3.example.com/home has").Untouched()
		},
		"a store that cannot be reached stops the run before Flux": func(t *testing.T, s *scene) {
			s.fails["list"] = failsUntouched
			flux := pipeline.Funcs{Plans: func(context.Context, *pipeline.Snapshot) (plan.Plan, error) {
				return plan.Plan{{Apply: func(plan.WriteContext) error { t.Error("Flux was started"); return nil }}}.In(plan.Flux), nil
			}}
			s.Run(Step(Options{}), flux).Failed(report.Failed, "s3.example.com/home", "cannot be reached", "connection refused", "only --no-restore")
		},
		"the store's password is concealed, in case restic quotes it": func(_ *testing.T, s *scene) {
			var concealed atomic.Bool
			s.Sink = func(event report.Event) {
				if secret, ok := event.(report.Secret); ok && secret.Value == "open-sesame" {
					concealed.Store(true)
				}
			}
			s.fails["list"] = failsUntouched
			s.up(Options{}, nil).Failed(report.Failed)
			s.equal("it is concealed", concealed.Load(), true)
		},
		"a volume with files is not overwritten": func(_ *testing.T, s *scene) {
			s.files["/a"] = "newer"
			s.up(Options{}, both(s)).Succeeded().Said("apps/data: its volume has files already")
			s.has(volumes{"/a": "newer", "/b": "photos"})
		},
		"a claim that is bound already is left alone": func(_ *testing.T, s *scene) {
			s.living("apps/data", "a", "mine")
			s.up(Options{}, func() { s.provision("apps/photos", "b") }).Succeeded().Said("apps/data has a volume already", "backup restore apps/data")
			s.has(volumes{"/a": "mine", "/b": "photos"})
		},
		"one failure holds only its own claim, and the next run finishes": func(_ *testing.T, s *scene) {
			s.fails["apps/data"] = failsMidway
			s.up(Options{}, both(s)).Failed(report.Failed, "cannot restore the claim apps/data", "stays stopped")
			s.has(volumes{"/a": half, "/b": "photos"}, "apps/data")
			s.startFlux()
			status := report.Snapshot{Ready: true}
			if err := describeHolds(s.t.Context(), s.Connect(), &status); err != nil || status.Ready || len(status.Holds) != 1 || status.Causes[0].Name != "data" {
				s.t.Errorf("the status is %+v, %v", status, err)
			}
			clear(s.fails)
			s.up(Options{}, nil).Wrote("update PersistentVolumeClaim apps/data")
			s.has(volumes{"/a": "tuesday", "/b": "photos"})
		},
		"giving up empties half a volume": func(_ *testing.T, s *scene) {
			s.fails["apps/data"] = failsMidway
			s.up(Options{}, both(s)).Failed(report.Failed)
			s.Run(Lift{}).Wrote("delete ValidatingAdmissionPolicy pilotlight-restore")
			s.has(volumes{"/b": "photos"})
			s.equal("the reclaim policy", s.volume("a", "spec", "persistentVolumeReclaimPolicy"), "Delete")
			s.Run(Lift{}).WroteNothing()
		},
		"after down has given a restore up, up says that the claim lacks its data": func(_ *testing.T, s *scene) {
			s.fails["apps/data"] = failsMidway
			s.up(Options{}, both(s)).Failed(report.Failed)
			s.Run(Lift{}).Succeeded()
			s.up(Options{}, nil).Succeeded().Said("backup restore apps/data").NeverSaid("backup restore apps/photos")
		},
		"a claim that Helm deletes and makes again gets the same volume": func(_ *testing.T, s *scene) {
			s.during = func(claim string, _ *batchv1.Job) {
				if claim == "apps/data" {
					s.Cluster.Delete(kindClaim, "apps", "data")
					s.provision("apps/data", "0-empty")
				}
			}
			s.up(Options{}, both(s)).Succeeded()
			s.has(volumes{"/a": "tuesday", "/b": "photos"})
			s.equal("the claim's volume", nested.Text(s.claim("apps/data"), "spec", "volumeName"), "a")
			s.equal("the volume's claim", s.volume("a", "spec", "claimRef", "uid"), string(s.claim("apps/data").GetUID()))
		},
		"a volume stays protected while its chart may be uninstalled": func(_ *testing.T, s *scene) {
			s.Cluster.Put("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {namespace: apps, name: db}}")
			notReady := report.Errorf(report.NotReady, "db is not ready").WithHint("wait")
			s.Run(Step(Options{AwaitTree: func(plan.WriteContext, *pipeline.Snapshot) error {
				if s.claim("apps/data") == nil {
					s.Cluster.Put("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: apps, name: data, labels: {helm.toolkit.fluxcd.io/name: db, helm.toolkit.fluxcd.io/namespace: apps}}}")
					both(s)()
				}
				return notReady
			}})).Failed(report.NotReady, "db is not ready")
			s.has(volumes{"/a": "tuesday", "/b": "photos"}, "apps/data")
			s.equal("the reclaim policy", s.volume("a", "spec", "persistentVolumeReclaimPolicy"), "Retain")
		},
		"a claim of the last backup that is not made stays held": func(_ *testing.T, s *scene) {
			s.up(Options{}, func() { s.provision("apps/data", "a") }).Succeeded().Said("nothing has made the claim apps/photos")
			s.has(volumes{"/a": "tuesday"}, "apps/photos")
			s.startFlux()
			s.Wait = pipeline.WaitTree
			s.up(Options{}, nil).WroteNothing()
			s.up(Options{}, func() { s.provision("apps/photos", "b") }).Succeeded()
			s.has(volumes{"/a": "tuesday", "/b": "photos"})
		},
		"a last run that saved only the Secrets lets no claim go": func(_ *testing.T, s *scene) {
			s.store = append(s.store, taken{name: "killed", day: 6})
			s.up(Options{}, func() { s.provision("apps/data", "a") }).Succeeded().Said("3.0 MiB in 2 volumes", "nothing has made the claim apps/photos")
			s.has(volumes{"/a": "tuesday"}, "apps/photos")
		},
		"a claim whose last backups have failed stays held": func(_ *testing.T, s *scene) {
			s.store = append(s.store, taken{name: "failing", claim: "blog/data", day: 1}, taken{name: "s5", day: 5, tags: []string{"has=apps/data", "has=blog/data"}})
			s.up(Options{}, both(s)).Succeeded().Said("nothing has made the claim blog/data")
			s.has(volumes{"/a": "tuesday", "/b": "photos"}, "blog/data")
		},
		"a claim that has opted out gets no old snapshot": func(_ *testing.T, s *scene) {
			s.store = append(s.store, taken{name: "s6", day: 6, tags: []string{"has=apps/data", "left-alone=apps/photos"}})
			s.up(Options{}, both(s)).Succeeded().Said("1.5 MiB in 1 volume", "apps/photos is not restored", "backup restore apps/photos")
			s.has(volumes{"/a": "tuesday"})
		},
		"a claim that was removed long ago is let go": func(_ *testing.T, s *scene) {
			s.store = append(s.store, taken{name: "gone", claim: "blog/data", day: 1})
			s.up(Options{}, both(s)).Succeeded().Said("the store keeps the data of the claim blog/data")
			s.has(volumes{"/a": "tuesday", "/b": "photos"})
		},
		"a claim with no pod gets a node, and fails the run while it has no volume": func(_ *testing.T, s *scene) {
			s.Run(Step(Options{AwaitTree: func(plan.WriteContext, *pipeline.Snapshot) error { s.makeClaim("apps/data"); return nil }})).
				Failed(report.NotReady, "apps/data", "is not back")
			s.equal("its node", s.claim("apps/data").GetAnnotations()[selectedNodeAnnotation], "pi")
			s.has(volumes{}, "apps/data", "apps/photos")
		},
		"a volume of a CSI driver is reached through a twin": func(t *testing.T, s *scene) {
			s.store = []taken{tuesday}
			s.up(Options{}, func() { s.provisionAs("apps/data", "a", "csi: {driver: driver.longhorn.io, volumeHandle: disk}") }).Succeeded()
			s.has(volumes{"disk": "tuesday"})
			if left, err := readStorage(t.Context(), s.Connect()); len(left.claims) != 1 || len(left.volumes) != 1 {
				t.Errorf("the cluster is left with %v, %v", left, err)
			}
		},
		"a folder whose node nothing names is not guessed at": func(_ *testing.T, s *scene) {
			s.Cluster.Put("{apiVersion: v1, kind: Node, metadata: {name: two}}")
			s.up(Options{}, func() { s.provisionAs("apps/data", "a", "hostPath: {path: /srv}") }).Failed(report.Failed, "does not say which node has its folder /srv")
		},
	} {
		t.Run(name, func(t *testing.T) { story(t, start(t, pipelinetest.FluxInGit, tuesday, photos)) })
	}
}

func TestSavedSecrets(t *testing.T) {
	chart := map[string]string{releaseName: "db", releaseNamespace: "apps"}
	filled := saved("apps/shell", "filled", nil)
	filled.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"}
	s := startIn(t, pipelinetest.World{
		Flux: pipelinetest.FluxInGit, Objects: "{apiVersion: v1, kind: Secret, metadata: {namespace: default, name: present}, stringData: {password: living}}",
		Files: map[string]string{"clusters/home/backup.yaml": addonYAML, "clusters/home/apps.yaml": appsYAML + `---
{apiVersion: v1, kind: Secret, metadata: {namespace: apps, name: in-git}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: apps, name: shell, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}}
---
{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {namespace: apps, name: db}, spec: {interval: 1h, chartRef: {kind: OCIRepository, name: db}}}
`}},
		taken{name: "s4", day: 4, secrets: []corev1.Secret{saved("apps/db", "of-the-volume", chart), saved("apps/tls", "expired", nil)}}, monday,
		taken{name: "s5", day: 5, secrets: []corev1.Secret{
			saved("apps/db", "too-new", chart), saved("apps/tls", "renewed", nil), saved("apps/in-git", "stale", nil),
			saved("default/present", "stale", nil), saved("removed/token", "stale", nil), filled,
		}})
	s.up(Options{}, func() {
		for name, want := range map[string]string{"apps/db": "of-the-volume", "apps/tls": "renewed", "apps/in-git": "", "apps/shell": "filled", "default/present": "living", "removed/token": ""} {
			namespace, name, _ := strings.Cut(name, "/")
			s.equal("when Flux starts, the Secret "+name, s.Cluster.Secret(namespace, name)["password"], want)
		}
		s.equal("Helm's marks", s.Cluster.Get("Secret", "apps", "db").GetAnnotations(), chart)
		s.provision("apps/data", "a")
	}).Succeeded().NeverSaid("of-the-volume", "renewed")
	s.has(volumes{"/a": "monday"})
}

func TestAPasswordThatHelmMakesAnewIsPutBack(t *testing.T) {
	const release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {namespace: apps, name: db}, status: %s}"
	password := saved("apps/db", "of-the-volume", nil)
	password.Labels = map[string]string{"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "apps"}
	s := start(t, pipelinetest.FluxInGit, taken{name: "s5", day: 5, secrets: []corev1.Secret{password}}, tuesday)
	s.during = func(string, *batchv1.Job) {
		s.Cluster.Delete("Secret", "apps", "db")
		s.Cluster.Put(`apiVersion: v1
kind: Pod
metadata: {namespace: apps, name: web, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: a, controller: true}]}
spec: {nodeName: pi, containers: [{name: web, envFrom: [{secretRef: {name: db}}]}]}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: apps, name: db}, stringData: {password: made-up}}`)
	}
	makes := sync.OnceFunc(func() { s.provision("apps/data", "a") })
	s.Run(Step(Options{AwaitTree: func(ctx plan.WriteContext, _ *pipeline.Snapshot) error {
		makes()
		return until(ctx, func() (bool, error) {
			if nested.Text(s.claim("apps/data"), "spec", "volumeName") == "" {
				return false, nil
			}
			s.equal("the password when the claim is released", s.Cluster.Secret("apps", "db")["password"], "of-the-volume")
			forced := nested.Text(s.Cluster.Get("HelmRelease", "apps", "db"), "metadata", "annotations", forceAnnotation)
			s.Cluster.Put(fmt.Sprintf(release, fmt.Sprintf(`{lastHandledForceAt: %q, conditions: [{type: Ready, status: "True"}]}`, forced)))
			return forced != "", nil
		})
	}})).Succeeded().NeverSaid("of-the-volume", "made-up")
	s.has(volumes{"/a": "tuesday"})
	s.equal("the Secret's marks", len(s.Cluster.Get("Secret", "apps", "db").GetAnnotations()), 0)
	if spares, err := readSpares(t.Context(), s.Connect()); len(spares) > 0 || err != nil || s.Cluster.Get("Pod", "apps", "web") != nil {
		t.Errorf("a spare, or the pod with the made-up password, is left: %v", err)
	}
}

func TestTheBackupBringsTheKeyOfSealedSecrets(t *testing.T) {
	pair := testkeys.NewSealing(t)
	var key corev1.Secret
	if err := yaml.Unmarshal([]byte(pair.Secret("kube-system", "sealing-key")), &key); err != nil {
		t.Fatal(err)
	}
	for name, secrets := range map[string][]corev1.Secret{"it has the key": {key}, "it has none": nil} {
		t.Run(name, func(t *testing.T) {
			s := startIn(t, pipelinetest.World{Flux: pipelinetest.FluxInGit, Files: map[string]string{
				"clusters/home/backup.yaml": addonYAML, "clusters/home/sealed.yaml": pair.SealedSecret(t, "default", "a"),
				"clusters/home/crd.yaml": pipelinetest.CRD("bitnami.com/v1alpha1", "SealedSecret"),
			}}, taken{name: "s5", day: 5, secrets: secrets})
			s.Run(seed.SealingKeys(false), Lift{}).Refused(report.Refused, "the key that opens them is neither")
			if outcome := s.Run(seed.SealingKeys(true), Step(Options{})); secrets == nil {
				outcome.Failed(report.Failed, "the key that opens them is neither")
			} else {
				outcome.Succeeded()
			}
		})
	}
}

func TestSurvivingFolders(t *testing.T) {
	const name, other = "pvc-00000000-0000-0000-0000-000000000001", "pvc-00000000-0000-0000-0000-000000000002"
	kept := machine.Folder{Node: "two", Path: "/storage/" + name + "_apps_data", Modified: may(6)}
	older := machine.Folder{Node: "three", Path: "/storage/" + other + "_apps_data", Modified: may(1)}
	for title, row := range map[string]struct {
		folders  []machine.Folder
		opts     Options
		noBackup bool
		files    string
		// gets are the folder's files afterwards. Without any, the run has to be refused.
		gets string
		code report.Code
		says string
	}{
		"it wins over a snapshot":       {folders: []machine.Folder{kept, {Node: "two", Path: "/storage/.pilotlight-backup"}}, files: "newer", gets: "newer", says: "survived on two"},
		"with no backup":                {folders: []machine.Folder{kept}, noBackup: true, files: "newer", gets: "newer", says: "survived on two"},
		"half a restore is done again":  {folders: []machine.Folder{kept}, files: half, gets: "tuesday"},
		"several, and nobody to ask":    {folders: []machine.Folder{older, kept}, code: report.Refused, says: "--restore-folder " + kept.String()},
		"several, and the flag":         {folders: []machine.Folder{older, kept}, opts: Options{Folders: []string{kept.String()}}, files: "newer", gets: "newer"},
		"a flag that names no folder":   {folders: []machine.Folder{kept}, opts: Options{Folders: []string{"two:/etc"}}, code: report.Usage, says: "not a volume's folder"},
		"several, the newest one first": {folders: []machine.Folder{older, kept}, opts: Options{Choose: func(context.Context, string, []string) (int, error) { return 0, nil }}, files: "newer", gets: "newer"},
	} {
		t.Run(title, func(t *testing.T) {
			world := pipelinetest.World{Flux: pipelinetest.FluxInGit}
			if !row.noBackup {
				world.Files = map[string]string{"clusters/home/backup.yaml": addonYAML}
			}
			s := startIn(t, world, tuesday)
			s.files[kept.Path] = row.files
			row.opts.Survivors = func(context.Context) ([]machine.Folder, error) { return row.folders, nil }
			outcome := s.up(row.opts, func() { s.provision("apps/data", "empty") }).Said(row.says)
			if row.gets == "" {
				outcome.Refused(row.code)
				return
			}
			outcome.Succeeded()
			s.has(volumes{kept.Path: row.gets})
			s.equal("the claim's volume", nested.Text(s.claim("apps/data"), "spec", "volumeName"), name)
			s.equal("its folder", s.volume(name, "spec", "local", "path"), kept.Path)
		})
	}
}

func TestReflashedNode(t *testing.T) {
	s := start(t, pipelinetest.FluxUp, monday, tuesday)
	s.living("apps/data", "a", "")
	s.living("apps/cache", "b", "")
	s.provisionAs("apps/far", "c", "local: {path: /c}, nodeAffinity: {required: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [two]}]}]}}")
	s.Cluster.Put(claimYAML("apps/far", "spec: {volumeName: c}, status: {phase: Bound}"))
	// It was put back to Monday's files after Tuesday's backup.
	s.Cluster.Put("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: apps, name: data, annotations: {" + backup.RestoredFromAnnotation + `: "` + idOf("monday") + `"}}}`)
	uid := s.claim("apps/data").GetUID()

	folders, err := FoldersOn(t.Context(), s.Connect(), "pi")
	s.equal("the node's folders", folders, []string{"/b", "/a"})
	if err != nil || HoldNode(plan.AllowWrites(t.Context()), s.Connect(), "pi") != nil {
		t.Fatal("the node is not held", err)
	}
	s.has(volumes{"/a": "", "/b": ""}, "apps/cache", "apps/data")
	if s.Cluster.Get("Pod", "apps", "a") != nil || s.claim("apps/data").GetAnnotations()[backup.RestoringAnnotation] == "" {
		t.Error("the empty volume is open to its pod, or to a backup")
	}

	s.fails["list"] = failsUntouched
	s.up(Options{}, nil).Failed(report.Failed, "cannot be reached")
	s.has(volumes{"/a": "", "/b": ""}, "apps/cache", "apps/data")
	clear(s.fails)
	s.up(Options{}, nil).Succeeded().Said("no backup has the claim apps/cache")
	s.has(volumes{"/a": "monday", "/b": ""})
	s.equal("the claim", s.claim("apps/data").GetUID(), uid)
	s.equal("its mark", s.claim("apps/data").GetAnnotations()[backup.RestoringAnnotation], "")
	emptied := func(claim string) bool { return s.claim(claim).GetAnnotations()[backup.EmptiedAnnotation] != "" }
	s.equal("those whose snapshots are counted anew", []bool{emptied("apps/data"), emptied("apps/cache")}, []bool{false, true})
	if s.Cluster.Get("ReplicaSet", "apps", "a").GetAnnotations()[wakeAnnotation] == "" {
		t.Error("its controller is left to its back-off")
	}
	s.up(Options{}, nil).WroteNothing()
}
