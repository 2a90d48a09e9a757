package helm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// postRenderer changes Helm's output as helm-controller does, in its order:
// the HelmRelease's post-renderers, its common metadata, the origin labels.
type postRenderer Release

// kustomizeStep is what a HelmRelease may ask of Kustomize. It can name no
// file or URL.
type kustomizeStep struct {
	Patches []struct {
		Patch  string          `json:"patch"`
		Target *types.Selector `json:"target,omitempty"`
	} `json:"patches,omitempty"`
	Images []types.Image `json:"images,omitempty"`
}

func (p postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	var steps []struct {
		Kustomize *kustomizeStep `json:"kustomize"`
	}
	if err := convert(p.PostRenderers, &steps); err != nil {
		return nil, fmt.Errorf("cannot read postRenderers: %w", err)
	}
	manifest := rendered.Bytes()
	for i, step := range steps {
		if step.Kustomize == nil {
			continue
		}
		var err error
		if manifest, err = step.Kustomize.run(manifest); err != nil {
			return nil, fmt.Errorf("postRenderers[%d]: %w", i, err)
		}
	}

	objects, err := utils.ReadObjects(bytes.NewReader(manifest))
	if err != nil {
		// The parser's own words may quote a Secret.
		return nil, errors.New("the chart renders a document that is not a Kubernetes object")
	}
	objects = slices.DeleteFunc(objects, func(obj *unstructured.Unstructured) bool { return slices.Contains(p.LeaveOut, obj.GroupVersionKind()) })
	for _, obj := range objects {
		addMetadata(obj, merged(p.CommonLabels, p.originLabels()), p.CommonAnnotations)
	}
	text, err := utils.ObjectsToYAML(objects)
	return bytes.NewBufferString(text), err
}

func (p postRenderer) originLabels() map[string]string {
	if p.Owner.Name == "" {
		return nil
	}
	return map[string]string{
		"helm.toolkit.fluxcd.io/name":      p.Owner.Name,
		"helm.toolkit.fluxcd.io/namespace": p.Owner.Namespace,
	}
}

func (s kustomizeStep) run(manifest []byte) ([]byte, error) {
	const input = "rendered.yaml"
	kustomization, err := json.Marshal(struct {
		Resources []string `json:"resources"`
		kustomizeStep
	}{[]string{input}, s})
	if err != nil {
		return nil, err
	}
	files := filesys.MakeFsInMemory()
	if err := errors.Join(files.WriteFile(input, manifest), files.WriteFile("kustomization.yaml", kustomization)); err != nil {
		return nil, err
	}
	result, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	return result.AsYaml()
}
