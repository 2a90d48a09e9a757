package rehearsal

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/client/kube"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const (
	// podRefusal is the policy's answer to a Pod that asks for one of the Credentials.
	podRefusal = "a rehearsal gives no Pod the credentials of Flux"
	// fenceRefusal is its answer to anyone else who writes a Fence.
	fenceRefusal = "only pilotlight changes the NetworkPolicy of a rehearsal"
	// fluxImage matches the images of Flux and its operator, from any registry.
	fluxImage = `((source|kustomize|helm|notification|image-reflector|image-automation)-controller|source-watcher|flux-operator)([:@][^/]*)?$`
)

var (
	//go:embed policy.yaml
	fluxPolicies string
	//go:embed isolation.yaml
	isolationPolicies string

	policyText = fluxPolicies + "---\n" + isolationPolicies
)

var policyTemplate = template.Must(template.New("policy").Delims("<<", ">>").Option("missingkey=error").Funcs(template.FuncMap{
	"cel":    literal,
	"key":    keyOf,
	"keys":   func(refs []report.Ref) string { return literal(append([]string{}, sets.Map(refs, keyOf)...)) },
	"base64": func(text string) string { return literal(base64.StdEncoding.EncodeToString([]byte(text))) },
	"annotation": func(name string) string {
		return literal("/metadata/annotations/" + strings.ReplaceAll(name, "/", "~1"))
	},
	"label":  func(name string) string { return literal("/metadata/labels/" + strings.ReplaceAll(name, "/", "~1")) },
	"object": func(value any) string { return mixedLiteral(toUnstructured(value).Object) },
	// annotate is the list of patches that lets an annotation be added.
	"annotate": func() string {
		return `(has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}])`
	},
}).Parse(policyText))

// Policies gives the admission policies and their bindings.
func (r Rules) Policies() ([]*unstructured.Unstructured, error) {
	own := map[string][]Patch{}
	for ref, patches := range r.Patches {
		own[keyOf(ref)] = patches
	}
	unworkable := map[string]string{}
	for ref, reason := range r.Unworkable {
		unworkable[keyOf(ref)] = reason
	}
	var text bytes.Buffer
	err := policyTemplate.Execute(&text, map[string]any{
		"Name": Name, "ProofNamespace": proofNamespace, "Digest": r.digest(), "Kinds": kinds, "Refusal": podRefusal,

		"HoldAnnotation": holdAnnotation, "HeldAnnotation": heldAnnotation, "RulesAnnotation": rulesAnnotation,
		"RealAnnotation": realAnnotation, "PinnedAnnotation": pinnedAnnotation,

		"Included": r.Included, "Credentials": r.Credentials, "Real": r.realSecrets(), "Replaced": r.Replaced(), "Unworkable": unworkable,
		"Guarded":  append([]report.Ref{probe}, r.Credentials...),
		"Appliers": []string{"kustomize-controller", "flux-operator", kube.FieldManager},

		"Placeholder": Placeholder, "DocumentKey": documentKey.String(), "EmptyDocument": emptyDocument,
		"PatchHeader": patchHeader, "CommonPatches": []Patch{anySecret}, "OwnPatches": own,

		"Pin": r.Pin, "PinnedRef": r.Pin.ref(), "URLs": r.Pin.spellings(),

		"Gate": gate, "NetworkLabel": networkLabel, "StorageAnnotation": storageAnnotation, "Open": open, "Closed": closed,
		"Waiter": new(waiter()), "FluxImage": fluxImage, "PassingVolumes": passingVolumes, "LocalProvisioners": localProvisioners,
		"FieldManager": kube.FieldManager, "PatchManager": patchManager, "FenceRefusal": fenceRefusal, "PlaysK3s": r.PlaysK3s,
	})
	if err != nil {
		return nil, err
	}
	return utils.ReadObjects(&text)
}

// digest tells the policies of one run from those of another.
func (r Rules) digest() string {
	sum := sha256.Sum256(fmt.Append([]byte(policyText), r))
	return fmt.Sprintf("%x", sum[:6])
}

// ref is a GitRepository's spec.ref. A branch spares Flux the other branches'
// history, and only by its name does Flux fetch a tag.
func (p Pin) ref() map[string]string {
	if branch, found := strings.CutPrefix(p.Tip, "refs/heads/"); found {
		return map[string]string{"branch": branch, "commit": p.Commit}
	} else if p.Tip != "" {
		return map[string]string{"name": p.Tip}
	}
	return map[string]string{"commit": p.Commit}
}

func (p Pin) spellings() []string {
	all := []string{}
	for _, url := range append([]string{p.Address}, p.URLs...) {
		if url = strings.TrimSuffix(strings.TrimRight(strings.ToLower(url), "/"), ".git"); url != "" && !slices.Contains(all, url) {
			all = append(all, url, url+"/", url+".git")
		}
	}
	return all
}

// keyOf spells a Ref as --include takes it.
func keyOf(ref report.Ref) string { return ref.Kind + "/" + ref.Namespace + "/" + ref.Name }

func compareRefs(a, b report.Ref) int { return strings.Compare(keyOf(a), keyOf(b)) }

// literal writes a value in CEL, on one line, so that no text from the
// repository can become code.
func literal(value any) string {
	switch value := value.(type) {
	case string:
		return strconv.QuoteToASCII(value)
	case []Patch:
		// The values of a CEL map must have one type.
		var items []string
		for _, each := range value {
			items = append(items, fmt.Sprintf(`{"patch": dyn(%s), "target": dyn(%s)}`, literal(each.Patch), literal(each.Target)))
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	text, _ := json.Marshal(value) // Lists and maps of strings always encode.
	return string(text)
}

// mixedLiteral is literal for JSON whose maps have values of several types.
func mixedLiteral(value any) string {
	switch value := value.(type) {
	case map[string]any:
		var items []string
		for _, key := range sets.Keys(value) {
			items = append(items, literal(key)+": dyn("+mixedLiteral(value[key])+")")
		}
		return "{" + strings.Join(items, ", ") + "}"
	case []any:
		return "[" + strings.Join(sets.Map(value, mixedLiteral), ", ") + "]"
	}
	return literal(value)
}
