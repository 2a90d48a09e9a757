package ingress

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func fieldsOf(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func TestHostsAndURLs(t *testing.T) {
	for raw, want := range map[string]string{
		"Wiki": "wiki.example.com", "wiki.example.com.": "wiki.example.com",
		"example.com": "", "a.b.example.com": "", "wiki.example.org": "", "a`) || Host(`b": "", strings.Repeat("a", 59): "",
	} {
		if got, err := Host(raw, "example.com"); got != want || (err == nil) != (want != "") {
			t.Errorf("the host %q gives %q, %v", raw, got, err)
		}
	}
	for raw, want := range map[string]string{
		"https://NAS.lan/": "https://nas.lan:443", "http://192.168.1.2:81": "http://192.168.1.2:81",
		"http://nas/admin": "", "http://me:hunter2@nas": "", "ftp://nas:21": "", "http://nas:65536": "", "http://[fd00::1]": "", "http://": "",
	} {
		if got, err := ParseURL(raw); (err == nil) != (want != "") || err == nil && got.String() != want {
			t.Errorf("the URL %q gives %v, %v", raw, got, err)
		}
	}
}

func TestPortsNeverCollide(t *testing.T) {
	values := fieldsOf(t, "ports: {web: {http: {}}, own: {port: 20001}}")
	for i, exposed := range []int{53, 8443, 0, 0, 53, 5432} {
		ports, protocol := portsIn(values), []string{"tcp", "udp"}[i/4]
		if exposed == 0 {
			exposed = ports.NextFree()
		}
		entry := ports.Open(protocol, exposed)
		if ports.Holder(protocol, exposed) != "" || ports.uses(entry.Port) || entry.Port < firstUnprivileged {
			t.Fatalf("%+v collides with %v", entry, ports)
		}
		values["ports"].(map[string]any)[fmt.Sprint(i)] = map[string]any{"port": entry.Port, "exposedPort": exposed, "protocol": entry.Protocol}
	}
	ports := portsIn(values)
	if diff := cmp.Diff([]string{"web", "own", "4"}, []string{ports.Holder("tcp", 80), ports.Holder("tcp", 20001), ports.Holder("udp", 53)}); diff != "" {
		t.Error(diff)
	}
}

func TestShieldKeepsWhatIsThere(t *testing.T) {
	const own = "# Mine.\nproviders:\n  kubernetesIngress:\n    ingressClass: lan # not the default\n"
	shielded := must(Shield(own))(t)
	if !strings.HasPrefix(shielded, own) || len(leaks(fieldsOf(t, own), "x")) != 1 || len(leaks(fieldsOf(t, shielded), "x")) != 0 {
		t.Errorf("the values became:\n%s", shielded)
	}
	if _, err := Shield("- a list"); err == nil {
		t.Error("values that are no map were taken")
	}
}
