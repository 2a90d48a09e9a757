package report

// Ref names a Kubernetes object, or a file or commit, as the user sees it.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// String gives "Kind namespace/name", or "Kind name" without a namespace.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// These kinds stand in changes beside those of the cluster.
const (
	KindAgeKey = "AgeKey"
	KindCommit = "Commit"
)

// SecretRef names a Secret.
func SecretRef(namespace, name string) Ref {
	return Ref{Kind: "Secret", Namespace: namespace, Name: name}
}
