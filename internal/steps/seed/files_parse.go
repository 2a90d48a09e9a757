package seed

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/base/textfile"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

const savedHint = "give what `kubectl get -o yaml` prints, or other manifests, with no title line; a PGP key goes with --sops-pgp-key-file"

// File is a file of saved objects.
type File struct {
	// Name is what messages call it.
	Name string
	// Content is YAML or JSON, which sops may have encrypted.
	Content []byte
}

// objects never quotes the file, whose every line may be a key.
func (f File) objects(keys secrets.Keyring) (all []*tree.Object, err error) {
	content := textfile.Clean(f.Content)
	if format, _, encrypted := secrets.Identify(content); encrypted {
		if content, err = keys.Decrypt(content, format); err != nil {
			return nil, report.Errorf(report.Refused, "cannot decrypt %s", f.Name).WithDetails(err.Error()).
				WithHint("pass its key with --age-key-file or --sops-pgp-key-file, or decrypt it with sops")
		}
	}
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var fields map[string]any
		if err != nil || yaml.Unmarshal(document, &fields) != nil {
			return nil, report.Errorf(report.Usage, "document %d of %s is not a Kubernetes object in YAML or JSON", n, f.Name).WithHint(savedHint)
		}
		for _, object := range itemsOf(fields) {
			if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "" {
				return nil, report.Errorf(report.Usage, "document %d of %s has an object that lacks its apiVersion, kind or name", n, f.Name).WithHint(savedHint)
			}
			all = append(all, &tree.Object{Unstructured: asNew(object), File: f.Name})
		}
	}
	if len(all) == 0 {
		return nil, report.Errorf(report.Usage, "%s holds no object", f.Name).
			WithHint("check the command that wrote it: kubectl prints an empty list where it finds nothing, as in the wrong namespace")
	}
	return all, nil
}

// itemsOf gives the items of a List, the one object of another document, and nothing of an empty one.
func itemsOf(fields map[string]any) (objects []*unstructured.Unstructured) {
	document := &unstructured.Unstructured{Object: fields}
	if len(fields) > 0 && !document.IsList() {
		return append(objects, document)
	}
	for _, item := range nested.Maps(fields, "items") {
		objects = append(objects, itemsOf(item)...)
	}
	return objects
}

// asNew drops what the old cluster has noted. With an owner that is gone, the
// new one would delete the object at once.
func asNew(saved *unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: saved.Object}
	labels, annotations, name, namespace := saved.GetLabels(), saved.GetAnnotations(), saved.GetName(), saved.GetNamespace()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(object.Object, "status")
	delete(object.Object, "metadata")
	object.SetName(name)
	object.SetNamespace(namespace)
	object.SetLabels(labels)
	if len(annotations) > 0 {
		object.SetAnnotations(annotations)
	}
	return object
}
