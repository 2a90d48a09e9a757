package pipelinetest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
)

// Release is a revision of a Helm release.
type Release struct {
	Namespace, Name string
	Chart, Version  string
	// Status is Helm's word for it. It defaults to "deployed".
	Status   string
	Values   map[string]any
	Manifest string
}

// PutRelease gives the cluster Helm's record of a release's first revision, and none of its objects.
func (s *Scene) PutRelease(r Release) {
	s.t.Helper()
	status := cmp.Or(r.Status, "deployed")
	record, err := json.Marshal(map[string]any{
		"name": r.Name, "namespace": r.Namespace, "version": 1, "info": map[string]any{"status": status}, "config": r.Values, "manifest": r.Manifest,
		"chart": map[string]any{"metadata": map[string]any{"name": r.Chart, "version": r.Version}},
	})
	s.must(err)
	s.Cluster.Put(fmt.Sprintf(`apiVersion: v1
kind: Secret
type: helm.sh/release.v1
metadata: {namespace: %s, name: sh.helm.release.v1.%[2]s.v1, labels: {owner: helm, name: %[2]s, status: %s, version: "1"}}
stringData: {release: %q}
`, r.Namespace, r.Name, status, base64.StdEncoding.EncodeToString(record)))
}
