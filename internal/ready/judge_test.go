package ready

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	dnsError     = "failed to checkout: dial tcp: lookup git.example.com on 10.43.0.10:53: no such host"
	noSecret     = `substitute from 'Secret/vars' error: secrets "vars" not found`
	noKind       = `Widget/w dry-run failed: no matches for kind "Policy" in version "example.com/v1"`
	webhookError = `Internal error occurred: failed calling webhook "mpod.example.com": no endpoints available`
	buildError   = "kustomize build failed: accumulating resources"
)

func TestJudge(t *testing.T) {
	const second = time.Second
	installing := func() doc { return webRelease().busy("Running 'install' action") }
	web := func() doc { return deployment("web").by(helmGroup, "web") }
	tests := []struct {
		name string
		opts Options
		docs []doc
		// cause is how the first cause starts, or "" if the cluster is ready.
		cause, hint string
		waiting     int
		requests    []string
		ended       time.Duration
	}{
		{name: "a healthy cluster gets no request",
			docs: fleet(instance().ready(), kustomization("apps").applied(head), chart("one"), webRelease().ready(),
				newDoc(kindHelmRepo, "static").set("spec.type", "oci"))},
		{name: "a suspended object is not waited for",
			docs: fleet(kustomization("apps").fails("BuildFailed", buildError).set("spec.suspend", "true"))},
		{name: "the scope Flux leaves the tree out", opts: Options{Scope: Flux},
			docs: fleet(kustomization("apps").fails("BuildFailed", buildError))},
		{name: "the scope Flux takes in what is named", opts: Options{Scope: Flux, Also: []report.Ref{ref(kindRelease, "web")}},
			docs: fleet(chart("one"), installing()), cause: "HelmRelease web: Running 'install'", ended: never},
		{name: "an object outside the tree does not count",
			docs: append(fleet(), kustomization("stray").fails("BuildFailed", buildError))},

		{name: "Ready at an older commit", docs: fleet(kustomization("apps").applied(older)),
			cause: "Kustomization apps: revision bbbbbbb is not applied yet", ended: never},
		{name: "Ready for an older generation", docs: fleet(kustomization("apps").applied(head).set("metadata.generation", "2")),
			cause: "Kustomization apps: reconciling", ended: never},
		{name: "a failure of an older generation", docs: fleet(kustomization("apps").stalls("Bad", "no").set("metadata.generation", "2")),
			cause: "Kustomization apps: reconciling", ended: never},
		{name: "a source that stays behind the head", docs: []doc{git(older), kustomization("flux-system").applied(older)},
			cause: "GitRepository flux-system: it has commit aaaaaaa, but the branch's head is bbbbbbb", waiting: 1,
			requests: []string{"flux-system: new commit"}, ended: aWhile + second},
		{name: "a new root source is spared the pause after its finalizer",
			docs:  []doc{newDoc(kindGit, "flux-system").set("metadata.finalizers", "[finalizers.fluxcd.io]"), kustomization("flux-system")},
			cause: "GitRepository flux-system: not yet seen", waiting: 1, requests: []string{"flux-system: new commit"}, ended: never},
		{name: "a second source of the branch is behind", docs: fleet(git(older).set("metadata.name", "twin").set("spec.ref", "{branch: main}")),
			cause: "GitRepository twin: it has commit aaaaaaa", requests: []string{"twin: new commit"}, ended: aWhile + second},
		{name: "a source of another branch is not", docs: fleet(git(older).set("metadata.name", "other").set("spec.ref", "{branch: next}"))},
		{name: "a suspended root holds the head back",
			docs:  []doc{git(head), kustomization("flux-system").applied(older).set("spec.suspend", "true")},
			cause: "Kustomization flux-system: it is suspended, so commit bbbbbbb", hint: "remove spec.suspend", ended: second},
		{name: "a release of an older chart is asked, and then believed", docs: fleet(chart("two"), webRelease().ready()),
			requests: []string{"web: source ready"}, ended: 2 * second},
		{name: "a child that is not seen is applied again", docs: []doc{git(head), root().holding(kustomization("apps"))},
			requests: []string{"flux-system: drift"}, ended: 2 * second},

		{name: "only the next link of a chain is asked",
			docs:  fleet(kustomization("a").applied(head), kustomization("b").after("a"), kustomization("c").after("b")),
			cause: "Kustomization b: dependency is not ready", waiting: 1, requests: []string{"b: dependencies ready"}, ended: aWhile + second},
		{name: "a broken leaf under a chain",
			docs: fleet(kustomization("a").after("b"), kustomization("b").after("c"), kustomization("c").after("leaf"),
				kustomization("leaf").fails("BuildFailed", buildError)),
			cause: "Kustomization leaf: kustomize build failed", hint: "pilotlight check", waiting: 3,
			requests: []string{"leaf: retry"}, ended: 2 * second},
		{name: "no giving up while something moves", docs: fleet(kustomization("leaf").fails("BuildFailed", buildError), chart("one"), installing()),
			cause: "Kustomization leaf", ended: never},
		{name: "what is broken comes before what it should have brought",
			docs:  fleet(kustomization("a").after("database"), kustomization("b").after("a"), kustomization("z").stalls("Bad", "no")),
			cause: "Kustomization z", ended: briefly},
		{name: "a misspelt dependency", docs: fleet(kustomization("infra").applied(head), kustomization("apps").after("infar")),
			cause: "Kustomization apps: its dependsOn names Kustomization flux-system/infar", hint: "did you mean Kustomization flux-system/infra?", ended: briefly},
		{name: "a dependency that is named like its dependent", docs: fleet(kustomization("apps").after("apps-db")),
			cause: "Kustomization apps: its dependsOn names Kustomization flux-system/apps-db", hint: "correct the name", ended: briefly},
		{name: "a suspended dependency",
			docs:  fleet(kustomization("infra").applied(older).set("spec.suspend", "true"), kustomization("apps").after("infra")),
			cause: "Kustomization apps: its dependency Kustomization flux-system/infra is suspended", ended: second},
		{name: "a cycle", docs: fleet(kustomization("a").after("b"), kustomization("b").after("a")),
			cause: "Kustomization a: it waits for itself", waiting: 1, ended: second},
		{name: "a parent that waits for a child that depends on it",
			docs: fleet(kustomization("a").holding(kustomization("b")).checking("[]").set("spec.wait", "true"),
				kustomization("b").by(kustomizeGroup, "a").after("a")),
			cause: "Kustomization a: it waits for itself", waiting: 1, ended: second},

		{name: "DNS fails", docs: []doc{git(older).fails("GitOperationFailed", dnsError), kustomization("flux-system").applied(older)},
			cause: "GitRepository flux-system: failed to checkout", hint: "cluster's DNS", waiting: 1,
			requests: []string{"flux-system: retry", "flux-system: last try"}, ended: aWhile + second},
		{name: "DNS fails while its pod starts",
			docs:  []doc{git(older).fails("GitOperationFailed", dnsError), root(), pod("coredns", "ContainerCreating", "")},
			cause: "GitRepository flux-system", waiting: 1, requests: []string{"flux-system: retry"}, ended: never},
		{name: "a missing Secret", docs: fleet(kustomization("apps").fails("BuildFailed", noSecret)),
			cause: "Kustomization apps: substitute from", hint: "put Secret flux-system/vars in git",
			requests: []string{"apps: retry", "apps: last try"}, ended: briefly + second},
		{name: "a Secret that has come", docs: fleet(kustomization("apps").fails("BuildFailed", noSecret), newDoc(kindSecret, "vars"), chart("one"), installing()),
			cause: "Kustomization apps", requests: []string{"apps: input exists"}, ended: never},
		{name: "a Secret that was just written", opts: Options{Touched: []report.Ref{ref(kindSecret, "key")}},
			docs:  fleet(kustomization("apps").set("spec.decryption.secretRef.name", "key").stalls("BuildFailed", "decryption failed")),
			cause: "Kustomization apps", hint: "age key", requests: []string{"apps: input written"}, ended: second},
		{name: "a CRD that has come", docs: fleet(kustomization("apps").fails("ReconciliationFailed", noKind), crd("policies.example.com"), chart("one"), installing()),
			cause: "Kustomization apps", requests: []string{"apps: CRD exists"}, ended: never},
		{name: "a predicted failure needs no second try",
			opts:  Options{Predicted: func(r report.Ref) (string, bool) { return "no CRD", r.Name == "apps" }},
			docs:  fleet(kustomization("apps").fails("ReconciliationFailed", noKind)),
			cause: "Kustomization apps", hint: "CRD has to come first", ended: second},
		{name: "a bad chart version is the release's",
			docs: fleet(newDoc(kindHelmRepo, "charts").set("spec.type", "oci"),
				newDoc(kindRelease, "web").set("spec.chart.spec.sourceRef", "{kind: HelmRepository, name: charts}").fails("SourceNotReady", "not ready"),
				newDoc(kindChart, "flux-system-web").set("spec.sourceRef", "{kind: HelmRepository, name: charts}").
					stalls("InvalidChartReference", "no 'web' chart with version matching '9.9.9' found")),
			cause: "HelmRelease web: no 'web' chart with version matching '9.9.9'", hint: "no such chart or version", ended: second},
		{name: "a release that lost a race gets one reset", docs: fleet(chart("one"), webRelease().stalls("InstallFailed", webhookError)),
			cause: "HelmRelease web", hint: "mpod.example.com", requests: []string{"web: retry"}, ended: aWhile},
		{name: "a release with a bad template gets none", docs: fleet(chart("one"), webRelease().stalls("InstallFailed", "nil pointer evaluating")),
			cause: "HelmRelease web: nil pointer", ended: second},
		{name: "a rollback does not hide the failure",
			docs:  fleet(chart("one"), webRelease().stalls("RollbackSucceeded", "rolled back").condition("Released", "False", "UpgradeFailed", "field is immutable")),
			cause: "HelmRelease web: field is immutable", ended: second},

		{name: "a health check that names nothing",
			docs:  fleet(kustomization("apps").checking("[{apiVersion: apps/v1, kind: Deployment, namespace: flux-system, name: wbe}]"), deployment("web")),
			cause: "Kustomization apps: its health check names Deployment flux-system/wbe", hint: "did you mean Deployment flux-system/web?", ended: briefly},
		{name: "a health check of what a release will make",
			docs: fleet(kustomization("apps").holding(installing()).checking("[{kind: Deployment, namespace: flux-system, name: web}]"),
				chart("one"), installing().by(kustomizeGroup, "apps")),
			cause: "HelmRelease web", waiting: 1, ended: never},
		{name: "an image that is being pulled", docs: fleet(chart("one"), installing(), web(), pod("web", "ContainerCreating", "")),
			cause: "HelmRelease web: Deployment flux-system/web: 0 of 1 pods ready", ended: never},
		{name: "an image that does not exist", docs: fleet(chart("one"), installing(), web(), pod("web", "ErrImagePull", "app:x: not found")),
			cause: "HelmRelease web: Pod flux-system/web-5f-x cannot pull example.com/app", hint: "name or tag", ended: briefly},
		{name: "a registry that is away", docs: fleet(chart("one"), installing(), web(), pod("web", "ImagePullBackOff", "i/o timeout")),
			cause: "HelmRelease web: Pod", hint: "reach the registry", ended: long},
		{name: "a pod without its Secret", docs: fleet(chart("one"), installing(), web(), pod("web", "CreateContainerConfigError", `secret "db" not found`)),
			cause: "HelmRelease web: Pod flux-system/web-5f-x cannot start", hint: "Secret flux-system/db", ended: briefly},
		{name: "a pod whose Secret has come",
			docs:  fleet(chart("one"), installing(), web(), pod("web", "CreateContainerConfigError", `secret "db" not found`), newDoc(kindSecret, "db")),
			cause: "HelmRelease web: Deployment", ended: never},
		{name: "a pod without its volume",
			docs: fleet(chart("one"), installing(), web(), pod("web", "ContainerCreating", ""), newDoc(kindEvent, "e").set("reason", "FailedMount").
				set("message", "%q", `MountVolume.SetUp failed: secret "tls" not found`).set("involvedObject", "{kind: Pod, namespace: flux-system, name: web-5f-x}")),
			cause: "HelmRelease web: Pod flux-system/web-5f-x: MountVolume", hint: "Secret flux-system/tls", ended: briefly},
		{name: "a pod that fits no node",
			docs:  fleet(chart("one"), installing(), web(), pod("web", "", "").condition("PodScheduled", "False", "Unschedulable", "Insufficient memory")),
			cause: "HelmRelease web: Pod flux-system/web-5f-x cannot be scheduled: Insufficient memory", ended: long},
		{name: "a webhook blocks the pods of a Ready release",
			docs:  fleet(chart("one"), webRelease().ready(), web().condition("ReplicaFailure", "True", "FailedCreate", webhookError)),
			cause: "HelmRelease web: Deployment flux-system/web cannot create pods", hint: "narrow it", ended: aWhile},

		{name: "an instance that is not there yet", opts: Options{Instance: true, Root: ref(kindKustomization, "flux-system")},
			cause: "FluxInstance flux: it does not exist", waiting: 1, ended: briefly},
		{name: "a stalled instance ends the wait at once",
			docs:  []doc{instance().stalls("BuildFailed", "build failed: no match found for semver: 2.x"), controller(sourceController)},
			cause: "FluxInstance flux: build failed: no match", hint: "as a pair", waiting: 1},
		{name: "an operator that is starting", docs: []doc{instance(), deployment(operator), pod(operator, "ContainerCreating", "")},
			cause: "Deployment flux-operator: 0 of 1 pods ready", waiting: 2, ended: never},
		{name: "a controller that cannot be pulled",
			docs: []doc{instance().busy("in progress"), controller(sourceController), pod(sourceController, "ErrImagePull", "not found"),
				newDoc(kindGit, "flux-system"), kustomization("flux-system").fails("ArtifactFailed", "Source artifact not found")},
			cause: "Deployment source-controller: Pod", waiting: 3, ended: briefly},
		{name: "a dead controller under Ready objects", docs: fleet(instance().ready(), controller("helm-controller").set("spec.replicas", "0")),
			cause: "Deployment helm-controller: it is scaled to zero", requests: []string{"flux: drift"}, ended: briefly},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			test.opts.Revision = head
			got := simulate(test.opts, test.docs)
			if got.ended != test.ended {
				t.Errorf("ended after %v, want %v", got.ended, test.ended)
			}
			if diff := cmp.Diff(test.requests, got.requests); diff != "" {
				t.Errorf("requests (-want +got):\n%s", diff)
			}
			if got.snapshot.Ready != (test.cause == "") || got.snapshot.Ready != (len(got.snapshot.Causes) == 0) {
				t.Fatalf("ready is %v, with the causes %+v", got.snapshot.Ready, got.snapshot.Causes)
			}
			if test.cause == "" {
				return
			}
			first := got.snapshot.Causes[0]
			if text := fmt.Sprintf("%s %s: %s", first.Kind, first.Name, first.Message); !strings.HasPrefix(text, test.cause) ||
				!strings.Contains(first.Hint, test.hint) || first.Waiting != test.waiting {
				t.Errorf("first cause is %+v, want %q with the hint %q and %d waiting", first, test.cause, test.hint, test.waiting)
			}
		})
	}
}

