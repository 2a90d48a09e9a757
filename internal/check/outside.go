package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/repo/nodefile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/outside"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

type addRequirement func(kind, name, detail string)

const adoptSaves = "`pilotlight adopt` saves it"

// requirements lists what a rebuild needs from outside git. A waiver changes
// nothing here: a Secret that is made by hand on purpose still has to be made.
func requirements(c *cluster) []report.Requirement {
	all := []report.Requirement{}
	seen := map[[2]string]bool{}
	hide := hider(c.tree)
	add := func(kind, name, detail string) {
		if !seen[[2]string{kind, name}] {
			seen[[2]string{kind, name}] = true
			all = append(all, report.Requirement{Kind: kind, Name: hide(name), Detail: hide(detail)})
		}
	}

	if source := c.tree.Root.Source; source != nil {
		if name := bodyOf(source).Text("spec", "secretRef", "name"); name != "" {
			add("key", "the git credential", fmt.Sprintf("`up` stores it in Secret %s/%s", source.GetNamespace(), name))
		} else if source.File == "" {
			add("key", "the git credential", "unless the repository is public")
		}
	}
	listAgeKeys(c, add)
	listLacking(c, add, listOutsideKeys(c, add))
	listSources(c, add)
	if c.hasBackup() {
		add("source", "the backup's store", "a rebuild reads it before any app starts")
	}
	listNodeLabels(c, add)
	listVolumes(c, add)
	return all
}

func listAgeKeys(c *cluster, add addRequirement) {
	var holders []string
	for _, key := range c.tree.KeySecrets() {
		holders = append(holders, key.Namespace+"/"+key.Name)
	}
	where := "it opens what `adopt` has saved, or the secret settings of the nodes"
	if len(holders) > 0 {
		where = "`up` stores it in Secret " + strings.Join(holders, ", ")
	}
	all := lockedFiles(c)
	for _, file := range c.tree.Ciphertext() {
		if c.tree.IsForPilotlight(file.File) {
			all = append(all, locked{EncryptedFile: file})
		}
	}
	files := sets.Where(all, func(file locked) bool { return len(file.Recipients) > 0 })
	if len(all) == 0 && len(holders) > 0 {
		add("key", "an age key", where+"; nothing that was read is encrypted to it")
	}
	for len(files) > 0 {
		recipient := commonest(files)
		add("key", "the age key of "+recipient, where)
		files = slices.DeleteFunc(files, func(file locked) bool { return slices.Contains(file.Recipients, recipient) })
	}
}

var keyFlags = map[outside.Kind]string{outside.PGP: "--sops-pgp-key-file"}

// listOutsideKeys returns the Secrets that it has listed.
func listOutsideKeys(c *cluster, add addRequirement) (listed []report.Ref) {
	for _, key := range outside.Keys(c.tree) {
		if savedKey := (id{secret, key.Secret.Namespace, key.Secret.Name}); !key.Held && c.backupSaves(savedKey) {
			add("key", key.String(), "for "+key.For+"; "+backupRestores)
			listed = append(listed, key.Secret)
		} else if !key.Held {
			add("key", key.String(), "for "+key.For+"; "+adoptSaves+", or give a backup to `up` with "+cmp.Or(keyFlags[key.Kind], "--seed"))
			listed = append(listed, key.Secret)
		}
	}
	return listed
}

// listLacking lists what a running cluster has, if at all, from somebody's hand.
func listLacking(c *cluster, add addRequirement, listed []report.Ref) {
	for _, n := range c.lacking {
		name, detail := n.target.String(), "for "+n.at.String()
		if len(n.perhaps) > 0 {
			detail += ", unless something that was not read creates it"
		}
		switch k := n.target.kind; {
		case n.mild == note, slices.Contains(listed, n.target.ref()):
		case n.rule == RuleMissingSecret:
			add("secret", name, detail+"; "+adoptSaves)
		case n.rule == RuleMissingNamespace:
			add("object", name, detail+"; "+adoptSaves)
		case k == crd && n.doubt == "":
			add("object", "the CRDs of "+n.target.name, detail)
		case n.rule == RuleMissingObject, n.rule == RuleMissingSource:
			add("object", name, detail)
		}
	}
}

// listSources lists what Flux fetches manifests from, besides this repository.
func listSources(c *cluster, add addRequirement) {
	for _, k := range c.tree.Kustomizations {
		if k.External && k.Source != nil && !isFluxRelease(k.Source) {
			add("source", sourceOf(k).String(), "applied by "+k.String())
		}
		for _, problem := range k.Problems {
			if problem.Kind == tree.RemoteBase || problem.Kind == tree.FetchedBase {
				add("source", addressOf(problem), "a remote base of "+k.String())
			}
		}
	}
}

// automaticLabel matches the labels that Kubernetes, k3s or a node's discovery sets.
var automaticLabel = regexp.MustCompile(`^((beta\.)?kubernetes\.io/(os|arch)|node-role\.kubernetes\.io/(control-plane|master|etcd)|node\.kubernetes\.io/instance-type)$|feature\.node\.kubernetes\.io/|^nvidia\.com/`)

// listNodeLabels lists what pods select their nodes by.
func listNodeLabels(c *cluster, add addRequirement) {
	inGit := map[string]bool{}
	for _, node := range cmp.Or(nodesInGit(c), &nodefile.File{}).Nodes {
		inGit["kubernetes.io/hostname="+node.Name] = true
		for key, value := range node.Labels {
			inGit[key+"="+value] = true
		}
	}
	list := func(o *object, selector nested.Fields) {
		for _, key := range sets.Keys(selector) {
			switch value := fmt.Sprint(cmp.Or(selector[key], any(""))); {
			case inGit[key+"="+value]:
			case key == "kubernetes.io/hostname":
				add("node", "a node named "+value, "for "+o.String())
			case !automaticLabel.MatchString(key):
				add("node", "a node with the label "+key+"="+value, "for "+o.String())
			}
		}
	}
	for _, o := range c.objects {
		if template, workload := podTemplates[o.id.kind]; workload {
			list(o, o.body().Map(template...).Map("nodeSelector"))
		}
	}
	for _, r := range c.releases {
		// Values from a Secret are not to be quoted.
		walk("", r.spec().Get("values"), func(key string, value any) {
			if selector, _ := value.(map[string]any); key == "nodeSelector" && !r.Encrypted {
				list(r.object, selector)
			}
		})
	}
}
