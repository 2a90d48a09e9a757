package check

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// clue is what the names around something unread say about its content. The
// manifests of a product bring that product's objects, and no others.
type clue struct {
	words []string
	// general marks one whose name tells nothing, such as "infra/all.yaml".
	general bool
	// private marks the owner's own work, which may hold anything under any name.
	private bool
	// sealed marks an object whose kind or name is encrypted.
	sealed bool
}

// commonWords say nothing about which product something belongs to.
var commonWords = strings.Fields(`io com org net dev sh k8s x-k8s k8s-sigs sigs kubernetes kube operator controller manager
	chart charts helm crd crds api app apps server system stack`)

// fillers are more of them, in addresses and in the names of objects.
var fillers = strings.Fields(`http https ssh oci git github githubusercontent gitlab ghcr www example download downloads
	release releases latest stable main master refs heads tags blob tree yaml yml all install deploy manifest manifests
	bundle config configs default base bases overlay overlays common shared core prod production staging
	home homelab lab k3s cluster clusters infra infrastructure platform fleet gitops ops external secret`)

// bundlers are words in the names of other products that ship a group's CRDs.
var bundlers = map[string]string{
	"cert-manager.io":         "certmanager jetstack",
	"k8s.cni.cncf.io":         "multus whereabouts network",
	"monitoring.coreos.com":   "prometheus observability",
	"nfd.k8s-sigs.io":         "gpu nvidia feature",
	"snapshot.storage.k8s.io": "csi piraeus trident topolvm",
}

var (
	separators  = regexp.MustCompile(`[^a-z0-9]+`)
	versionWord = regexp.MustCompile(`^v?\d+$`)
)

// wordsOf gives the words that may name a product.
func wordsOf(texts ...string) []string {
	return slices.DeleteFunc(separators.Split(strings.ToLower(strings.Join(texts, " ")), -1), func(word string) bool {
		return len(word) < 3 || versionWord.MatchString(word) || slices.Contains(commonWords, word) || slices.Contains(fillers, word)
	})
}

// related says that two names share a word, or a long part of one.
func related(these, those []string) bool {
	within := func(part, whole string) bool { return part == whole || len(part) > 3 && strings.Contains(whole, part) }
	return slices.ContainsFunc(these, func(a string) bool {
		return slices.ContainsFunc(those, func(b string) bool { return within(a, b) || within(b, a) })
	})
}

// clueOf reads names. A product that is known adds the words of its API groups,
// so that "cloudnative-pg" leads to "cnpg-system".
func clueOf(names ...string) clue {
	text, own := strings.ToLower(strings.Join(names, " ")), wordsOf(names...)
	words := slices.Clone(own)
	for name, facts := range charts {
		if strings.Contains(text, name) {
			words = append(words, wordsOf(facts.groups, facts.namespaces)...)
		}
	}
	for group, others := range bundlers {
		if slices.ContainsFunc(strings.Fields(others), func(other string) bool { return slices.Contains(own, other) }) {
			words = append(words, wordsOf(group)...)
		}
	}
	return clue{words: words, general: len(own) == 0}
}

// addressClue reads the address of a source or a remote base, and a path in it.
func addressClue(c *cluster, address, path string) clue {
	publisher, product := splitAddress(address)
	found := clueOf(publisher, product, path)
	found.general = len(wordsOf(product, path)) == 0
	if source := c.tree.Root.Source; source != nil {
		owner, _ := splitAddress(bodyOf(source).Text("spec", "url"))
		found.private = owner != "" && owner == publisher
	}
	return found
}

// sharedHosts serve many publishers, each under the first element of the path.
var sharedHosts = strings.Fields("github.com raw.githubusercontent.com ghcr.io gitlab.com registry.gitlab.com codeberg.org bitbucket.org")

// splitAddress tells who publishes something from what is published.
func splitAddress(address string) (publisher, product string) {
	if !strings.Contains(address, "://") {
		address = "//" + strings.Replace(address, ":", "/", 1)
	}
	parsed, err := url.Parse(strings.ToLower(address))
	if err != nil {
		return "", address
	}
	if slices.Contains(sharedHosts, parsed.Hostname()) {
		publisher, product, _ = strings.Cut(strings.TrimPrefix(parsed.Path, "/"), "/")
		return publisher, product
	}
	return parsed.Hostname(), parsed.Hostname() + parsed.Path
}

// names says that the clue points to the target. That of a CRD has the group for its name.
func (c clue) names(target id) bool {
	if isFlux(target.Group) {
		return related(c.words, append(wordsOf(target.name), "flux"))
	}
	return related(c.words, wordsOf(target.name, target.namespace))
}

// allows says that the target could plausibly come from here. If git is known
// to create it, a second creator is far-fetched.
func (c clue) allows(target id, known bool) bool {
	unfamiliar := target.kind == crd && !isFamiliar(target.name)
	return c.names(target) || c.general || !known && (c.private || unfamiliar && !c.sealed || c.sealed && target.kind != crd)
}