func TestTreeWithoutRoot(t *testing.T) {
	docs := []doc{
		kustomization("apps").applied(head).holding(webRelease(), kustomization("apps")), webRelease().ready(), chart("one"), git(head),
		kustomization("x").applied(head).holding(kustomization("y")), kustomization("y").applied(head).holding(kustomization("x")),
	}
	var got []string
	for _, o := range simulate(Options{}, docs).snapshot.Objects {
		got = append(got, o.Parent.Name+">"+o.Name)
	}
	if want := []string{">flux-system", ">chart", ">apps", "apps>web", ">x", "x>y"}; !slices.Equal(got, want) {
		t.Errorf("got the tree %v, want %v", got, want)
	}
}

func TestHurry(t *testing.T) {
	installing := instance().busy("Reconciliation in progress")
	for _, test := range []struct {
		install, check time.Duration // until the root appears, and from then until it is ready
		requests       int
	}{
		{install: 2 * time.Second, check: 2 * time.Second, requests: 1},
		{install: 2 * time.Second, check: 4500 * time.Millisecond}, // the next poll is sooner
		{install: 2 * time.Second, check: 5200 * time.Millisecond}, // a poll is under way
		{install: 20 * time.Second, check: 2 * time.Second},        // a restart is slow on this machine
		{check: 2 * time.Second},                                   // a routine reconciliation
	} {
		h, sent := newHistory(), 0
		look := func(passed time.Duration, docs ...doc) {
			c, now := clusterOf(docs), start.Add(passed)
			sent += len(h.record(c, judge(c, Options{}, h, now), now))
		}
		look(0, installing)
		look(test.install, installing, git(head), kustomization("flux-system"))
		look(test.install+test.check, installing, git(head), root())
		if sent != test.requests {
			t.Errorf("%+v: sent %d requests", test, sent)
		}
	}
}

