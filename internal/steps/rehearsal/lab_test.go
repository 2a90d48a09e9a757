//go:build lab

package rehearsal

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/internal/plan"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// TestPolicies asks the real API server what it would store. No controller of Flux runs.
func TestPolicies(t *testing.T) {
	l := lab.Start(t)
	cluster := must(kube.Connect(t.Context(), kube.Config{Kubeconfig: l.Getenv("KUBECONFIG")}))
	classic := must(utils.ReadObjects(strings.NewReader(l.ClassicFlux("v2.9.5", "image-reflector-controller", "image-automation-controller"))))
	apply := func(objects ...*unstructured.Unstructured) {
		if err := cluster.Apply(plan.AllowWrites(t.Context()), objects...); err != nil {
			t.Fatal(err)
		}
	}
	apply(slices.DeleteFunc(classic, func(object *unstructured.Unstructured) bool { return !utils.IsClusterDefinition(object) })...)
	l.Kubectl("apply", "--server-side", "-f", l.OperatorCRDs())

	const ssh, https = "ssh://git@git.example.com/fleet.git", "https://git.example.com/fleet.git"
	const awkward = `a"b\ << .Name >> é` + "\n"
	rules := Rules{
		Pin: Pin{Commit: commit, Tip: "refs/heads/next", Root: ref("GitRepository", "flux-system"), URLs: []string{ssh},
			Followed: "refs/heads/main", Address: https, Secret: ref(kindSecret, "git")},
		PlaysK3s:     true,
		Credentials:  []report.Ref{ref(kindSecret, "git")},
		Placeholders: []report.Ref{ref(kindSecret, "env"), ref(kindSecret, "released")},
		Included: []report.Ref{ref(kindKustomization, "released"), ref(kindRelease, "released"), ref("Alert", "released"),
			ref(kindAutomation, "released"), ref(kindSecret, "released"), ref(kindKustomization, awkward)},
		Unworkable: map[report.Ref]string{ref(kindKustomization, "issuers"): "no key", ref(kindKustomization, "released"): "no key"},
		Patches:    map[report.Ref][]Patch{ref(kindKustomization, "own"): {{Patch: patchHeader + awkward, Target: map[string]string{"name": "db"}}}},
	}
	core := must(kubernetes.NewForConfig(l.RESTConfig()))
	if rules.checkPoliciesWork(t.Context(), core) == nil {
		t.Error("the policies count as in force before they exist")
	}
	apply(must(rules.Policies())...)
	if err := rules.AwaitInForce(t.Context(), cluster); err != nil {
		t.Fatal(report.Split(err)[0].Details)
	}
	if (Rules{}).checkPoliciesWork(t.Context(), core) == nil {
		t.Error("the policies of one run count as those of another")
	}

	// admit gives a JSONPath of what is stored when manager applies the manifest.
	admit := func(manager, manifest, path string, flags ...string) (stored string) {
		l.Eventually("the API server to know the kind", func() error {
			result := l.Command("kubectl", append([]string{"apply", "--server-side", "--field-manager=" + manager, "-f-", "-o=jsonpath=" + path}, flags...)...).Stdin(manifest).Run()
			if stored = result.Stdout; strings.Contains(result.Stderr, "There can be a delay") {
				return fmt.Errorf("%s", result)
			} else if result.Code != 0 {
				t.Error(result)
			}
			return nil
		})
		return stored
	}
	with := func(metadata, manifest string) string {
		return strings.Replace(manifest, "metadata: {", "metadata: {"+metadata+", ", 1)
	}
	git := func(name, url, more string) string {
		return manifest(flux.SourceGroup+"/v1", "GitRepository", name, "spec: {interval: 1h, url: '"+url+"', "+more+"}")
	}
	alert := func(name string) string {
		return manifest(notificationGroup+"/v1beta3", "Alert", name, "spec: {providerRef: {name: chat}, eventSources: [{kind: Kustomization, name: a}]}")
	}
	secret := func(name string) string {
		return manifest("v1", kindSecret, name, "stringData: {token: "+realValue+", values.yaml: "+realValue+"}")
	}
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	const (
		asks   = "annotations: {pilotlight.sh/rehearsal: hold}"
		child  = "labels: {kustomize.toolkit.fluxcd.io/name: released, kustomize.toolkit.fluxcd.io/namespace: flux-system}"
		held   = `{.spec.suspend}{.metadata.annotations.fluxcd\.controlplane\.io/reconcile}:{.metadata.annotations.pilotlight\.sh/held}`
		pin    = "{.spec.url} {.spec.ref.branch} {.spec.ref.commit}"
		values = `{.data.token} {.data.values\.yaml}`
	)
	for _, test := range []struct{ manifest, path, want string }{
		{syncOf("a", ""), held, ":"},
		{syncOf("issuers", ""), held, "true:no key"},
		{syncOf("a", "suspend: true"), held, "true:"},
		{with(asks, syncOf("a", "suspend: false")), held, "true:git asks for it to be held"},
		{with(asks, syncOf("released", "")), held, ":"},
		{with(child, release("a", "")), held, "true:only its parent is included"},
		{syncOf("released", "kubeConfig: {secretRef: {name: env}}"), held, "true:it applies to another cluster"},
		{syncOf("released", "postBuild: {substituteFrom: [{kind: Secret, name: git}]}"), held, "true:it would use a credential of Flux"},
		{release("released", "valuesFrom: [{kind: Secret, name: git}]"), held, "true:it would use a credential of Flux"},
		{release("a", "valuesFrom: [{kind: Secret, name: env}, {kind: ConfigMap, name: git}]"), held, ":"},
		{alert("a"), held, "true:it would send notifications"},
		{alert("released"), held, ":"},
		{manifest(notificationGroup+"/v1", "Receiver", "a", "spec: {type: generic, secretRef: {name: env}, resources: [{kind: GitRepository, name: a}]}"), held, "true:it would take webhooks"},
		{manifest(imageGroup+"/v1", "ImageRepository", "a", "spec: {interval: 1h, image: example.com/a}"), held, "true:image automation"},
		{manifest(imageGroup+"/v1", "ImagePolicy", "a", "spec: {imageRepositoryRef: {name: a}, policy: {semver: {range: 1.x}}}"), held, "true:image automation"},
		{manifest(imageGroup+"/v1", kindAutomation, "released", "spec: {interval: 1h, sourceRef: {kind: GitRepository, name: a}}"), held, "true:it would push to git"},
		{with(asks, manifest(flux.OperatorGroup+"/v1", kindResourceSet, "a", "spec: {resources: []}")), held, "disabled:git asks for it to be held"},
		{manifest(flux.OperatorGroup+"/v1", kindInputs, "a", "spec: {type: GitHubPullRequest, url: 'https://git.example.com/a/b'}"), held, "disabled:it would ask a service for inputs"},
		{git("a", "https://git.example.com/other.git", "secretRef: {name: env}"), held, "true:it needs the real Secret/flux-system/env"},
		{git("a", "https://git.example.com/other.git", "secretRef: {name: released}"), held, ":"},
		{git("a", ssh, "ref: {branch: other}, secretRef: {name: git}"), held, "true:it needs Flux's own key or App for git"},

		{git("flux-system", ssh, "ref: {tag: v1}, secretRef: {name: git}"), pin + held, https + " next " + commit + ":"},
		{git("twin", strings.TrimSuffix(ssh, ".git"), "ref: {name: refs/heads/main}, secretRef: {name: git}"), pin + held, https + " next " + commit + ":"},
		{git("twin", strings.Replace(ssh, "fleet", "Fleet", 1), "ref: {branch: main}"), pin, https + " next " + commit},
		{git("a", ssh, "ref: {branch: other}"), pin, ssh + " other "},

		{syncOf("a", decrypts), "{.spec.decryption}{.spec.patches[*].target.kind}", kindSecret},
		{syncOf("own", decrypts), "{.spec.patches[1:].patch}", patchHeader + awkward},
		{secret("unknown"), values, encoded(Placeholder) + " " + encoded(emptyDocument)},
		{secret("released"), values, encoded(realValue) + " " + encoded(realValue)},
	} {
		if got := admit("kustomize-controller", test.manifest, test.path, "--dry-run=server"); got != test.want {
			t.Errorf("got %q, want %q, for:\n%s", got, test.want, test.manifest)
		}
	}

	for range 2 {
		if got := admit("kustomize-controller", git("twin", ssh, "ref: {branch: main}"), pin); got != https+" next "+commit {
			t.Errorf("a second source of the branch follows %s", got)
		}
	}
	admit("a-controller", manifest("v1", kindSecret, "filled", "stringData: {generated: kept}"), "{.kind}")
	if got, want := admit("kustomize-controller", secret("filled"), "{.data.generated} {.data.token}"), encoded("kept")+" "+encoded(Placeholder); got != want {
		t.Errorf("a Secret that a controller has filled has %q, want %q", got, want)
	}

	for _, spec := range []string{
		"containers: [{name: a, image: a, envFrom: [{secretRef: {name: git}}]}]",
		"containers: [{name: a, image: a}], initContainers: [{name: b, image: b, env: [{name: A, valueFrom: {secretKeyRef: {name: git, key: a}}}]}]",
		"containers: [{name: a, image: a}], volumes: [{name: a, projected: {sources: [{secret: {name: git}}]}}]",
	} {
		create := func(spec string) *lab.Command {
			return l.Command("kubectl", "create", "--dry-run=server", "-f-").Stdin(manifest("v1", "Pod", "a", "spec: {"+spec+"}"))
		}
		if result := create(spec).Expect(1); !strings.Contains(result.Stderr, podRefusal) {
			t.Error(result)
		}
		create(strings.ReplaceAll(spec, "name: git", "name: env")).Expect(0)
	}

	checkIsolationPolicies(t, cluster, admit)
	checkGatekeeper(t, l, cluster, admit)
}
