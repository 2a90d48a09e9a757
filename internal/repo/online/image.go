package online

import (
	"context"
	"errors"

	"github.com/pilotlight-sh/pilotlight/internal/client/registry"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Image lists the platforms of an image that a workload runs. pullSecrets are those that the kubelet would try.
func (r *Reader) Image(t *tree.Tree, workload *tree.Object, image string, pullSecrets []tree.Ref) ([]string, error) {
	if isVague(image) {
		return nil, errors.New("its name holds a value that is secret, or not known")
	}
	data := dataOf(t)
	q := question{address: "oci://" + registry.HostOf(image), about: image, confidential: tree.IsConfidential(workload, data, image)}
	var logins []string
	for _, ref := range pullSecrets {
		config := data(ref)[".dockerconfigjson"]
		if config == "" || isVague(config) {
			q.lacking = true
		} else if (registry.Access{DockerConfig: []byte(config)}).HasLoginFor(image) {
			logins = append(logins, config)
		}
	}
	// Only the first login is tried, so the others may see more.
	if q.lacking = q.lacking || len(logins) > 1; len(logins) > 0 {
		q.login = map[string]string{".dockerconfigjson": logins[0]}
	}
	return ask(r, q, func(ctx context.Context) ([]string, error) {
		return registry.LookUp(ctx, image, registry.Access{DockerConfig: []byte(q.login[".dockerconfigjson"])}, r.cache)
	})
}
