package ready

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func (d doc) held() doc {
	return d.set("spec.suspend", "true").set("metadata.annotations", "{%s: on request}", HeldAnnotation)
}

func TestHeld(t *testing.T) {
	const nas = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, name: nas, namespace: flux-system}"
	const web = "{apiVersion: apps/v1, kind: Deployment, name: web, namespace: flux-system}"
	const policy = "{apiVersion: image.toolkit.fluxcd.io/v1, kind: ImagePolicy, name: web, namespace: flux-system}"
	checks := func(commit string, targets ...string) doc {
		return kustomization("apps").checking("["+strings.Join(targets, ", ")+"]").set("status.lastAttemptedRevision", "main@sha1:%s", commit)
	}
	for _, test := range []struct {
		name string
		docs []doc
		held []string
		// cause is the object that keeps the cluster from being ready, if one does.
		cause string
	}{
		{name: "a chain of dependencies", held: []string{"a", "b", "nas"},
			docs: fleet(kustomization("nas").held(), kustomization("a").after("nas"), kustomization("b").after("a"))},
		{name: "a release whose source is held", held: []string{"chart", "web"},
			docs: fleet(newDoc(kindOCI, "chart").held(), webRelease().fails("SourceNotReady", "no artifact"))},
		{name: "a health check", held: []string{"apps", "nas"}, docs: fleet(kustomization("nas").held(), checks(head, nas))},
		{name: "a health check of a kind that is not watched", held: []string{"apps"}, docs: fleet(checks(head, policy))},
		{name: "what a held object once applied", held: []string{"nas"},
			docs: fleet(kustomization("nas").held(), kustomization("old").by(kustomizeGroup, "nas").fails("BuildFailed", buildError))},
		{name: "what git suspends is not held", docs: fleet(kustomization("nas").set("spec.suspend", "true"))},

		{name: "a health check of an older commit", held: []string{"nas"}, cause: "apps",
			docs: fleet(kustomization("nas").held(), checks(older, nas))},
		{name: "a broken workload beside a held object", held: []string{"nas"}, cause: "apps",
			docs: fleet(kustomization("nas").held(), checks(head, nas, web), deployment("web"), pod("web", "InvalidImageName", "bad"))},
		{name: "a broken dependency beside a held one", held: []string{"nas"}, cause: "leaf",
			docs: fleet(kustomization("nas").held(), kustomization("leaf").fails("BuildFailed", buildError),
				kustomization("a").after("nas").set("spec.dependsOn", "[{name: nas}, {name: leaf}]"))},
		{name: "a missing dependency beside a held one", held: []string{"nas"}, cause: "a",
			docs: fleet(kustomization("nas").held(), kustomization("a").after("nas").set("spec.dependsOn", "[{name: nas}, {name: typo}]"))},
	} {
		t.Run(test.name, func(t *testing.T) {
			snapshot := simulate(Options{Revision: head, Held: func(report.Ref) bool { return true }}, test.docs).snapshot
			got, want := map[string]bool{}, map[string]bool{}
			for _, object := range snapshot.Objects {
				if object.Held {
					got[object.Name] = true
				}
			}
			for _, name := range test.held {
				want[name] = true
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("held (-want +got):\n%s", diff)
			}
			if snapshot.Ready != (test.cause == "") || !snapshot.Ready && (len(snapshot.Causes) != 1 || snapshot.Causes[0].Name != test.cause) {
				t.Errorf("ready is %t, with the causes %v; want the cause %q", snapshot.Ready, snapshot.Causes, test.cause)
			}
		})
	}
}
