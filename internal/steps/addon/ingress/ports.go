package ingress

import (
	"cmp"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/nested"
)

const (
	// MaxPort is the highest TCP or UDP port.
	MaxPort = 65535
	// firstFree is above the well-known services, and below node ports and ephemeral ones.
	firstFree = 20000
	// firstUnprivileged is the lowest that Traefik may listen on, since it is not root.
	firstUnprivileged = 1024
)

// Port is an entry point of Traefik: tcp or udp, with the number on its Service,
// if it is exposed there, and the one in its pods.
type Port struct {
	Protocol       string
	Exposed, Inner int
}

// Ports are the entry points of a Traefik, by name.
type Ports map[string]Port

// portsIn reads a release's values over the defaults of Traefik's chart.
func portsIn(values map[string]any) Ports {
	ports := Ports{"web": {"tcp", 80, 8000}, "websecure": {"tcp", 443, 8443}, "traefik": {"tcp", 0, 8080}, "metrics": {"tcp", 0, 9100}}
	for name := range nested.Map(values, "ports") {
		entry, usual := nested.Map(values, "ports", name), ports[name]
		ports[name] = Port{
			Protocol: cmp.Or(strings.ToLower(nested.Text(entry, "protocol")), "tcp"),
			Exposed:  cmp.Or(int(nested.Int(entry, "exposedPort")), usual.Exposed, int(nested.Int(entry, "port"))),
			Inner:    cmp.Or(int(nested.Int(entry, "port")), usual.Inner),
		}
	}
	return ports
}

// Holder names the entry point that has a port of the Service, or gives "".
func (p Ports) Holder(protocol string, exposed int) string {
	for name, port := range p {
		if port.Protocol == protocol && port.Exposed == exposed {
			return name
		}
	}
	return ""
}

// NextFree gives the first number that no entry point uses in any way.
func (p Ports) NextFree() int {
	number := firstFree
	for p.uses(number) {
		number++
	}
	return number
}

func (p Ports) uses(number int) bool {
	for _, port := range p {
		if port.Exposed == number || port.Inner == number {
			return true
		}
	}
	return false
}

// EntryPoint is the chart's value under ports.NAME.
type EntryPoint struct {
	Port        int             `yaml:"port"`
	ExposedPort int             `yaml:"exposedPort"`
	Protocol    string          `yaml:"protocol"`
	Expose      map[string]bool `yaml:"expose"`
}

// Open gives the entry point for a new port. The pods listen on another
// number where they cannot have the same.
func (p Ports) Open(protocol string, exposed int) EntryPoint {
	inner := exposed
	if inner < firstUnprivileged || p.uses(inner) {
		inner = p.NextFree()
	}
	return EntryPoint{inner, exposed, strings.ToUpper(protocol), map[string]bool{"default": true}}
}
