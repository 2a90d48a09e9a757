package tree

import (
	"cmp"
	"errors"
	"fmt"
	"hash/adler32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

const inputProviderKind = "ResourceSetInputProvider"

type resourceSetSpec struct {
	resourceTemplates
	Steps      []resourceTemplates
	InputsFrom []struct {
		Name     string
		Selector *metav1.LabelSelector
	}
	InputStrategy  struct{ Name string }
	CommonMetadata struct{ Labels, Annotations map[string]string }
}

type resourceTemplates struct {
	Resources         []any
	ResourcesTemplate string
}

// inputSet is one set of values for the templates.
type inputSet = map[string]any

// provided are the input sets of one object.
type provided struct {
	Name string
	Sets []inputSet
}

type expansionKey struct {
	set    *unstructured.Unstructured
	inputs digest
}

// expansion is what a ResourceSet generates.
type expansion struct {
	objects []*unstructured.Unstructured
	faults  []*fault
}

func (r *round) expand(set *Object) *expansion {
	spec := specOf[resourceSetSpec](set)
	providers, unknown := r.inputsOf(set, spec)
	key := expansionKey{set.Unstructured, digestOf([]any{providers, unknown})}
	e := cmp.Or(r.expansions[key], r.knownExpansions[key])
	if e == nil {
		e = &expansion{}
		if err := e.run(spec, providers, unknown); err != nil {
			kind := NotRendered
			if errors.Is(err, errTemplateLimit) {
				kind = TooLarge
			}
			e.faults = []*fault{faultf(kind, "%s is not fully expanded: %v", set.Ref(), err).at(set.File, set.Line).about(set.Ref())}
		}
	}
	r.expansions[key] = e
	return e
}

// inputsOf returns the inputs that git decides, and the name of a provider
// whose inputs it does not.
func (r *round) inputsOf(set *Object, spec resourceSetSpec) (providers []provided, unknown string) {
	if inputs, _, _ := unstructured.NestedSlice(set.Object, "spec", "inputs"); len(inputs) > 0 {
		providers = append(providers, provide(set, inputs))
	}
	var from []*Object
	for _, entry := range spec.InputsFrom {
		if entry.Selector != nil {
			from = append(from, r.known.selectProviders(set.GetNamespace(), entry.Selector)...)
		} else if o := r.known.Find(flux.OperatorGroup, inputProviderKind, set.GetNamespace(), entry.Name); o != nil {
			from = append(from, o)
		} else {
			unknown = entry.Name
		}
	}
	for i, o := range from {
		if o.text("spec", "type") != "Static" {
			unknown = o.GetName()
		} else if slices.Index(from, o) == i {
			values, _, _ := unstructured.NestedMap(o.Object, "spec", "defaultValues")
			providers = append(providers, provide(o, []any{values}))
		}
	}
	return providers, unknown
}

func (t *Tree) selectProviders(namespace string, selector *metav1.LabelSelector) []*Object {
	matcher, err := metav1.LabelSelectorAsSelector(selector)
	return slices.DeleteFunc(t.OfKind(flux.OperatorGroup, inputProviderKind), func(o *Object) bool {
		return err != nil || o.GetNamespace() != namespace || !matcher.Matches(labels.Set(o.GetLabels()))
	})
}

// provide adds the built-in fields. The operator's ids depend on the cluster, so
// these only stand in for them.
func provide(o *Object, inputs []any) provided {
	p := provided{Name: o.GetName()}
	for i, input := range inputs {
		given, _ := input.(map[string]any)
		set := inputSet{"id": checksum(fmt.Sprint(o.Ref(), i))}
		maps.Copy(set, given)
		set["provider"] = map[string]any{"apiVersion": o.GetAPIVersion(), "kind": o.GetKind(), "namespace": o.GetNamespace(), "name": o.GetName()}
		p.Sets = append(p.Sets, set)
	}
	return p
}

func checksum(text string) string {
	return strconv.FormatUint(uint64(adler32.Checksum([]byte(text))), 10)
}

// combine gives the input sets under a ResourceSet's strategy.
func (spec resourceSetSpec) combine(providers []provided) ([]inputSet, error) {
	if len(providers) == 0 && len(spec.InputsFrom) > 0 {
		return nil, nil
	}
	if len(providers) > 0 && spec.InputStrategy.Name != "Permute" {
		var sets []inputSet
		for _, p := range providers {
			sets = append(sets, p.Sets...)
		}
		return sets, nil
	}
	sets := []inputSet{{}}
	for _, p := range providers {
		if len(sets)*len(p.Sets) > maxBuildSize {
			return nil, errTemplateLimit
		}
		var product []inputSet
		for _, left := range sets {
			for _, right := range p.Sets {
				set := maps.Clone(left)
				set[joinWords(p.Name, "_")], set["id"] = right, checksum(fmt.Sprint(left["id"], "/", right["id"]))
				product = append(product, set)
			}
		}
		sets = product
	}
	return sets, nil
}

var word = regexp.MustCompile(`[a-z0-9]+`)

func joinWords(text, separator string) string {
	return strings.Join(word.FindAllString(strings.ToLower(text), -1), separator)
}

func (spec resourceSetSpec) templates() ([]string, error) {
	var templates []string
	for _, step := range append(spec.Steps, spec.resourceTemplates) {
		for _, resource := range step.Resources {
			text, err := yaml.Marshal(resource)
			if err != nil {
				return nil, errors.New("a resource cannot be written as YAML")
			}
			templates = append(templates, string(text))
		}
		if step.ResourcesTemplate != "" {
			templates = append(templates, step.ResourcesTemplate)
		}
	}
	return templates, nil
}

func (e *expansion) run(spec resourceSetSpec, providers []provided, unknown string) error {
	var incomplete error
	if unknown != "" {
		incomplete = fmt.Errorf("the inputs from %s are known only in the cluster", unknown)
		if spec.InputStrategy.Name == "Permute" {
			return incomplete
		}
	}
	sets, err := spec.combine(providers)
	if err != nil {
		return err
	}
	templates, err := spec.templates()
	if err != nil {
		return err
	}
	engine := newTemplateEngine()
	seen := map[objectID]bool{}
	for _, set := range sets {
		for _, template := range templates {
			objects, err := engine.objects(template, set)
			if err != nil {
				return err
			}
			for _, o := range objects {
				id := objectID{o.GetAPIVersion(), o.Ref()}
				if seen[id] || o.text("metadata", "annotations", flux.OperatorGroup+"/reconcile") == "disabled" {
					continue
				}
				seen[id] = true
				o.addMetadata(spec.CommonMetadata.Labels, spec.CommonMetadata.Annotations)
				e.objects = append(e.objects, o.Unstructured)
			}
		}
	}
	return incomplete
}
