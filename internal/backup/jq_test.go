//go:build lab

package backup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// jq reads the JSON of each input, and needs no cluster.
func jq[T any](t *testing.T, inputs []any, args ...string) (result T) {
	t.Helper()
	var in, errs bytes.Buffer
	for _, input := range inputs {
		must(t, json.NewEncoder(&in).Encode(input))
	}
	cmd := exec.Command("jq", append([]string{"-L", "scripts"}, args...)...)
	cmd.Stdin, cmd.Stderr = &in, &errs
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("jq: %v: %s", err, &errs)
	}
	must(t, json.Unmarshal(out, &result))
	return result
}

func list[T any](items ...T) any { return map[string][]T{"items": append([]T{}, items...)} }

// world is what plan.jq reads. Its nodes pi1 and pi2 are ready, and pi3 is not.
type world struct {
	namespaces []corev1.Namespace
	claims     []corev1.PersistentVolumeClaim
	volumes    []corev1.PersistentVolume
	pods       []corev1.Pod
	sources    []any
}

func (w *world) addClaim(t *testing.T, namespace, name, claimText, volumeText string) {
	claim := decode[corev1.PersistentVolumeClaim](t, claimText)
	volume := decode[corev1.PersistentVolume](t, cmp.Or(volumeText, localOn("pi1")))
	volume.Name = fmt.Sprint("pv", len(w.volumes))
	claim.Namespace, claim.Name, claim.Spec.VolumeName = cmp.Or(claim.Namespace, namespace), name, volume.Name
	claim.Status.Phase = cmp.Or(claim.Status.Phase, corev1.ClaimBound)
	w.claims, w.volumes = append(w.claims, *claim), append(w.volumes, *volume)
}

func localOn(node string) string {
	return `{metadata: {annotations: {pv.kubernetes.io/provisioned-by: local-path}}, spec: {local: {path: /ssd/pv},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [` + node + `]}]}]}}}}`
}

func (w *world) addPod(t *testing.T, namespace, name, text string, claims ...string) {
	pod := decode[corev1.Pod](t, text)
	pod.Namespace, pod.Name, pod.UID = namespace, name, types.UID(name)
	pod.Spec.NodeName, pod.Status.Phase = cmp.Or(pod.Spec.NodeName, "pi1"), cmp.Or(pod.Status.Phase, corev1.PodRunning)
	container := corev1.Container{Image: "app"}
	for _, claim := range claims {
		claim, readOnly := strings.CutSuffix(claim, ":ro")
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: claim, ReadOnly: readOnly})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
	}
	pod.Spec.Containers = append(pod.Spec.Containers, container)
	w.pods = append(w.pods, *pod)
}

type planned struct {
	Claims []ClaimReport
	Groups []struct {
		Node, Unpaused string
		Pods           []string
		Claims         []struct{ Claim, Folder, Scratch string }
	}
}

func (w *world) plan(t *testing.T) planned {
	var nodes []*corev1.Node
	for i, ready := range []string{"True", "True", "Unknown"} {
		nodes = append(nodes, decode[corev1.Node](t, fmt.Sprintf(
			`{metadata: {name: pi%d, labels: {kubernetes.io/hostname: pi%[1]d}}, status: {conditions: [{type: Ready, status: %q}]}}`, i+1, ready)))
	}
	return jq[planned](t, []any{list(w.namespaces...), list(nodes...), list(w.claims...), list(w.volumes...), list(w.pods...), list(w.sources...)},
		"--slurp", "--arg", "own", Namespace, "-f", "scripts/plan.jq")
}

func TestTheScriptLeavesTheSameClaimsAlone(t *testing.T) {
	var w world
	for name, c := range claimCases {
		namespace := decode[corev1.Namespace](t, c.namespace)
		namespace.Name = name
		w.namespaces = append(w.namespaces, *namespace)
		w.addClaim(t, name, name, c.claim, c.volume)
		w.addPod(t, name, "app", "", name)
		if c.volSync {
			w.sources = append(w.sources, decode[any](t, fmt.Sprintf(`{metadata: {namespace: %q}, spec: {sourcePVC: %[1]q}}`, name)))
		}
	}
	got := w.plan(t).Claims
	for _, claim := range got {
		if want := claimCases[claim.Claim].want; claim.Reason != want {
			t.Errorf("%s: got %q, want %q", claim.Claim, claim.Reason, want)
		}
	}
	if len(got) != len(claimCases) {
		t.Errorf("%d claims of %d are listed", len(got), len(claimCases))
	}
}

