package tree

import (
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/kustomize/kyaml/resid"
)

// finishing is what the controller does to the output of kustomize.
type finishing struct {
	Decrypts  bool
	Variables *variables
	Metadata  *kustomizev1.CommonMetadata
	// OmitSchemas is that of Options.
	OmitSchemas bool
}

// output is a finished build. Its objects have no Owner yet.
type output struct {
	objects   []Object
	encrypted []EncryptedFile
	faults    []*fault
}

func (b *build) finish(steps finishing) *output {
	out := &output{faults: slices.Clone(b.faults)}
	v := &vault{keys: b.vault.keys, decrypts: steps.Decrypts, files: slices.Clone(b.vault.files)}
	substituted := false
	for _, item := range b.items {
		place := item.origin
		o := Object{File: place.file, Line: place.line, Encrypted: place.encrypted, Sealed: place.sealed, origin: place}
		if o.decode(item.json) != nil || o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "" {
			out.faults = append(out.faults, faultf(BuildFailed, "not a Kubernetes object: it needs an apiVersion, a kind and a name, all text").at(o.File, o.Line))
			continue
		}
		v.decrypt(&o, item.json)
		if steps.Variables.applies(&o) {
			substituted = true
			out.faults = append(out.faults, steps.Variables.substitute(&o)...)
		}
		// Flux skips a kustomization.yaml that was listed as a manifest, and an
		// object that substitution left without a name.
		if o.GetName() == "" || o.Is("kustomize.config.k8s.io", "Kustomization") {
			continue
		}
		if steps.Metadata != nil {
			o.addMetadata(steps.Metadata.Labels, steps.Metadata.Annotations)
		}
		if steps.OmitSchemas {
			o.omitSchemas()
		}
		out.objects = append(out.objects, o)
	}
	if substituted {
		if f := steps.Variables.invalid(); f != nil {
			out.faults = append(out.faults, f)
		}
	}
	out.encrypted = v.files
	out.dropDuplicates()
	out.dropRepeatedVariables()
	return out
}

func (o *Object) addMetadata(labels, annotations map[string]string) {
	merged := func(own, common map[string]string) map[string]string {
		all := map[string]string{}
		maps.Copy(all, own)
		maps.Copy(all, common)
		return all
	}
	if len(labels) > 0 {
		o.SetLabels(merged(o.GetLabels(), labels))
	}
	if len(annotations) > 0 {
		o.SetAnnotations(merged(o.GetAnnotations(), annotations))
	}
}

// dropDuplicates reports and drops each object that kustomize takes for an
// earlier one.
func (out *output) dropDuplicates() {
	schemaLock.RLock()
	defer schemaLock.RUnlock()
	seen := make(map[resid.ResId]*origin, len(out.objects))
	out.objects = slices.DeleteFunc(out.objects, func(o Object) bool {
		group, version := resid.ParseGroupVersion(o.GetAPIVersion())
		id := resid.NewResIdWithNamespace(resid.NewGvk(group, version, o.GetKind()), o.GetName(), o.GetNamespace())
		id.Namespace = id.EffectiveNamespace()
		first, found := seen[id]
		if found {
			out.faults = append(out.faults, duplicated(o.Ref(), first, o.origin))
		} else {
			seen[id] = o.origin
		}
		return found
	})
}

// dropRepeatedVariables keeps the first use of each variable that lacks a value.
func (out *output) dropRepeatedVariables() {
	seen := map[string]bool{}
	out.faults = slices.DeleteFunc(out.faults, func(f *fault) bool {
		repeated := seen[f.Message] && strings.HasSuffix(string(f.Kind), "-variable")
		seen[f.Message] = true
		return repeated
	})
}
