package ssh

import (
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

func TestOtherKeys(t *testing.T) {
	t.Parallel()
	server := gitserver.Start(t)
	name, port, _ := strings.Cut(server.SSHAddr, ":")
	host := Host{name, port}
	old := slices.Collect(strings.Lines(string(server.KnownHosts())))
	check(server.ReplaceHostKeys())
	scanned := server.KnownHosts()
	now := slices.Collect(strings.Lines(string(scanned)))

	for known, want := range map[string]string{
		"":                            string(scanned),
		string(scanned):               "",
		now[2]:                        now[0] + now[1],
		now[2] + "@revoked " + now[0]: now[1],
		"@cert-authority " + old[2]:   "",
	} {
		if got := must(host.OtherKeys([]byte(known), scanned)); string(got) != want {
			t.Errorf("beside %q: got %q, want %q", known, got, want)
		}
	}
	for _, tt := range []struct{ known, scanned string }{{old[0] + now[2], string(scanned)}, {old[0], now[2]}} {
		_, err := host.OtherKeys([]byte(tt.known), []byte(tt.scanned))
		wantRefusal(t, err, append(Fingerprints([]byte(tt.known+tt.scanned)), "has changed")...)
	}
}
