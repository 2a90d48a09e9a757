package secrets

import (
	"errors"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

const secretDataRegex = "^(data|stringData)$"

// EncryptSecret encrypts Kubernetes Secrets in YAML so that Flux can apply them.
// It keeps the rule's choice of what to encrypt if that hides all of data and
// stringData and leaves apiVersion, kind and metadata readable. Otherwise it
// encrypts just data and stringData.
func EncryptSecret(plain []byte, rule Rule) ([]byte, error) {
	branches, err := YAML.loadPlain(plain)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(branches, isOtherKind) {
		return nil, report.Errorf(report.Usage, "the text to encrypt has a document that is not a Kubernetes Secret").
			WithHint("keep Secrets in a file of their own")
	}
	if !suitsSecrets(rule, branches) {
		rule = rule.Selecting(secretDataRegex)
	}
	return Encrypt(plain, YAML, rule)
}

// isOtherKind reports whether a document has fields but is no Secret. Its
// secrets would lie outside data and stringData, and stay readable.
func isOtherKind(document sops.TreeBranch) bool {
	hasFields := false
	for _, item := range document {
		if field, ok := item.Key.(string); ok {
			if field == "kind" && item.Value == "Secret" {
				return false
			}
			hasFields = true
		}
	}
	return hasFields
}

// suitsSecrets has sops itself say which values the rule selects. It overwrites
// the values in documents.
func suitsSecrets(rule Rule, documents sops.TreeBranches) bool {
	// The file keeps its selection, so it must also hide what is added later.
	documents = append(documents, sops.TreeBranch{
		{Key: "data", Value: sops.TreeBranch{{Key: "any", Value: "value"}}},
		{Key: "stringData", Value: sops.TreeBranch{{Key: "any", Value: "value"}}},
	})
	all, selected := valueCounter{}, valueCounter{}
	_, errSelected := sops.Tree{Branches: documents, Metadata: rule.metadata()}.Encrypt(nil, selected)
	_, errAll := sops.Tree{Branches: documents}.Encrypt(nil, all)
	return errSelected == nil && errAll == nil &&
		selected["data"] == all["data"] && selected["stringData"] == all["stringData"] &&
		selected["apiVersion"]+selected["kind"]+selected["metadata"] == 0
}

// valueCounter is a sops.Cipher that counts the values under each top-level key.
type valueCounter map[string]int

func (c valueCounter) Encrypt(value any, _ []byte, path string) (string, error) {
	if comment, ok := value.(sops.Comment); ok {
		return comment.Value, nil
	}
	top, _, _ := strings.Cut(path, ":")
	c[top]++
	return "", nil
}

func (valueCounter) Decrypt(string, []byte, string) (any, error) { return nil, errors.ErrUnsupported }
