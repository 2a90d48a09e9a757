package kubeconfig

import (
	"encoding/base64"
	"errors"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
	"github.com/pilotlight-sh/pilotlight/internal/repo/yamledit"
)

// editor changes a kubeconfig, and keeps the comments and fields that client-go's writer would drop.
type editor struct {
	data []byte
	err  error
}

func (e *editor) put(names entries, a *Access, own mark, addsContext, makesCurrent bool) {
	encode := base64.StdEncoding.EncodeToString
	e.set("v1", "apiVersion")
	e.set("Config", "kind")

	cluster := append(e.entry(names.cluster, "clusters"), "cluster")
	e.set(a.Server, append(cluster, "server")...)
	if a.serverName != "" {
		e.set(a.serverName, append(cluster, "tls-server-name")...)
	} else if e.err == nil {
		e.data, e.err = yamledit.Delete(e.data, yamledit.Selector{}, append(cluster, "tls-server-name"))
	}
	e.set(encode(a.ca), append(cluster, "certificate-authority-data")...)
	e.set(own, append(e.entry(markName, append(cluster, "extensions")...), "extension")...)

	user := append(e.entry(names.cluster, "users"), "user")
	e.set(encode(a.certificate), append(user, "client-certificate-data")...)
	e.set(encode(a.key), append(user, "client-key-data")...)

	if addsContext {
		e.set(map[string]string{"cluster": names.cluster, "user": names.cluster}, append(e.entry(names.context, "contexts"), "context")...)
	}
	if makesCurrent {
		e.set(names.context, "current-context")
	}
	if _, err := clientcmd.Load(e.data); err != nil && e.err == nil {
		e.err = errors.New("kubectl could not read the result")
	}
}

func (e *editor) set(value any, path ...string) {
	if e.err == nil {
		e.data, e.err = yamledit.Set(e.data, yamledit.Selector{}, path, value)
	}
}

// entry gives the path of the item with a name in the list at path, which it adds if there is none.
func (e *editor) entry(name string, path ...string) []string {
	if e.err != nil {
		return nil
	}
	var config map[string]any
	_ = yaml.Unmarshal(e.data, &config) // The edit that follows reports a file that does not parse.
	items := nested.Value[[]any](config, path...)
	index := slices.IndexFunc(items, func(item any) bool {
		fields, _ := item.(map[string]any)
		return fields["name"] == name
	})
	if index < 0 {
		index = len(items)
		e.data, e.err = yamledit.Append(e.data, yamledit.Selector{}, path, map[string]string{"name": name})
	}
	return slices.Concat(path, []string{strconv.Itoa(index)})
}
