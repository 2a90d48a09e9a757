package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
)

// storageWords are in the names of the charts that bring a StorageClass.
var storageWords = wordsOf("csi provisioner storage longhorn openebs ceph nfs smb zfs lvm topolvm piraeus linstor trident hostpath")

// otherDistributions have these classes from the start. The one of k3s is local-path.
var otherDistributions = []string{"standard", "hostpath", "microk8s-hostpath", "gp2", "gp3", "default", "managed-csi", "do-block-storage", "hcloud-volumes", "oci-bv"}

// checkClaims finds the claims that stay Pending, for want of a volume or a class.
func checkClaims(c *cluster) {
	for _, o := range c.byKind[claim] {
		needStorage(c, o, o.id.name, o.spec())
	}
	for _, o := range c.byKind[statefulSet] {
		for _, template := range o.spec().Maps("volumeClaimTemplates") {
			if fmt.Sprint(o.spec().Get("replicas")) != "0" {
				needStorage(c, o, firstClaimOf(o, template), template.Map("spec"))
			}
		}
	}
}

func firstClaimOf(set *object, template nested.Fields) string {
	return template.Text("metadata", "name") + "-" + set.id.name + "-0"
}

func needStorage(c *cluster, o *object, name string, spec nested.Fields) {
	target, fix := id{kind: volume, name: spec.Text("volumeName")}, "commit the PersistentVolume, or remove volumeName"
	if target.name == "" {
		target, fix = id{kind: storageClass, name: spec.Text("storageClassName")}, "commit the StorageClass and its provisioner, or name another class"
	}
	if target.name == "" || target.name == "local-path" || target.vague() || c.given[target] || staticVolume(c, o.id.namespace, name, spec) != nil {
		return
	}
	n := &need{from: c.creators(target), present: c.exists(target), fault: &fault{
		rule: RuleMissingObject, at: o, target: target, claim: fmt.Sprintf("%s needs %s", o, target),
		fix: fix, loopFix: "create it in a Kustomization that is applied first: a parent, or a dependency",
	}}
	if len(n.from) == 0 {
		if slices.ContainsFunc(c.releases, func(r *release) bool { return r.mayBringStorage(target) }) ||
			slices.ContainsFunc(c.customObjects(), func(other *object) bool { return other.mentions(target.name) && other.id.namespace != o.id.namespace }) {
			return
		}
		n.perhaps = c.suspects(target, false)
		for _, r := range c.releases {
			if r.local && !r.rendered {
				n.perhaps = append(n.perhaps, r.start)
			}
		}
		for _, a := range c.unread {
			if target.kind == storageClass && slices.ContainsFunc(a.clues, func(found clue) bool { return related(found.words, storageWords) }) {
				n.perhaps = append(n.perhaps, a.start)
			}
		}
		if slices.Contains(otherDistributions, target.name) {
			n.doubt = "k3s does not have it, but other distributions do"
		}
	}
	o.ready.need(n)
}

func (r *release) mayBringStorage(target id) bool {
	switch {
	case r.rendered && target.name != "longhorn": // Longhorn's manager creates its class.
		return false
	case target.kind == volume:
		return r.values.mention(target.name)
	}
	return r.values.mention(storageClass.Kind) || related(wordsOf(r.chart, r.id.name), storageWords)
}

// staticVolume finds the PersistentVolume in git that a claim is bound to.
func staticVolume(c *cluster, namespace, name string, spec nested.Fields) *object {
	if named := spec.Text("volumeName"); named != "" {
		return c.find(id{kind: volume, name: named})
	}
	var best *object
	bestScore := -1
	for _, pv := range c.byKind[volume] {
		reserved := pv.spec().Map("claimRef")
		if reserved.Text("name") == name && reserved.Text("namespace") == namespace {
			return pv
		}
		// A claim that names no class gets the default one.
		class, named := spec.Get("storageClassName").(string)
		if reserved != nil || !named || class != pv.spec().Text("storageClassName") || !selects(spec.Map("selector", "matchLabels"), pv) || isNamedByClaim(c, pv) {
			continue
		}
		if score := likeness(pv.id.name, name); score > bestScore {
			best, bestScore = pv, score
		}
	}
	return best
}

func selects(labels nested.Fields, o *object) bool {
	for key := range labels {
		if labels.Text(key) != o.body().Text("metadata", "labels", key) {
			return false
		}
	}
	return true
}

func isNamedByClaim(c *cluster, pv *object) bool {
	return slices.ContainsFunc(c.byKind[claim], func(o *object) bool { return o.spec().Text("volumeName") == pv.id.name })
}

