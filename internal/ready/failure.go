package ready

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/pilotlight-sh/pilotlight/internal/base/spelling"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// How long a failure is given to mend by itself, once nothing else moves.
const (
	briefly = 15 * time.Second
	aWhile  = 45 * time.Second
	long    = 3 * time.Minute
	// podStart is how long a Pod may take to pull its image and start on a Pi.
	podStart = 15 * time.Minute
)

// failure is something wrong that is not the fault of another Flux object.
type failure struct {
	message, hint string
	details       []string
	// patience is zero for a failure that time does not mend.
	patience time.Duration
	// absence says that something does not exist, which another object may yet bring.
	absence bool
	// needs is the Secret or ConfigMap that was missing.
	needs report.Ref
}

var (
	inputNotFound = regexp.MustCompile(`(?i)\b(secret|configmap)s? "([^"]+)" not found`)
	kindNotFound  = regexp.MustCompile(`no matches for kind "([^"]+)" in version "([^"/]+)/`)
	webhookDown   = regexp.MustCompile(`failed calling webhook "([^"]+)"`)
)

func missingInput(user report.Ref, message string) *failure {
	match := inputNotFound.FindStringSubmatch(message)
	if match == nil {
		return nil
	}
	f := &failure{message: message, patience: briefly, absence: true,
		needs: report.Ref{Kind: kindConfigMap, Namespace: user.Namespace, Name: match[2]}}
	f.hint = fmt.Sprintf("add %s to git, or correct the name", f.needs)
	switch {
	case strings.Contains(message, "decryption"):
		f.needs.Kind = kindSecret
		f.hint = fmt.Sprintf("%s has to hold the age key: `pilotlight up --age-key-file FILE` creates it", f.needs)
	case strings.EqualFold(match[1], kindSecret):
		f.needs.Kind = kindSecret
		f.hint = fmt.Sprintf("put %s in git with `pilotlight secrets set`, or correct the name", f.needs)
	}
	return f
}

func webhookFailure(message string) *failure {
	match := webhookDown.FindStringSubmatch(message)
	if match == nil {
		return nil
	}
	return &failure{message: message, patience: aWhile, hint: fmt.Sprintf(
		"the admission webhook %s does not answer: bring its pod back, and narrow it with a namespaceSelector "+
			"or give it failurePolicy Ignore so that it cannot block the rest", match[1])}
}

// symptom recognises a failure by a controller's words.
type symptom struct {
	words    *regexp.Regexp
	hint     string
	patience time.Duration
	absence  bool
}

func words(pattern string) *regexp.Regexp { return regexp.MustCompile("(?i)" + pattern) }

