package ready

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func at(offset time.Duration) string { return start.Add(offset).Format(time.RFC3339) }

func apps(children ...doc) doc { return kustomization("apps").applied(head).holding(children...) }

// waitingApps has `wait`, and is at its health checks for a commit.
func waitingApps(commit string, children ...doc) doc {
	return kustomization("apps").holding(children...).checking("[]").set("spec.wait", "true").set("status.lastAttemptedRevision", "main@sha1:%s", commit)
}

func (d doc) up() doc { return d.set("status.readyReplicas", "1") }

func (d doc) optional() doc {
	return d.set("metadata.annotations", "{%s: its disk is often unplugged}", report.OptionalAnnotation)
}

func (d doc) ownedBy(kind, name string) doc {
	return d.set("metadata.ownerReferences", "[{kind: %s, name: %s, controller: true}]", kind, name)
}

func crashing(deployment string) doc { return pod(deployment, "CrashLoopBackOff", "") }

// running is a Ready Pod whose container, which has no probe, started at an offset.
func running(deployment string, since time.Duration, lastState string) doc {
	return pod(deployment, "", "").set("spec.containers", "[{name: app}]").
		set("status", "{phase: Running, containerStatuses: [{name: app, state: {running: {startedAt: %q}}, lastState: {%s}}]}", at(since), lastState).ready()
}

// agents is a DaemonSet that runs on the node a, and not on the node b.
func agents(nodeB string) []doc {
	node := func(name, ready string) doc {
		return newDoc(kindNode, name).set("metadata.namespace", `""`).condition("Ready", ready, "", "")
	}
	return []doc{
		newDoc(kindDaemonSet, "agent").set("status",
			"{observedGeneration: 1, desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 1}"),
		node("a", "True"), node("b", nodeB),
		running("a", -time.Hour, "").ownedBy(kindDaemonSet, "agent").set("spec.nodeName", "a"),
		crashing("b").ownedBy(kindDaemonSet, "agent").set("spec.nodeName", "b"),
	}
}

// variables is a Secret whose data was written a minute after the start.
func variables() doc {
	return newDoc(kindSecret, "vars").set("metadata.managedFields", `[{manager: flux, time: %q, fieldsV1: {"f:data": {}}}]`, at(time.Minute))
}

func (d doc) substituting() doc {
	return d.set("spec.postBuild.substituteFrom", "[{kind: Secret, name: vars}]")
}

func (d doc) reconciled(offset time.Duration) doc {
	return d.set("status.history", "[{lastReconciled: %q, lastDeployed: %[1]q, lastReconciledDuration: 300ms}]", at(offset))
}