func TestGroups(t *testing.T) {
	const longhorn = `spec: {csi: {driver: driver.longhorn.io}}`
	type pod struct{ name, text, claims string }
	for name, c := range map[string]struct {
		namespace, claim, volume string // of the claim a; b and c are plain
		pods                     []pod
		want                     string
	}{
		"no pods":                  {want: "pi1 a pause[] | pi1 b pause[] | pi1 c pause[]"},
		"joined through pods":      {pods: []pod{{"x", "", "a c"}, {"y", "", "b c"}}, want: "pi1 a b c pause[x y]"},
		"a reader joins nothing":   {pods: []pod{{"x", "", "a b:ro"}, {"y", "", "b c"}}, want: "pi1 a pause[x] | pi1 b c pause[y]"},
		"a pod that has finished":  {pods: []pod{{"x", "status: {phase: Succeeded}", "a"}}, want: "pi1 a pause[]"},
		"the large one comes last": {claim: `spec: {resources: {requests: {storage: 1.5Ti}}}`, want: "pi1 c pause[] | pi1 a pause[]"},
		"live":                     {claim: `metadata: {annotations: {pilotlight.sh/backup: live}}`, pods: []pod{{"x", "", "a b"}}, want: "pi1 a pause[] | pi1 b pause[x]"},
		"on the host's network":    {pods: []pod{{"x", "spec: {hostNetwork: true}", "a"}}, want: "pi1 a pause[x]"},
		"in kube-system":           {namespace: "kube-system", pods: []pod{{"x", "", "a"}}, want: "pi1 a pause[]"},
		"in Longhorn's namespace":  {namespace: "longhorn-system", pods: []pod{{"x", "", "a"}}, want: "pi1 a pause[]"},
		"critical":                 {pods: []pod{{"x", "spec: {priorityClassName: system-node-critical}", "a"}, {"y", "", "a"}}, want: "pi1 a pause[]"},
		"an NFS server":            {pods: []pod{{"x", "spec: {containers: [{image: example.com/nfs-server}]}", "a"}}, want: "pi1 a pause[]"},
		"one that mounts for all":  {pods: []pod{{"x", "spec: {containers: [{image: a, volumeMounts: [{mountPropagation: Bidirectional}]}]}", "a"}}, want: "pi1 a pause[]"},
		"on another node":          {volume: localOn("pi2"), want: "pi2 a pause[]"},
		"its node is down":         {volume: localOn("pi3"), want: "a failed node-down"},
		"its node is gone":         {volume: localOn("pi9"), want: "a failed node-down"},
		"pending":                  {claim: `status: {phase: Pending}`, want: "a skipped unbound"},
		"CSI":                      {volume: longhorn, pods: []pod{{"x", "", "a"}}, want: "/var/lib/kubelet/pods/x/volumes/kubernetes.io~csi/pv0/mount"},
		"CSI with no pod":          {volume: longhorn, want: "a skipped unmounted"},
		"written on two nodes":     {volume: longhorn, pods: []pod{{"x", "", "a"}, {"y", "spec: {nodeName: pi2}", "a"}}, want: "pi1 a pause[]"},
		"copied on its own disk":   {want: "/ssd/pv /ssd/.pilotlight-backup"},
	} {
		var w world
		namespace := cmp.Or(c.namespace, "shop")
		w.addClaim(t, namespace, "a", c.claim, c.volume)
		w.addClaim(t, namespace, "b", "", "")
		w.addClaim(t, namespace, "c", "", "")
		for _, p := range c.pods {
			w.addPod(t, namespace, p.name, p.text, strings.Fields(p.claims)...)
		}
		plan := w.plan(t)
		var groups, folders []string
		for _, group := range plan.Groups {
			var names []string
			for _, claim := range group.Claims {
				names, folders = append(names, claim.Claim), append(folders, claim.Folder, claim.Scratch)
			}
			groups = append(groups, fmt.Sprintf("%s %s pause%v", group.Node, strings.Join(slices.Sorted(slices.Values(names)), " "), group.Pods))
			if (group.Unpaused == "") == (len(group.Pods) == 0) {
				t.Errorf("%s: pauses %v, and says %q", name, group.Pods, group.Unpaused)
			}
		}
		a := plan.Claims[0]
		if got := fmt.Sprintf("%s; a %s %s; %v", strings.Join(groups, " | "), a.State, string(a.Reason), folders); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheScriptSavesTheSameSecrets(t *testing.T) {
	var secrets []*corev1.Secret
	want := []string{"elsewhere/git"}
	add := func(name, text string, saved bool) {
		secret := decode[corev1.Secret](t, text)
		secret.Name = cmp.Or(secret.Name, name)
		if secrets = append(secrets, secret); saved {
			want = append(want, secret.Namespace+"/"+name)
		}
	}
	for name, c := range secretCases {
		add(name, c.secret, c.saved)
	}
	add("git", `metadata: {namespace: flux-system}`, false)
	add("pgp", `metadata: {namespace: flux-system}`, false)
	add("git", `metadata: {namespace: elsewhere, uid: u, annotations: {kubectl.kubernetes.io/last-applied-configuration: x}}`, false)
	got := jq[corev1.SecretList](t, []any{
		list(secrets...),
		list(decode[any](t, `{metadata: {namespace: flux-system}, spec: {secretRef: {name: git}}}`)),
		list(decode[any](t, `{metadata: {namespace: flux-system}, spec: {decryption: {secretRef: {name: pgp}}}}`)),
	}, "--slurp", "--arg", "own", Namespace, "-f", "scripts/secrets.jq").Items
	if names := sets.Map(got, func(s corev1.Secret) string { return s.Namespace + "/" + s.Name }); !sets.Equal(names, want) {
		t.Errorf("saved %q and not %q", sets.Without(names, want), sets.Without(want, names))
	}
	for _, secret := range got {
		if secret.UID != "" || len(secret.OwnerReferences) > 0 || secret.Annotations[corev1.LastAppliedConfigAnnotation] != "" {
			t.Errorf("%s keeps what is wrong in a new cluster: %+v", secret.Name, secret.ObjectMeta)
		}
	}
}

func TestDeadLocks(t *testing.T) {
	file := func(name, text string) string {
		data, err := yaml.YAMLToJSON([]byte(text))
		must(t, err)
		path := filepath.Join(t.TempDir(), name)
		must(t, os.WriteFile(path, data, 0o600))
		return path
	}
	pods := file("pods", `items: [{metadata: {name: backup-12345678-a-1}, status: {phase: Running}}, {metadata: {name: verify-a}, status: {phase: Failed}},
		{metadata: {name: restore-a}, spec: {hostname: backup-12345678-restore-a}, status: {phase: Running}}]`)
	reports := file("reports", `items: [{data: {report: '{"run": "backup-100-a"}'}}]`)
	for hosts, want := range map[string]bool{
		"backup-12345678-b-1 verify-a backup-100-a": true,
		"backup-12345678-a-1":                       false,
		"backup-12345678-restore-a":                 false,
		"backup-100-b":                              false,
		"backup-87654321-b-1":                       false,
		"verify-a laptop":                           false,
	} {
		locks := sets.Map(strings.Fields(hosts), func(host string) any { return map[string]string{"hostname": host} })
		if got := jq[bool](t, locks, "--slurp", "--arg", "cluster", "12345678-aaaa", "--slurpfile", "pods", pods, "--slurpfile", "reports", reports, "-f", "scripts/locks.jq"); got != want {
			t.Errorf("the locks of %s: removed is %t", hosts, got)
		}
	}
}
