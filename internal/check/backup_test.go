package check_test

import (
	"slices"
	"strings"
	"testing"
)

var withBackup = objectOf("v1 Namespace pilotlight-backup") + objectOf("batch/v1 CronJob pilotlight-backup/backup")

func TestWhichClaimsComeBack(t *testing.T) {
	const optOut = "annotations: {pilotlight.sh/backup: 'false'}"
	claim := objectOf("v1 PersistentVolumeClaim media/photos", "spec: {resources: {requests: {storage: '${SIZE}'}}}")
	static := func(source string) string {
		return objectOf("v1 PersistentVolumeClaim default/photos", "spec: {volumeName: disk}") + objectOf("v1 PersistentVolume disk", "spec: {"+source+"}")
	}
	for objects, want := range map[string]string{
		claim + media: "comes back from the backup",
		claim + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: media, " + optOut + "}}\n":              "comes back empty, and is not backed up: the annotation pilotlight.sh/backup opts it out",
		claim + objectOf("volsync.backube/v1alpha1 ReplicationSource media/photos", "spec: {sourcePVC: photos}"): "comes back empty, and is not backed up: VolSync backs it up",
		objectOf("v1 PersistentVolumeClaim default/disk", "spec: {volumeMode: Block}"):                           "comes back empty, and is not backed up: it is a block device, and has no files",
		static("nfs: {server: nas, path: /photos}"):                                                              "keeps its data, which is on the NFS share nas:/photos",
		static("local: {path: /mnt/usb}"):                                                                        "holds whatever the node still has in /mnt/usb; if that leaves it empty, it comes back from the backup",
		releaseOf("wiki", "values: {persistence: {enabled: true}}"):                                              "its storage comes back from the backup",
		releaseOf("wiki", "values: {persistence: {enabled: true, "+optOut+"}}"):                                  "its storage comes back empty, and is not backed up: the annotation pilotlight.sh/backup opts it out",
		objectOf("apps/v1 StatefulSet default/db", "spec: {volumeClaimTemplates: [{metadata: {name: data}}, {metadata: {name: cache, "+optOut+"}}]}"): "its claim data comes back from the backup; " +
			"its claim cache comes back empty, and is not backed up: the annotation pilotlight.sh/backup opts it out",
	} {
		var got []string
		for _, need := range examine(files{top: withBackup + objects}).Outside {
			if need.Kind == "volume" {
				got = append(got, need.Detail)
			}
		}
		if !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestASecretThatTheBackupSavesIsOnlyAWarning(t *testing.T) {
	expect(t, findingsOf(files{top: reader("{name: web}")}), "error missing-secret: default/web")
	expect(t, findingsOf(files{top: withBackup + reader("{name: web}")}), "warning missing-secret: the backup brings it back")

	source := objectOf("source.toolkit.fluxcd.io/v1 GitRepository default/apps", "spec: {url: 'https://example.com/apps', secretRef: {name: token}}")
	for objects, want := range map[string]string{source: "`pilotlight adopt` saves it", objectOf("bitnami.com/v1alpha1 SealedSecret default/login"): "the backup brings it back"} {
		var said string
		for _, need := range examine(files{top: withBackup + objects}).Outside {
			said += need.Detail + "\n"
		}
		if !strings.Contains(said, want) {
			t.Errorf("got %q, want %q", said, want)
		}
	}
}

func TestTheClaimsOfARenderedChartComeBack(t *testing.T) {
	release := objectOf("helm.toolkit.fluxcd.io/v2 HelmRelease default/wiki",
		"spec: {chart: {spec: {chart: ./charts/wiki, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}}")
	needs := examine(files{
		top: withBackup + release, "charts/wiki/Chart.yaml": "{apiVersion: v2, name: wiki, version: 1.0.0}",
		"charts/wiki/templates/claim.yaml": "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: pages}}",
	}).Outside
	if last := needs[len(needs)-1]; !strings.Contains(last.Name, "default/pages") || last.Detail != "comes back from the backup" {
		t.Errorf("got %+v", needs)
	}
}
