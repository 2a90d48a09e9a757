package addon

import (
	"fmt"
	"strings"
	"testing"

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
		{"url", "https://me:hunter2@example.com", "!without a password"},
		{"url", "https://example.com/a --reset", "!not an https:// or http:// address"},
		{"url", "https://example.com/$(TS_AUTHKEY)", "!not an https:// or http:// address"},
		{"url", "example.com", "!not an https:// or http:// address"},
		{"email", "Admin <a@example.com>", "!not an email"},
		{"count", "0", "!from 1"},
		{"secret", "hunter2 twice", "!more than one word"},
		{"tags", "tag:k8s, home,tag:home", "tag:home,tag:k8s"},
		{"tags", "tag:a --reset", "!not a letter followed by"},
		{"tags", "tag:$(TS_AUTHKEY)", "!not a letter followed by"},
		{"tags", "tag:a,", "!not a letter followed by"},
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
	value, field, _ := locate(fieldsOf(t, "env: [{name: B, value: old}, {name: OWN}, {name: A}]"), changes[0].Field)
	if got := fmt.Sprint(field, value); got != "[env 0 value]old" {
		t.Errorf("in a list that a person has reordered, the field is %s", got)
	}
}