// The first symptom that matches counts.
var symptoms = []symptom{
	{words: kindNotFound, patience: briefly, absence: true,
		hint: "its CRD has to come first: move the object to a Kustomization whose dependsOn names the one that installs the CRD"},
	{words: words(`namespaces? "[^"]+" not found`), absence: true,
		hint: "add the Namespace to this Kustomization, or to one that it depends on"},
	{words: words(`no such host|lookup \S+.*(timeout|misbehaving|refused)|name resolution`), patience: aWhile,
		hint: "pods cannot look the host up: check the cluster's DNS with `kubectl -n kube-system logs -l k8s-app=kube-dns`, and the node's resolv.conf"},
	{words: words(`(:22: |ssh://).*(timeout|timed out|deadline exceeded|connection refused|unreachable|no route to host)`), patience: aWhile,
		hint: "pods cannot reach the host's SSH port: open it, or use an https:// address in place of ssh"},
	{words: words(`certificate has expired or is not yet valid`), patience: aWhile,
		hint: "check the node's clock with `timedatectl`, and then the server's certificate"},
	{words: words(`x509: `), hint: "put the server's CA in the source's Secret as ca.crt; for the root source, run `pilotlight up --ca-file FILE`"},
	{words: words(`knownhosts: `), hint: "the host key is not the one in the source's Secret: verify it, and run `pilotlight up --known-hosts-file FILE`"},
	{words: words(`authentication required|authorization failed|unable to authenticate|\bunauthorized\b|\bdenied: |repository not found`),
		hint: "check the address and the credentials in the source's Secret; for the root source, run `pilotlight up` with a valid token or key"},
	{words: words(`no '[^']+' chart with version|no chart (name|version) found|could not locate a version|no match found for semver|manifest_unknown|name_unknown|invalid chart reference`),
		hint: "the repository has no such chart or version: correct it in git"},
	{words: words(`couldn't find remote ref|reference not found`), hint: "the repository has no such branch or tag: correct the ref in git"},
	{words: words(`path not found`), hint: "correct spec.path, or commit the folder; `pilotlight check` finds this before a push"},
	{words: words(`is SOPS encrypted`), hint: "add spec.decryption to the Kustomization, with provider sops and the Secret sops-age"},
	{words: words(`decryption failed|failed to decrypt|sops data key`),
		hint: "the cluster's age key does not open this file: run `pilotlight up --age-key-file FILE` with the key that it is encrypted to"},
	{words: words(`kustomize build failed|post build failed`), hint: "`pilotlight check` shows the file and the line"},
	{words: words(`field is immutable`), hint: "delete the object in the cluster so that Flux makes it anew, or undo the change in git"},
	{words: words(`" is invalid: |not declared in schema`), hint: "the API server refuses this object: correct it in git"},
	{words: words(`dial tcp|connection re(set|fused)|i/o timeout|TLS handshake timeout|\bEOF\b|too ?many ?requests|bad gateway|service unavailable|internal server error|status code:? 5\d\d`),
		patience: aWhile, hint: "check that pods can reach the address and that the server is up"},
	{words: words(`failed to checkout.*(timeout|timed out|deadline exceeded)`), patience: aWhile,
		hint: "pods cannot reach the git host in time: check the cluster's DNS and any firewall or proxy on the way; for a large repository, raise spec.timeout"},
	{words: words(`timeout waiting for|timed out|deadline exceeded|etcdserver: |unable to handle the request`), patience: briefly},
}

// failureOf explains what a controller says about o.
func failureOf(o *object) *failure {
	message := strings.TrimSpace(o.message)
	if f := cmp.Or(webhookFailure(message), missingInput(o.ref, message)); f != nil {
		return f
	}
	if o.ref.Kind == kindInstance && o.state == stalled {
		return &failure{message: message, hint: "correct the FluxInstance in git: its version has to be one that this operator knows, " +
			"so pin the two as a pair, and its patches have to apply"}
	}
	for _, s := range symptoms {
		if s.words.MatchString(message) {
			return &failure{message: message, hint: cmp.Or(s.hint, describe(o.ref)), patience: s.patience, absence: s.absence}
		}
	}
	return &failure{message: message, hint: describe(o.ref)}
}

func describe(ref report.Ref) string {
	return fmt.Sprintf("`kubectl -n %s describe %s %s` has the events", ref.Namespace, strings.ToLower(ref.Kind), ref.Name)
}

// missing is the failure of a reference to an object that does not exist.
func (c cluster) missing(by report.Ref, role string, ref report.Ref) *failure {
	f := &failure{
		message: fmt.Sprintf("%s names %s, which does not exist", role, ref), patience: briefly, absence: true,
		hint: "correct the name, or add the object to git",
	}
	if near := c.nearest(ref, by); near != nil {
		f.hint = fmt.Sprintf("did you mean %s?", near.ref)
	}
	return f
}

// nearest finds the object that a mistaken reference may have meant. That is never by, which has the reference.
func (c cluster) nearest(ref, by report.Ref) *object {
	var best *object
	least := len(ref.Name)/3 + 2
	for _, k := range kinds {
		if k.name != ref.Kind && (!isWorkload(k.name) || !isWorkload(ref.Kind) || k.name == kindPod) {
			continue
		}
		for _, o := range c.sorted(k.name) {
			cost := spelling.Distance(ref.Name, o.ref.Name)
			if strings.Contains(o.ref.Name, ref.Name) || strings.Contains(ref.Name, o.ref.Name) {
				cost = min(cost, 2) // as when Helm puts the release's name in front
			}
			if o.ref.Namespace != ref.Namespace || o.ref.Kind != ref.Kind {
				cost = 2*cost + 1
			}
			if cost < least && o.ref != by {
				best, least = o, cost
			}
		}
	}
	return best
}
