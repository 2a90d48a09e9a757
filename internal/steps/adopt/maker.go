package adopt

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

// The API server records which program wrote each field of an object. These
// match the names of such field managers.
var (
	// handTool matches what people run: command-line tools, Ansible's client, and dashboards.
	handTool = regexp.MustCompile(`(?i)^(kubectl|flux$|pilotlight|k9s|oc$|terraform|hashicorp|pulumi|openapi-generator|ansible|` +
		`curl|mozilla|node-fetch|headlamp|dashboard|before-first-apply)`)
	// editingTool matches those of them that cannot create an object.
	editingTool = regexp.MustCompile(`^(kubectl-(edit|patch|label|annotate|rollout|scale|set|last-applied)|k9s|before-first-apply)`)
	kubernetes  = regexp.MustCompile(`^(kube-apiserver|kube-controller-manager|kubelet|kubeadm|k3s|rke2|deploy@|talos|k0s)`)
	helm        = regexp.MustCompile(`^helm($|[-_.])`)
)

const helmStorage = "helm.sh/release.v1"

func managersOf(object *unstructured.Unstructured) (managers []string) {
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "" {
			managers = sets.Add(managers, entry.Manager)
		}
	}
	return managers
}

// controllerOf names what is known to make an object again, or gives "".
func (l living) controllerOf(object *unstructured.Unstructured) string {
	if owners := object.GetOwnerReferences(); len(owners) > 0 {
		return owners[0].Kind + " " + owners[0].Name
	}
	if applier, found := l.applierOf(object); found {
		return applier.String()
	}
	managers, annotations := managersOf(object), object.GetAnnotations()
	// A copy that was made with kubectl has the annotations of its original.
	isCopy := len(managers) > 0 && !slices.ContainsFunc(managers, func(name string) bool { return !strings.HasPrefix(name, "kubectl") })
	secretType := corev1.SecretType(nested.Text(object, "type"))
	switch {
	case secretType == helmStorage,
		annotations["meta.helm.sh/release-name"] != "" && !isCopy,
		// A chart's hooks have no such annotation. Nor has the Namespace of --create-namespace, which no chart makes.
		slices.ContainsFunc(managers, helm.MatchString) && object.GetKind() != flux.Namespace:
		return "a Helm release"
	case annotations["cert-manager.io/certificate-name"] != "" && !isCopy:
		return "cert-manager"
	case strings.EqualFold(annotations["reflector.v1.k8s.emberstack.com/auto-reflects"], "true"),
		annotations["replicator.v1.mittwald.de/replicated-at"] != "" && annotations["replicator.v1.mittwald.de/replicate-from"] == "":
		return "a controller that copies it"
	case secretType == corev1.SecretTypeServiceAccountToken, secretType == corev1.SecretTypeBootstrapToken,
		slices.ContainsFunc(managers, kubernetes.MatchString), object.GetLabels()["objectset.rio.cattle.io/hash"] != "",
		object.GetName() == "kube-root-ca.crt", object.GetKind() == flux.Namespace && kube.IsBuiltInNamespace(object.GetName()):
		return "Kubernetes"
	}
	return ""
}

// programOf names the program that has made an object, or gives "" for one that
// was made by hand. A controller's object that someone has edited is still its.
func programOf(object *unstructured.Unstructured) string {
	program := ""
	for _, manager := range managersOf(object) {
		switch {
		case editingTool.MatchString(manager):
		case handTool.MatchString(manager), manager == "helm":
			return ""
		default:
			program = manager
		}
	}
	return program
}