func TestRequestsAreBounded(t *testing.T) {
	h, sent := newHistory(), 0
	for round := range 20 { // a dependency that turns ready again and again
		token := fmt.Sprint("t", round)
		c := clusterOf(fleet(
			kustomization("a").applied(head).set("status.lastHandledReconcileAt", "%s", token),
			kustomization("b").after("a").set("metadata.annotations", "{%s: %s}", requestAnnotation, token).set("status.lastHandledReconcileAt", "%s", token)))
		sent += len(h.record(c, judge(c, Options{}, h, start), start))
	}
	if sent != mostRequests {
		t.Errorf("sent %d requests, want %d", sent, mostRequests)
	}
}

func TestNoVerdictBeforeTheAnswer(t *testing.T) {
	h, sent := newHistory(), 0
	c := clusterOf(fleet(kustomization("apps").fails("BuildFailed", buildError)))
	for now := start; now.Sub(start) < timeout; now = now.Add(time.Second) {
		v := judge(c, Options{}, h, now)
		if v.hopeless {
			t.Fatalf("gave up after %v, though the controller has not answered", now.Sub(start))
		}
		sent += len(h.record(c, v, now))
	}
	if sent != 1 {
		t.Errorf("sent %d requests, want 1", sent)
	}
}

func TestHints(t *testing.T) {
	for message, hint := range map[string]string{
		"unable to clone 'ssh://git@git.example.com/f': dial tcp 192.0.2.1:22: i/o timeout":                      "https:// address in place of ssh",
		"dial tcp: lookup git.example.com on 10.43.0.10:53: read udp 10.42.0.5:4711: i/o timeout":                "cluster's DNS",
		"failed to checkout: unable to clone 'https://git.example.com/f': context deadline exceeded":             "cannot reach the git host in time",
		"unable to clone 'ssh://git@git.example.com:2222/f': dial tcp 192.0.2.1:2222: connect: no route to host": "https:// address in place of ssh",
		"unable to list remote: authentication required":                                                         "credentials",
		"tls: x509: certificate has expired or is not yet valid":                                                 "clock",
		"tls: x509: certificate signed by unknown authority":                                                     "ca.crt",
		`cannot get decryption Secret: secrets "sops-age" not found`:                                             "--age-key-file",
		`could not resolve ConfigMap chart values reference: configmaps "values" not found`:                      "add ConfigMap flux-system/values",
		"GET https://example.com/v2/app/manifests/9: MANIFEST_UNKNOWN":                                           "no such chart or version",
		"something new": "kubectl -n flux-system describe gitrepository fleet",
	} {
		if got := failureOf(&object{ref: ref(kindGit, "fleet"), message: message}).hint; !strings.Contains(got, hint) {
			t.Errorf("%s:\n got the hint %q, want %q in it", message, got, hint)
		}
	}
}

func TestErrors(t *testing.T) {
	docs := []doc{kustomization("leaf").stalls("BuildFailed", buildError), kustomization("apps").after("leaf")}
	for i := range mostProblems + 1 {
		docs = append(docs, kustomization(fmt.Sprint("slow-", i)).busy("Building manifests"))
	}
	opts := Options{Locate: func(r report.Ref) string { return "clusters/home/" + r.Name + ".yaml" }}
	err := notReady(judge(clusterOf(fleet(docs...)), opts, newHistory(), start).snapshot.Causes)
	problems := report.Split(err)
	if report.CodeOf(err) != report.NotReady || len(problems) != mostProblems+1 {
		t.Fatalf("got code %d for:\n%v", report.CodeOf(err), err)
	}
	got := append([]string{problems[0].Error(), problems[1].Error(), problems[mostProblems].Error()}, problems[0].Details...)
	want := []string{
		"Kustomization flux-system/leaf is not ready: " + buildError,
		"Kustomization flux-system/slow-0 was not ready in time: Building manifests",
		"and 2 more", "file: clusters/home/leaf.yaml", "1 object waits on it",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