func TestWorkloadsAndInputs(t *testing.T) {
	const second = time.Second
	web, job := func() doc { return deployment("web") }, func() doc { return newDoc(kindJob, "once") }
	store := func() doc {
		return newDoc("StatefulSet", "store").set("spec.replicas", "1").set("status", "{observedGeneration: 1, replicas: 1, readyReplicas: 1}")
	}
	change := func(whole ...report.Ref) Options {
		return Options{Scope: Change, Also: []report.Ref{ref(kindKustomization, "apps")}, Whole: whole}
	}
	const crashes = "apps: Pod flux-system/web-5f-x keeps crashing"
	for _, test := range []struct {
		name string
		opts Options
		docs []doc
		// causes are how each starts.
		causes, warnings, requests []string
		ended                      time.Duration
	}{
		{name: "a crash without wait", docs: fleet(apps(web()), web(), crashing("web")), causes: []string{crashes}, ended: long},
		{name: "a missing image without wait", docs: fleet(apps(web()), web(), pod("web", "ImagePullBackOff", "not found")),
			causes: []string{"apps: Pod flux-system/web-5f-x cannot pull"}, ended: briefly},
		{name: "each broken workload is a cause",
			docs:   fleet(apps(deployment("api"), web()), deployment("api"), pod("api", "InvalidImageName", "bad"), web(), crashing("web")),
			causes: []string{crashes, "apps: Pod flux-system/api-5f-x cannot pull"}, ended: long},
		{name: "a Ready release with an inventory", docs: fleet(chart("one"), webRelease().ready().holding(web()), web(), crashing("web")),
			causes: []string{"web: Pod"}, ended: long},
		{name: "a Ready release without one", docs: fleet(chart("one"), webRelease().ready(), web().by(helmGroup, "web"), crashing("web")),
			causes: []string{"web: Pod"}, ended: long},
		{name: "under a suspended Kustomization", docs: fleet(apps(web()).set("spec.suspend", "true"), web(), crashing("web")), causes: []string{crashes}, ended: long},
		{name: "a workload that is starting", docs: fleet(apps(web()), web()), causes: []string{"apps: Deployment flux-system/web: 0 of 1"}, ended: never},
		{name: "past its progress deadline", docs: fleet(apps(web()), web().condition("Progressing", "False", "ProgressDeadlineExceeded", "")),
			causes: []string{"apps: Deployment flux-system/web has passed"}, ended: briefly},
		{name: "a failed Job", docs: fleet(apps(job()), job().condition("Failed", "True", "BackoffLimitExceeded", "")),
			causes: []string{"apps: Job flux-system/once has failed"}, ended: second},
		{name: "a Pod of its own", docs: fleet(apps(crashing("web")), crashing("web").set("metadata.ownerReferences", "[]")), causes: []string{crashes}, ended: long},
		{name: "a deleted Deployment is applied again", docs: fleet(apps(web())), requests: []string{"apps: drift"}, ended: 2 * second},
		{name: "Helm does not put one back", docs: fleet(chart("one"), webRelease().ready().holding(web())),
			causes: []string{"web: Deployment flux-system/web was installed"}, ended: briefly},
		{name: "a Pod without a probe has a trial", docs: fleet(apps(web()), web().up(), running("web", 0, "")), ended: shortestTrial},
		{name: "a Pod has to outlive its last run", ended: 20*second + shortestTrial, docs: fleet(apps(web()), web().up(),
			running("web", 0, fmt.Sprintf("terminated: {exitCode: 1, startedAt: %q, finishedAt: %q}", at(-time.Minute), at(-40*second))))},
		{name: "a node's clock that is ahead", docs: fleet(apps(web()), web().up(), running("web", time.Hour, ""))},
		{name: "a rollout under way", docs: fleet(apps(store()), store()), causes: []string{"apps: StatefulSet flux-system/store: its pods are being replaced"}, ended: never},
		{name: "a rollout that is left to the user", docs: fleet(apps(store()), store().set("spec.updateStrategy.type", "OnDelete"))},

		{name: "a Job that is gone or suspended", docs: fleet(apps(job(), newDoc(kindJob, "gone")), job().set("spec.suspend", "true"))},
		{name: "a CronJob's Job", docs: fleet(chart("one"), webRelease().ready(),
			job().by(helmGroup, "web").ownedBy("CronJob", "nightly").condition("Failed", "True", "", ""), crashing("x").ownedBy(kindJob, "once"))},
		{name: "a health check of a CronJob", docs: fleet(kustomization("apps").fails("HealthCheckFailed", "[CronJob/backup/nightly status: 'Failed']").
			set("spec.healthChecks", "[{kind: CronJob, name: nightly}]").set("status.lastAttemptedRevision", "main@sha1:%s", head))},
		{name: "a workload that Flux did not apply", docs: fleet(apps(), web(), crashing("web"))},
		{name: "a DaemonSet on an offline node", docs: fleet(append(agents("Unknown"), apps(agents("")[0]))...)},
		{name: "the same with wait", docs: fleet(append(agents("Unknown"), waitingApps(head, agents("")[0]))...)},
		{name: "a DaemonSet on an online node", docs: fleet(append(agents("True"), apps(agents("")[0]))...), causes: []string{"apps: Pod flux-system/b-"}, ended: long},
		{name: "a held Pod", docs: fleet(apps(web()), web(), pod("web", "", "").held())},
		{name: "a held Pod under wait", docs: fleet(waitingApps(head, web()), web(), pod("web", "", "").held())},
		{name: "a held Pod that Helm has waited for in vain",
			docs: fleet(chart("one"), webRelease().stalls("InstallFailed", "timeout waiting for: [web]"), web().by(helmGroup, "web"), pod("web", "", "").held())},
		{name: "something else that is withheld", opts: Options{Withheld: func(report.Ref) string { return "its claim is held" }}, docs: fleet(waitingApps(head))},

		{name: "an optional workload", docs: fleet(apps(web()), web().optional(), crashing("web")), warnings: []string{"web"}},
		{name: "an optional Kustomization's release", warnings: []string{"web"}, docs: fleet(apps(webRelease()).optional(),
			chart("one"), webRelease().by(kustomizeGroup, "apps").ready().holding(web()), web(), crashing("web"))},
		{name: "an optional workload under wait", docs: fleet(waitingApps(head, web()), web().optional(), crashing("web")), warnings: []string{"web"}},
		{name: "the add-on tailscale as it was first committed", warnings: []string{"web"},
			docs: fleet(waitingApps(head, web()).set("metadata.labels", "{pilotlight.sh/addon: tailscale}"), web(), crashing("web"),
				kustomization("addons").applied(head).holding(apps()))},
		{name: "a waiver hides no other failed check", causes: []string{crashes}, ended: long, docs: fleet(web().optional(), crashing("web"),
			kustomization("apps").holding(web()).set("spec.wait", "true").set("status.lastAttemptedRevision", "main@sha1:%s", head).
				fails("HealthCheckFailed", "timeout waiting for: [Deployment/flux-system/web status: 'InProgress', Certificate/a/b status: 'InProgress']"))},
		{name: "a waiver does not free a dependant", causes: []string{crashes}, ended: long,
			docs: fleet(waitingApps(head, web()), web().optional(), crashing("web"), kustomization("next").after("apps"))},
		{name: "a waiver counts for nothing where it is required", opts: Options{RequireOptional: true},
			docs: fleet(apps(web()), web().optional(), crashing("web")), causes: []string{crashes}, ended: long},

		{name: "a change beside a broken app", opts: change(), docs: fleet(apps(web()), web(), crashing("web"))},
		{name: "a change beside a broken app under wait", opts: change(), docs: fleet(waitingApps(head, web()), web(), crashing("web"))},
		{name: "a change behind old health checks", opts: change(), docs: fleet(waitingApps(older, web()), web(), crashing("web")),
			causes: []string{"apps: Flux applies revision bbbbbbb once"}, ended: never},
		{name: "a change to a broken app", opts: change(ref(kindDeployment, "web")), docs: fleet(apps(web()), web(), crashing("web")),
			causes: []string{"web: Pod"}, ended: long},
		{name: "an add-on counts whole", opts: change(ref(kindKustomization, "apps")), causes: []string{"web: Pod"}, ended: long,
			docs: fleet(apps(webRelease()), chart("one"), webRelease().ready().holding(web()), web(), crashing("web"))},

		{name: "a variable that changed in the second of the reconciliation", requests: []string{"apps: input changed"}, ended: 2 * second,
			docs: fleet(apps().substituting().reconciled(time.Minute), variables())},
		{name: "a variable that was read", docs: fleet(apps().substituting().reconciled(time.Minute+2*second), variables())},
		{name: "Helm values that changed", requests: []string{"web: input changed"}, ended: 2 * second,
			docs: fleet(chart("one"), webRelease().ready().set("spec.valuesFrom", "[{kind: Secret, name: vars}]").reconciled(0), variables())},
		{name: "an earlier run has asked", docs: fleet(variables(),
			apps().substituting().set("metadata.managedFields", "[{manager: %s, time: %q}]", fieldManager, at(time.Minute+second)))},
		{name: "a Secret that was changed by hand", opts: Options{Reapply: []report.Ref{ref(kindKustomization, "apps")}}, docs: fleet(apps()),
			requests: []string{"apps: objects differ from git"}, ended: second},
		{name: "a dead credential", opts: Options{deadCredential: &failure{message: "refused"}}, docs: fleet(), causes: []string{"flux-system: refused"}, ended: second},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.opts.Revision = head
			got := simulate(test.opts, test.docs)
			var causes, warnings []string
			for i, cause := range got.snapshot.Causes {
				if causes = append(causes, cause.Name+": "+cause.Message); i < len(test.causes) && strings.HasPrefix(causes[i], test.causes[i]) {
					causes[i] = test.causes[i]
				}
			}
			for _, warning := range got.snapshot.Warnings {
				warnings = append(warnings, warning.Name)
			}
			if diff := cmp.Diff([]any{len(test.causes) == 0, test.causes, test.warnings, test.requests, test.ended},
				[]any{got.snapshot.Ready, causes, warnings, got.requests, got.ended}); diff != "" {
				t.Errorf("ready, causes, warnings, requests and end (-want +got):\n%s", diff)
			}
		})
	}
}

