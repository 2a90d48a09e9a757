package backup

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	var value T
	must(t, yaml.UnmarshalStrict([]byte(text), &value))
	return &value
}

// claimCases hold LeftAlone and plan.jq together. Each field is a part of an object.
var claimCases = map[string]struct {
	claim, volume, namespace string
	volSync                  bool
	want                     Reason
}{
	"a local volume":                {},
	"opted out":                     {claim: `metadata: {annotations: {pilotlight.sh/backup: "False"}}`, want: OptedOut},
	"its namespace opted out":       {namespace: `metadata: {annotations: {pilotlight.sh/backup: "false"}}`, want: OptedOut},
	"opted in again":                {claim: `metadata: {annotations: {pilotlight.sh/backup: "true"}}`, namespace: `metadata: {annotations: {pilotlight.sh/backup: "false"}}`},
	"a mistyped annotation":         {claim: `metadata: {annotations: {pilotlight.sh/backup: "flase"}}`},
	"live":                          {claim: `metadata: {annotations: {pilotlight.sh/backup: live}}`},
	"in the add-on's namespace":     {claim: `metadata: {namespace: pilotlight-backup}`, want: Own},
	"a block device":                {claim: `spec: {volumeMode: Block}`, want: Block},
	"CloudNativePG's":               {claim: `metadata: {labels: {cnpg.io/cluster: db}}`, want: CloudNativePG},
	"a source of VolSync":           {volSync: true, want: VolSync},
	"VolSync's cache":               {claim: `metadata: {labels: {app.kubernetes.io/created-by: volsync}}`, want: VolSync},
	"an ephemeral volume":           {claim: `metadata: {ownerReferences: [{kind: Pod}]}`, want: Ephemeral},
	"a StatefulSet's":               {claim: `metadata: {ownerReferences: [{kind: StatefulSet}]}`},
	"awaiting its restore":          {claim: `metadata: {annotations: {pilotlight.sh/restoring: ""}}`, want: Restoring},
	"static NFS":                    {volume: `spec: {nfs: {server: nas, path: /media}}`, want: Outlives},
	"static SMB":                    {volume: `spec: {csi: {driver: smb.csi.k8s.io}}`, want: Outlives},
	"provisioned NFS":               {volume: `{metadata: {annotations: {pv.kubernetes.io/provisioned-by: nfs-subdir}}, spec: {nfs: {server: nas, path: /a}}}`},
	"a static volume of Longhorn":   {volume: `spec: {csi: {driver: driver.longhorn.io}}`},
	"a folder of the node":          {volume: `spec: {hostPath: {path: /srv, type: ""}}`},
	"a device of the node, for USB": {volume: `spec: {hostPath: {path: /dev/ttyUSB0, type: CharDevice}}`, want: NotAFolder},
	"a folder that is made at need": {volume: `spec: {hostPath: {path: /srv, type: DirectoryOrCreate}}`},
}

func TestLeftAlone(t *testing.T) {
	for name, c := range claimCases {
		got := LeftAlone(ClaimFacts{
			Claim: decode[corev1.PersistentVolumeClaim](t, c.claim), Volume: decode[corev1.PersistentVolume](t, c.volume),
			Namespace: decode[corev1.Namespace](t, c.namespace), VolSync: c.volSync,
		})
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := LeftAlone(ClaimFacts{Claim: &corev1.PersistentVolumeClaim{}}); got != "" {
		t.Errorf("a claim in git, with no volume or namespace: got %q", got)
	}
}

// secretCases hold SavesSecret and secrets.jq together.
var secretCases = map[string]struct {
	secret string
	saved  bool
}{
	"made by hand, and binary": {`data: {key: /////w==}`, true},
	"empty":                    {`{}`, true},
	"a chart's password":       {`metadata: {labels: {app.kubernetes.io/managed-by: Helm, helm.toolkit.fluxcd.io/name: db}, annotations: {meta.helm.sh/release-name: db}}`, true},
	"a certificate":            {`{type: kubernetes.io/tls, metadata: {ownerReferences: [{kind: Certificate}]}}`, true},
	"a sealing key":            {`metadata: {namespace: flux-system, labels: {sealedsecrets.bitnami.com/sealed-secrets-key: active}}`, true},
	"a shell that a pod fills": {`metadata: {labels: {kustomize.toolkit.fluxcd.io/name: a}, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}`, true},
	"a shell that is generated": {
		`metadata: {labels: {kustomize.toolkit.fluxcd.io/name: a}, annotations: {secret-generator.v1.mittwald.de/autogenerate-generated-at: then}}`, true,
	},
	"in git":                    {`metadata: {labels: {kustomize.toolkit.fluxcd.io/name: a}}`, false},
	"of a ResourceSet":          {`metadata: {labels: {resourceset.fluxcd.controlplane.io/name: a}}`, false},
	"opted out":                 {`metadata: {annotations: {pilotlight.sh/backup: "false"}}`, false},
	"the store's":               {`metadata: {namespace: pilotlight-backup}`, false},
	"the age key":               {`data: {age.agekey: eA==}`, false},
	"an age key under any name": {`data: {keys.txt: IyBhCkFHRS1TRUNSRVQtS0VZLTFY}`, false},
	"an account's token":        {`type: kubernetes.io/service-account-token`, false},
	"a bootstrap token":         {`type: bootstrap.kubernetes.io/token`, false},
	"Helm's record":             {`type: helm.sh/release.v1`, false},
	"a node's password":         {`metadata: {name: pi1.node-password.k3s}`, false},
	"k3s's certificate":         {`metadata: {annotations: {listener.cattle.io/fingerprint: x}}`, false},
	"k3s's own":                 {`metadata: {labels: {objectset.rio.cattle.io/hash: x}}`, false},
	"unsealed":                  {`metadata: {ownerReferences: [{kind: SealedSecret}]}`, false},
	"of External Secrets":       {`metadata: {annotations: {reconcile.external-secrets.io/data-hash: x}}`, false},
	"a certificate's next key":  {`metadata: {labels: {cert-manager.io/next-private-key: "true"}, ownerReferences: [{kind: Certificate}]}`, false},
	"cert-manager's webhook CA": {`metadata: {annotations: {cert-manager.io/allow-direct-injection: "true"}}`, false},
	"reflected":                 {`metadata: {annotations: {reflector.v1.k8s.emberstack.com/reflected-at: then}}`, false},
	"replicated":                {`metadata: {annotations: {replicator.v1.mittwald.de/replicated-at: then}}`, false},
}

func TestSavesSecret(t *testing.T) {
	for name, c := range secretCases {
		if got := SavesSecret(decode[corev1.Secret](t, c.secret)); got != c.saved {
			t.Errorf("%s: saved is %t", name, got)
		}
	}
}
