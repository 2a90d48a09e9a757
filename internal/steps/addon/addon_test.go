package addon

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/manifests"
)

func TestParse(t *testing.T) {
	// A wanted text that starts with ! is a part of the error.
	for _, c := range [][3]string{
		{"cidrs", "192.168.1.0/24, 10.43.0.0/16,10.43.0.0/16", "10.43.0.0/16,192.168.1.0/24"},
		{"cidrs", "FD00:0::/64", "fd00::/64"},
		{"cidrs", "10.0.0.0/8,10.0.0.0/33", `!"10.0.0.0/33" is not a CIDR`},
		{"cidrs", "192.168.1.7/24", "!its network is 192.168.1.0/24"},
		{"cidrs", "192.168.1.7", "!not a CIDR"},
		{"cidrs", "0.0.0.0/0", "!exit node"},
		{"size", "200M", "200000000"},
		{"size", "1.5Gi", "1610612736"},
		{"size", "200m", "!number of bytes"},
		{"size", "-1", "!number of bytes"},
		{"domain", "Home.Example.com.", "home.example.com"},
		{"domain", "*.example.com", "!not a DNS name"},
		{"domain", strings.Repeat("a", 64) + ".com", "!not a DNS name"},
		{"label", "a.b", "!not a DNS label"},
		{"url", "https://HS.example.com:8443/", "https://hs.example.com:8443"},
		{"url", "https://me:hunter2@example.com", "!no password"},
		{"url", "https://example.com/a --reset", "!not a server's address"},
		{"url", "https://example.com/$(TS_AUTHKEY)", "!not a server's address"},
		{"url", "example.com", "!not a server's address"},
		{"email", "Admin <a@example.com>", "!not an email"},
		{"count", "0", "!from 1"},
		{"secret", "hunter2 twice", "!more than one word"},
		{"image", "registry.example.com:5000/tailscale", "!tag or a digest"},
		{"version", "1.21.2", "v1.21.2"},
		{"version", "1.x", "!not a version"},
	} {
		got, err := Parse(manifests.Option{Name: "x", Type: c[0], Default: "v1.0.0"}, c[1])
		fault, bad := strings.CutPrefix(c[2], "!")
		if bad && (report.CodeOf(err) != report.Usage || !strings.Contains(err.Error(), fault) || strings.Contains(err.Error(), "hunter2")) || !bad && got != c[2] {
			t.Errorf("the %s %q gives %q, %v; want %s", c[0], c[1], got, err, c[2])
		}
	}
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

func fieldsOf(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func TestChangesNameTheSmallestFields(t *testing.T) {
	changes := Changes(
		fieldsOf(t, "{same: 1, gone: {a: 1}, env: [{name: A, value: x}, {name: B, value: old}]}"),
		fieldsOf(t, "{same: 1, new: {a: 1}, env: [{name: A, value: x}, {name: B, value: z}]}"))
	if got, want := fmt.Sprint(changes), "[{[env name=B value] old z} {[gone] map[a:1] <nil>} {[new a] <nil> 1}]"; got != want {
		t.Fatalf("the changes are %s, not %s", got, want)
	}
	value, field, _ := Locate(fieldsOf(t, "env: [{name: B, value: old}, {name: OWN}, {name: A}]"), changes[0].Field)
	if got := fmt.Sprint(field, value); got != "[env 0 value]old" {
		t.Errorf("in a list that a person has reordered, the field is %s", got)
	}
}

func TestPortsNeverCollide(t *testing.T) {
	values := fieldsOf(t, "ports: {web: {http: {}}, own: {port: 20001}}")
	for i, exposed := range []int{53, 8443, 0, 0, 53, 5432} {
		ports, protocol := PortsIn(values), []string{"tcp", "udp"}[i/4]
		if exposed == 0 {
			exposed = ports.NextFree()
		}
		entry := ports.Open(protocol, exposed)
		if ports.Holder(protocol, exposed) != "" || ports.uses(entry.Port) || entry.Port < firstUnprivileged {
			t.Fatalf("%+v collides with %v", entry, ports)
		}
		values["ports"].(map[string]any)[fmt.Sprint(i)] = map[string]any{"port": entry.Port, "exposedPort": exposed, "protocol": entry.Protocol}
	}
	ports := PortsIn(values)
	if diff := cmp.Diff([]string{"web", "own", "4"}, []string{ports.Holder("tcp", 80), ports.Holder("tcp", 20001), ports.Holder("udp", 53)}); diff != "" {
		t.Error(diff)
	}
}

func TestShieldKeepsWhatIsThere(t *testing.T) {
	const own = "# Mine.\nproviders:\n  kubernetesIngress:\n    ingressClass: lan # not the default\n"
	shielded := must(Shield(own))(t)
	if !strings.HasPrefix(shielded, own) || len(Leaks(fieldsOf(t, own), "x")) != 1 || len(Leaks(fieldsOf(t, shielded), "x")) != 0 {
		t.Errorf("the values became:\n%s", shielded)
	}
	if _, err := Shield("- a list"); err == nil {
		t.Error("values that are no map were taken")
	}
}

func TestAuthorityCanSign(t *testing.T) {
	now := time.Now()
	certificate, key, err := NewAuthority(strings.Repeat("long", 30), now)
	if err != nil {
		t.Fatal(err)
	}
	ca := must(tls.X509KeyPair([]byte(certificate), []byte(key)))(t).Leaf
	if err := ca.CheckSignatureFrom(ca); err != nil || ca.KeyUsage&x509.KeyUsageCertSign == 0 || len(ca.Subject.CommonName) > 64 || ca.NotAfter.Before(now.AddDate(9, 0, 0)) {
		t.Errorf("%s, until %s, is no lasting CA: %v", ca.Subject, ca.NotAfter, err)
	}
}
