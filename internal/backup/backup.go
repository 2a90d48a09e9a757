// Package backup knows the scripts that back up and restore in a cluster: their
// names, the Jobs that run them, and what they answer. It talks to nothing. Start
// at Store. docs/reference/backup-format.md describes what they write.
package backup

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The add-on's objects, and its defaults.
const (
	Namespace   = "pilotlight-backup"
	CronJob     = "backup"
	StoreSecret = "backup-store"
	// ReportLabel marks the ConfigMaps that hold reports.
	ReportLabel = "pilotlight.sh/backup-report"

	Image           = "docker.io/restic/restic:0.18.1"
	DefaultSchedule = "17 3 * * *"
)

const (
	// Annotation is "false" on a claim, namespace or Secret that is not to be backed
	// up, and "live" on a claim or namespace whose pods are never to be paused.
	Annotation = "pilotlight.sh/backup"
	// RestoringAnnotation keeps a claim that awaits its data from being backed up.
	RestoringAnnotation = "pilotlight.sh/restoring"
	// RestoredFromAnnotation has the ID of the snapshot that a claim was filled from.
	RestoredFromAnnotation = "pilotlight.sh/restored-from"
	// EmptiedAnnotation has the Unix time at which a claim went on without the data
	// that its re-flashed node had lost. Retention counts its snapshots anew from then.
	EmptiedAnnotation = "pilotlight.sh/emptied"
	// Marker is a file in a volume's root, from a restore's first write until it is verified.
	Marker = ".pilotlight-restore"
)

// NamespaceObject is the namespace that the Jobs run in. It admits pods that mount a node's folders.
func NamespaceObject() *unstructured.Unstructured {
	namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace"}}
	namespace.SetName(Namespace)
	namespace.SetLabels(map[string]string{"pod-security.kubernetes.io/enforce": "privileged"})
	return namespace
}
