package manifests

import (
	"fmt"
	"strings"
)

// Route is a name or a port of the private ingress, and where it leads. It is
// one of Traefik's own kinds, which no Traefik without its class ever serves.
type Route struct {
	// Protocol is https, with Host; or tcp or udp, with Port.
	Protocol string
	Host     string
	Port     int
	To       Backend
}

// Backend is a port of a Service or, with a Scheme, of the host Name outside the cluster.
type Backend struct {
	Scheme, Namespace, Name string
	Port                    int
}

// String gives NAMESPACE/SERVICE:PORT, or a URL.
func (b Backend) String() string {
	if b.Scheme != "" {
		return fmt.Sprintf("%s://%s:%d", b.Scheme, b.Name, b.Port)
	}
	return fmt.Sprintf("%s/%s:%d", b.Namespace, b.Name, b.Port)
}

// Name is that of the route's object and, for a port, of its entry point.
func (r Route) Name() string {
	if label, _, _ := strings.Cut(r.Host, "."); label != "" {
		return "host-" + label
	}
	return fmt.Sprintf("%s-%d", r.Protocol, r.Port)
}

// Render writes the route's files, with paths relative to their folder.
func (r Route) Render() ([]File, error) {
	data := struct {
		Route
		Kind string
	}{r, "IngressRoute"}
	if r.Host == "" {
		data.Kind += strings.ToUpper(r.Protocol)
	}
	route, err := render("exposure/route.yaml", data)
	files := []File{{Path: r.Name() + ".yaml", Content: route}}
	if err != nil || r.To.Scheme == "" {
		return files, err
	}
	outside, err := render("exposure/outside.yaml", data)
	return append(files, File{Path: r.Name() + ".service.yaml", Content: outside}), err
}
