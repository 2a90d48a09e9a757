package main

import (
	"strings"
	"testing"
)

// None of these gets as far as a repository or a cluster.
func TestAddAndExposeCommandLines(t *testing.T) {
	for line, want := range map[string]struct {
		code int
		text string
	}{
		"add --list":         {0, "private-ingress  cert-manager"},
		"add --list -o json": {0, `"dependsOn": []`},
		"add":                {2, "add --list"},
		"add nginx":          {2, "cert-manager, netbird, private-ingress, tailscale"},
		"add tailscale --subnet 10.0.0.0/8 --subnet 10.0.0.1/8": {2, "its network is 10.0.0.0/8"},
		"add tailscale --hostname=":                             {2, "--hostname is empty"},
		"add private-ingress --replicas many -o json":           {2, `"error": "--replicas \"many\"`},
		"add cert-manager --dns-provider other":                 {2, "cloudflare, digitalocean"},
		"expose":                                                {2, "no Service is given"},
		"expose wiki --host wiki":                               {2, "NAMESPACE/SERVICE"},
		"expose a/b --host=":                                    {2, "--host is empty"},
		"expose a/b --tcp --udp":                                {2, "exclude each other"},
		"expose a/b --tcp 70000":                                {2, "70000 is not a TCP or UDP port"},
		"expose a/b --udp=0":                                    {2, "not a TCP or UDP port"},
		"expose a/b c/d --tcp":                                  {2, "more than one target"},
		"expose http://nas.example.com --tcp":                   {2, "only under a name"},
		"expose --remove --tcp":                                 {2, "no Service is given"},
		"expose --list --remove -o json":                        {2, `"exposures": []`},
	} {
		var out strings.Builder
		if code := run(t.Context(), strings.Fields(line), strings.NewReader(""), &out, &out); code != want.code || !strings.Contains(out.String(), want.text) {
			t.Errorf("%s: want status %d and %q, got %d:\n%s", line, want.code, want.text, code, out.String())
		}
	}
}