func TestOrphanedClaims(t *testing.T) {
	claim := func(name string) doc { return newDoc(kindClaim, name) }
	got := clusterOf([]doc{
		apps().set("status.inventory.entries", "[{id: flux-system_kept__PersistentVolumeClaim}]"),
		kustomization("busy").holding().fails("ReconciliationFailed", "half applied"),
		claim("kept").by(kustomizeGroup, "apps"), claim("dropped").by(kustomizeGroup, "apps"), claim("new").by(kustomizeGroup, "busy"),
		claim("of-a-removed-app").by(kustomizeGroup, "gone"), claim("of-a-removed-release").by(helmGroup, "gone"),
		claim("by-hand"), claim("of-an-operator").by(kustomizeGroup, "apps").ownedBy("Cluster", "db"),
	}).orphanedClaims()
	want := []report.Ref{ref(kindClaim, "dropped"), ref(kindClaim, "of-a-removed-app"), ref(kindClaim, "of-a-removed-release")}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNoValueIsShown(t *testing.T) {
	const value = "Zebra7Quartz9"
	for _, test := range []struct {
		name   string
		docs   []doc
		values []string
		err    error
		shown  string
	}{
		{name: "a part of a variable", values: []string{"*" + value}, shown: "post build failed: no *** here",
			docs: fleet(kustomization("apps").substituting().fails("BuildFailed", "post build failed: no "+value+" here"))},
		{name: "a value that has been replaced since", values: []string{"another"}, shown: "unknown anchor '***'",
			docs: fleet(kustomization("apps").substituting().fails("BuildFailed", "yaml: unknown anchor '"+value+"' referenced"))},
		{name: "a variable of the parent", values: []string{value}, shown: "bad ***",
			docs: fleet(apps(webRelease()).substituting(), chart("one"), webRelease().by(kustomizeGroup, "apps").stalls("InstallFailed", "bad "+value))},
		{name: "a Helm value", values: []string{"login: {password: " + value + "}"}, shown: `\"password\" is ***`,
			docs: fleet(chart("one"), webRelease().set("spec.valuesFrom", "[{kind: Secret, name: vars}]").stalls("InstallFailed", `"password" is `+value))},
		{name: "a Pod's message in a warning", values: []string{value}, shown: "cannot pull",
			docs: fleet(apps(deployment("web")).substituting(), deployment("web").by(kustomizeGroup, "apps").optional(), pod("web", "ErrImagePull", value))},
		{name: "a Secret that may not be read", err: errors.New("forbidden"), shown: "the message is left out",
			docs: fleet(kustomization("apps").substituting().fails("BuildFailed", "bad "+value))},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := clusterOf(test.docs)
			snapshot := judge(c, Options{}, newHistory(), start).snapshot
			if !strings.Contains(fmt.Sprintf("%#v", snapshot), value) {
				t.Fatal("there is nothing to hide")
			}
			newConcealer(func(context.Context, report.Ref) ([]string, error) { return test.values, test.err }).conceal(t.Context(), c, &snapshot)
			if text := fmt.Sprintf("%#v %v", snapshot, notReady(snapshot.Causes)); strings.Contains(text, value) || !strings.Contains(text, test.shown) {
				t.Errorf("want %q and no value in:\n%s", test.shown, text)
			}
		})
	}
}

func TestACauseSaysWhereItComesFrom(t *testing.T) {
	broken := apps().fails("BuildFailed", "bad YAML").set("spec.path", "./apps/home").
		set("status.lastAppliedRevision", "main@sha1:good").set("status.lastAttemptedRevision", "main@sha1:%s", head)
	applied := apps(deployment("web")).set("spec.path", "./apps/home").set("status.lastAttemptedRevision", "main@sha1:%s", head)
	for want, docs := range map[string][]doc{"apps/home good": fleet(broken), "apps/home ": fleet(applied, deployment("web"), crashing("web"))} {
		if cause := simulate(Options{}, docs).snapshot.Causes[0]; cause.Folder+" "+cause.LastGoodCommit != want {
			t.Errorf("got %+v, want %q", cause, want)
		}
	}
}