const comesBackEmpty = "comes back empty"

func listVolumes(c *cluster, add addRequirement) {
	for _, o := range c.objects {
		switch spec := o.spec(); {
		case o.is(claim):
			add("volume", o.String(), fateWithBackup(c, o.id.namespace, o.id.name, o.body()))
		case len(spec.Maps("volumeClaimTemplates")) > 0:
			add("volume", o.String(), fateOfTemplates(c, o))
		case o.is(kind{Group: "postgresql.cnpg.io", Kind: "Cluster"}) && spec.Get("bootstrap", "recovery") != nil:
			add("volume", o.String(), "its storage is filled from a backup")
		case o.is(kind{Group: "postgresql.cnpg.io", Kind: "Cluster"}), o.id.Kind == "PostgresCluster" && spec.Get("dataSource") == nil:
			add("volume", o.String(), "its storage "+comesBackEmpty)
		}
	}
	for _, r := range c.releases {
		if body := r.claimInValues(); body != nil && !r.rendered {
			add("volume", r.String(), "its storage "+fateWithBackup(c, r.target, r.name, body))
		}
	}
}

// fateOfTemplates names a StatefulSet's claims only if they fare differently.
func fateOfTemplates(c *cluster, set *object) string {
	var fates, named []string
	for _, template := range set.spec().Maps("volumeClaimTemplates") {
		fate := fateWithBackup(c, set.id.namespace, firstClaimOf(set, template), template)
		fates, named = sets.Add(fates, fate), append(named, "its claim "+template.Text("metadata", "name")+" "+fate)
	}
	if len(fates) == 1 {
		return "its storage " + fates[0]
	}
	return strings.Join(named, "; ")
}

// fateOf says what a claim holds after a rebuild that restores nothing.
func fateOf(c *cluster, namespace, name string, spec nested.Fields) string {
	if from := cmp.Or(spec.Text("dataSourceRef", "name"), spec.Text("dataSource", "name")); from != "" {
		return "is filled from " + from
	}
	if pv := staticVolume(c, namespace, name, spec); pv != nil {
		switch source := pv.spec(); {
		case source.Get("nfs") != nil:
			return fmt.Sprintf("keeps its data, which is on the NFS share %s:%s", source.Text("nfs", "server"), source.Text("nfs", "path"))
		case source.Get("hostPath") != nil, source.Get("local") != nil:
			return "holds whatever the node still has in " + cmp.Or(source.Text("hostPath", "path"), source.Text("local", "path"))
		}
		return "holds whatever volume " + pv.id.name + " still does"
	}
	if named := spec.Text("volumeName"); named != "" {
		return "holds whatever volume " + named + " still does"
	}
	// These drivers name a claim's folder after the claim, if they are told to.
	if class := c.find(id{kind: storageClass, name: spec.Text("storageClassName")}); class != nil {
		if folder := cmp.Or(class.body().Text("parameters", "subDir"), class.body().Text("parameters", "pathPattern")); folder != "" && !volumeInFolder.MatchString(folder) {
			return "gets its old folder on the share of StorageClass " + class.id.name
		}
	}
	return comesBackEmpty
}

// claimInValues goes by the values that charts commonly have for storage. It gives nil if they ask for none.
func (r *release) claimInValues() (body nested.Fields) {
	var search func(key string, values nested.Fields)
	search = func(key string, values nested.Fields) {
		if body != nil || values.Get("enabled") == false || values.Text("existingClaim") != "" {
			return
		}
		claims := key == "volumeClaimTemplate" || values.Get("volumeClaimTemplates") != nil || values.Get("accessMode") != nil ||
			(key == "persistence" || key == "persistentVolume") && values.Bool("enabled")
		if claims {
			spec := map[string]any{"volumeName": values.Text("volumeName")}
			body = nested.Fields{"spec": spec, "metadata": map[string]any{"annotations": values.Get("annotations")}}
			if class := cmp.Or(values.Text("storageClass"), values.Text("storageClassName"), values.Text("spec", "storageClassName")); class != "" {
				spec["storageClassName"] = class
			}
		}
		for _, key := range sets.Keys(values) {
			if below := values.Map(key); below != nil {
				search(key, below)
			}
		}
	}
	search("", r.values.merged)
	return body
}

// volumeInFolder matches the volume's own name, which is new each time, in the pattern of a folder.
var volumeInFolder = regexp.MustCompile(`(?i)\bpv\.`)
