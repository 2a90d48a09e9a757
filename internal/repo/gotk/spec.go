package gotk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

// Spec describes the tree's classic Flux as a FluxInstance: the same version,
// components and sync, with what bootstrap's flags and the user changed.
func Spec(fsys fs.FS, t *tree.Tree) (manifests.InstanceSpec, error) {
	spec := manifests.InstanceSpec{
		Distribution: manifests.Distribution{Version: strings.TrimPrefix(t.Classic.Version, "v"), Registry: "ghcr.io/fluxcd"},
		Components:   t.Classic.Components,
		Cluster:      manifests.Cluster{Type: "kubernetes"},
	}
	if !slices.ContainsFunc(Objects(t), func(o *tree.Object) bool { return o.GetKind() == "NetworkPolicy" }) {
		spec.Cluster.NetworkPolicy = new(false)
	}
	if err := describeControllers(&spec, fsys, t); err != nil {
		return spec, report.Errorf(report.Refused, "cannot read the controllers in %s: %w", t.Classic.Dir, err).
			WithHint("write the file again with `flux install --export`")
	}
	customs, err := readCustomizations(fsys, t)
	if err != nil {
		return spec, err
	}
	for _, custom := range customs {
		if err := custom.describe(&spec); err != nil {
			return spec, err
		}
	}
	source, root := t.Classic.GitRepository, t.Classic.Kustomization
	if source == nil || root == nil {
		return spec, report.Errorf(report.Refused, "%s lacks the GitRepository or the Kustomization of gotk-sync.yaml", t.Classic.Dir).
			WithHint("restore that file, or write the FluxInstance by hand")
	}
	// As rendered, an edit counts whether it was made in the file or by a patch.
	return spec, DescribeSync(&spec, source.Unstructured, root.Unstructured)
}

// describeControllers reads the Deployments as bootstrap wrote them, without
// the patches, which are carried over by themselves.
func describeControllers(spec *manifests.InstanceSpec, fsys fs.FS, t *tree.Tree) error {
	written := map[string]corev1.PodSpec{}
	for _, file := range files(t) {
		if err := readPodSpecs(fsys, file, written); err != nil {
			return err
		}
	}
	for i, rendered := range controllers(t) {
		name := rendered.GetName()
		pod, found := written[name]
		if !found || len(pod.Containers) == 0 {
			return errors.New("there is no Deployment " + name)
		}
		image := imageOf(rendered)
		if registry, _, found := strings.Cut(image, "/"+name); found && i == 0 {
			spec.Distribution.Registry = registry
		}
		if len(pod.ImagePullSecrets) > 0 {
			spec.Distribution.ImagePullSecret = pod.ImagePullSecrets[0].Name
		}

		var edits []operation
		_, tag, _ := strings.Cut(pod.Containers[0].Image, "/"+name)
		if image != spec.Distribution.Registry+"/"+name+tag {
			edits = append(edits, add("/spec/template/spec/containers/0/image", image))
		}
		if len(pod.Tolerations) > 0 {
			edits = append(edits, add("/spec/template/spec/tolerations", pod.Tolerations))
		}
		for _, arg := range pod.Containers[0].Args {
			if _, domain, found := strings.Cut(arg, "$(RUNTIME_NAMESPACE).svc."); found && !strings.HasPrefix(domain, "cluster.local.") {
				spec.Cluster.Domain = strings.TrimRight(domain, "./")
			}
			if !isStockArgument(arg) {
				edits = append(edits, add("/spec/template/spec/containers/0/args/-", arg))
			}
		}
		if err := addPatch(spec, manifests.PatchTarget{Kind: "Deployment", Name: name}, edits); err != nil {
			return err
		}
	}
	return nil
}

func imageOf(deployment *tree.Object) string {
	for _, container := range flux.Containers(deployment.Unstructured) {
		if container["name"] == "manager" {
			return nested.Text(container, "image")
		}
	}
	return ""
}

func isStockArgument(arg string) bool {
	flag, _, _ := strings.Cut(arg, "=")
	return slices.Contains([]string{"--events-addr", "--storage-path", "--storage-adv-addr"}, flag) ||
		slices.Contains([]string{
			"--watch-all-namespaces", "--watch-all-namespaces=true",
			"--log-level=info", "--log-encoding=json", "--enable-leader-election",
		}, arg)
}

func readPodSpecs(fsys fs.FS, file string, into map[string]corev1.PodSpec) error {
	data, err := fs.ReadFile(fsys, file)
	if err != nil {
		return err
	}
	objects, err := decode(data)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if object.GetKind() != "Deployment" {
			continue
		}
		var deployment appsv1.Deployment
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment); err != nil {
			return err
		}
		into[deployment.Name] = deployment.Spec.Template.Spec
	}
	return nil
}

func decode(data []byte) ([]unstructured.Unstructured, error) {
	var objects []unstructured.Unstructured
	decoder := k8syaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		var fields map[string]any
		if err := decoder.Decode(&fields); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if fields != nil {
			objects = append(objects, unstructured.Unstructured{Object: fields})
		}
	}
}
