package check

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// ImageLookup lists the platforms of a workload's image, such as "linux/arm64",
// or none if it runs anywhere. It must be safe for concurrent use.
type ImageLookup func(t *tree.Tree, workload *tree.Object, image string, pullSecrets []tree.Ref) ([]string, error)

// AssumedArchitecture stands in for the nodes' when nothing tells it. It is a Raspberry Pi's.
const AssumedArchitecture = "arm64"

// imageUse is an image that a workload runs, and what its registry says.
type imageUse struct {
	by    *object
	pod   nested.Fields
	image string

	platforms []string
	err       error
}

// checkImages finds images that are gone, or have no build for the nodes.
func checkImages(c *cluster) {
	if c.opts.Images == nil {
		return
	}
	const atOnce = 8
	var uses []*imageUse
	var lookups errgroup.Group
	lookups.SetLimit(atOnce)
	for _, o := range c.objects {
		path, workload := podTemplates[o.id.kind]
		if !workload {
			continue
		}
		pod := o.body().Map(path...)
		pullSecrets := c.pullSecrets(o, pod)
		for _, container := range slices.Concat(pod.Maps("initContainers"), pod.Maps("containers")) {
			// Istio's webhook replaces "auto".
			if image := strings.TrimSpace(container.Text("image")); image != "" && image != "auto" && container.Text("imagePullPolicy") != "Never" {
				u := &imageUse{by: o, pod: pod, image: image}
				uses = append(uses, u)
				lookups.Go(func() error {
					u.platforms, u.err = c.opts.Images(c.tree, o.Object, image, pullSecrets)
					return nil
				})
			}
		}
	}
	_ = lookups.Wait() // Each use has its own error.

	// The first use that is certain to fail stands for all the others of its image.
	var drafts []draft
	for _, u := range uses {
		if d, found := c.judgeImage(u); found {
			drafts = append(drafts, d)
		}
	}
	reported := map[[2]string]bool{}
	for _, certain := range []bool{true, false} {
		for _, d := range drafts {
			if cause := [2]string{d.rule, d.topic}; (d.severity == failure) == certain && (!reported[cause] || d.rule == RuleNotChecked) {
				reported[cause] = true
				c.report(d)
			}
		}
	}
}

// pullSecrets are the pod's own, or else those of its ServiceAccount.
func (c *cluster) pullSecrets(o *object, pod nested.Fields) (refs []tree.Ref) {
	named := pod.Maps("imagePullSecrets")
	account := id{kind{Kind: "ServiceAccount"}, o.id.namespace, cmp.Or(pod.Text("serviceAccountName"), "default")}
	if account := c.find(account); account != nil && len(named) == 0 {
		named = account.body().Maps("imagePullSecrets")
	}
	for _, ref := range named {
		refs = append(refs, id{secret, o.id.namespace, ref.Text("name")}.ref())
	}
	return refs
}

func (c *cluster) judgeImage(u *imageUse) (_ draft, found bool) {
	o := u.by
	d := draft{severity: failure, at: o.Object, line: lineOf(o.Object, u.image), stops: o.ready, topic: u.image}
	doubt := ""
	switch {
	case errors.Is(u.err, download.ErrGone):
		d.rule, d.message = RuleMissingImage, fmt.Sprintf("%s runs image %s, which its registry does not have", o, u.image)
		d.fix = "name an image that exists; a running cluster hides this for as long as its nodes keep their copy"
		if o.Release != nil && strings.Contains(u.image, c.kubernetes.String()) {
			doubt = "the chart may take the tag from the version of Kubernetes"
		}
	case u.err != nil:
		host, _, _ := strings.Cut(u.image, "/")
		return draft{rule: RuleNotChecked, severity: note, at: o.Object, topic: "images of " + host, message: fmt.Sprintf("an image of %s is not looked up: %v", o, u.err)}, true
	default:
		var lacking []string
		if lacking, doubt = c.lackingBuilds(u); len(lacking) == 0 {
			return d, false
		}
		d.rule = RuleWrongArchitecture
		d.message = fmt.Sprintf("%s runs image %s, which has no build for %s, only for %s", o, u.image, strings.Join(lacking, " or "), list(u.platforms))
		d.fix = "name an image that has one, or keep the pod to other nodes with a nodeSelector on " + architectureLabel
	}
	if doubt = cmp.Or(idle(o, u.pod), doubt); doubt != "" {
		d.severity, d.stops, d.message = warning, nil, d.message+" ("+doubt+")"
	}
	return d, true
}

// idle says why a workload may start no pod in a rebuild, if it may not.
func idle(o *object, pod nested.Fields) string {
	switch {
	case o.id.Kind == "CronJob":
		return "its jobs fail when they are due"
	case o.suspended() || fmt.Sprint(o.spec().Get("replicas")) == "0":
		return "it fails once it runs a pod"
	case o.id.Kind == "DaemonSet" && choosesNodes(pod):
		return "unless no node is chosen for it"
	}
	return ""
}
