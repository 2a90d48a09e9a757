package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// requirements lists what a rebuild needs from outside git. A waiver changes
// nothing here: a Secret that is made by hand on purpose still has to be made.
func (c *cluster) requirements() []report.Requirement {
	all := []report.Requirement{}
	seen := map[[2]string]bool{}
	add := func(kind, name, detail string) {
		if !seen[[2]string{kind, name}] {
			seen[[2]string{kind, name}] = true
			all = append(all, report.Requirement{Kind: kind, Name: name, Detail: detail})
		}
	}

	if source := c.tree.Root.Source; source != nil {
		if name := nested.Fields(source.Object).Text("spec", "secretRef", "name"); name != "" {
			add("key", "the git credential", fmt.Sprintf("`up` stores it in Secret %s/%s", source.GetNamespace(), name))
		} else if source.File == "" {
			add("key", "the git credential", "unless the repository is public")
		}
	}
	c.listKeys(add)
	for _, n := range c.lacking {
		if n.rule == RuleMissingSecret {
			add("secret", n.target.String(), "for "+n.at.String())
		}
	}
	for _, a := range c.unread {
		if k := a.kustomization; k.External {
			add("source", sourceOf(k).String(), "applied by "+a.String())
		}
	}
	c.listVolumes(add)
	return all
}

func (c *cluster) listKeys(add func(kind, name, detail string)) {
	var holders []string
	for _, key := range c.tree.KeySecrets() {
		holders = append(holders, key.Namespace+"/"+key.Name)
	}
	where := ""
	if len(holders) > 0 {
		where = "`up` stores it in Secret " + strings.Join(holders, ", ")
	}
	files := c.lockedFiles()
	if slices.ContainsFunc(files, func(file locked) bool { return len(file.Recipients) == 0 && file.OtherKeys }) {
		add("key", "a PGP or KMS key", "for the files that have no age recipient")
	}
	files = slices.DeleteFunc(files, func(file locked) bool { return len(file.Recipients) == 0 })
	if len(files) == 0 && where != "" {
		add("key", "an age key", where+"; nothing is encrypted to it yet")
	}
	for len(files) > 0 {
		recipient := commonest(files)
		add("key", "the age key of "+recipient, where)
		files = slices.DeleteFunc(files, func(file locked) bool { return slices.Contains(file.Recipients, recipient) })
	}
}

func (c *cluster) listVolumes(add func(kind, name, detail string)) {
	const empty = "comes back empty"
	for _, o := range c.objects {
		spec := o.spec()
		switch {
		case o.is(kind{Kind: "PersistentVolumeClaim"}):
			detail := empty
			if from := cmp.Or(spec.Text("dataSourceRef", "name"), spec.Text("dataSource", "name")); from != "" {
				detail = "is filled from " + from
			} else if volume := spec.Text("volumeName"); volume != "" {
				detail = "holds whatever volume " + volume + " still does"
			}
			add("volume", o.String(), detail)
		case len(spec.Maps("volumeClaimTemplates")) > 0, o.is(kind{Group: "postgresql.cnpg.io", Kind: "Cluster"}) && spec.Get("bootstrap", "recovery") == nil:
			add("volume", o.String(), "its storage "+empty)
		}
	}
	for _, r := range c.releases {
		if r.claimsStorage() {
			add("volume", r.String(), "its storage "+empty)
		}
	}
}

// claimsStorage goes by the values that charts commonly have for that.
func (r *release) claimsStorage() bool {
	claims := false
	walk("", map[string]any(r.values.merged), func(key string, value any) {
		sub, _ := value.(map[string]any)
		claims = claims || key == "volumeClaimTemplate" || key == "volumeClaimTemplates" || key == "accessMode" ||
			(key == "persistence" || key == "persistentVolume") && sub["enabled"] == true && sub["existingClaim"] == nil
	})
	return claims
}
