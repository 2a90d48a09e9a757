package doctor

import (
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

var nodeName = rule[*Host]{"node-name", checkNodeName}

// checkNodeName blames the later of two namesakes.
func checkNodeName(h *Host) ([]report.Finding, error) {
	name := h.node.name()
	const fix = "give it a name of its own, of small letters, digits and hyphens, with `sudo hostnamectl set-hostname NAME`"
	if len(validation.IsDNS1123Subdomain(name)) > 0 || name == "localhost" {
		return found(errorf("Kubernetes does not take %q as the name of a node", name).fix(fix))
	}
	if first, _ := sets.Find(h.fleet, func(n Node) bool { return n.name() == name }); first.Facts != h.node.Facts {
		return found(errorf("it is called %s, and so is %s; two nodes cannot share a name", name, first.Address).fix("if they are two machines, %s", fix))
	}
	return found()
}
