package credential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotlight-sh/pilotlight/internal/client/git"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

func address(raw string) git.URL {
	url, err := git.ParseURL(raw)
	if err != nil {
		panic(err)
	}
	return url
}

var (
	byHTTPS = Source{URL: address("https://git.example.com/home/fleet")}
	bySSH   = Source{URL: address("git@git.example.com:home/fleet")}
	asApp   = Source{URL: byHTTPS.URL, AsApp: true}

	token = git.Auth{Token: "writer"}
	key   = git.Auth{PrivateKey: []byte("key")}
	app   = &git.App{ID: "7"}
)

func TestWhatFluxGets(t *testing.T) {
	const keeps, lacks = "keeps", "lacks"
	for name, c := range map[string]struct {
		given  Given
		source Source
		// gets is the outcome if Flux has nothing that works, and overWorking if it has.
		gets, overWorking string
	}{
		"nothing":                         {Given{}, byHTTPS, lacks, keeps},
		"the user's token":                {Given{Auth: token}, byHTTPS, "own-token writer", keeps},
		"the user's token, asked":         {Given{Auth: token, Replace: true}, byHTTPS, "own-token writer", "own-token writer"},
		"asked, with nothing":             {Given{Replace: true}, byHTTPS, lacks, lacks},
		"a token in the address":          {Given{URL: address("https://me:inside@git.example.com/Home/Fleet")}, byHTTPS, "own-token inside", keeps},
		"a token for Flux":                {Given{Auth: token, FluxToken: "reader"}, byHTTPS, "flux-token reader", "flux-token reader"},
		"a bearer token for Flux":         {Given{Auth: git.Auth{BearerToken: "writer"}, FluxToken: "reader"}, byHTTPS, "flux-token Bearer reader", "flux-token Bearer reader"},
		"a token for Flux, by SSH":        {Given{Auth: key, FluxToken: "reader"}, bySSH, lacks, lacks},
		"the user's key":                  {Given{Auth: key}, bySSH, "own-key key", keeps},
		"a token, by SSH":                 {Given{Auth: token}, bySSH, lacks, keeps},
		"a token and a deploy key":        {Given{Auth: token, DeployKey: true}, byHTTPS, lacks, keeps},
		"an App":                          {Given{Auth: git.Auth{App: app}}, asApp, "github-app ", keeps},
		"an App beside a token":           {Given{Auth: git.Auth{App: app, Token: "writer"}}, asApp, "github-app ", "github-app "},
		"a token, where git wants an App": {Given{Auth: token}, asApp, lacks, keeps},
	} {
		t.Run(name, func(t *testing.T) {
			offer, err := c.given.Offer()
			if err != nil {
				t.Fatal(err)
			}
			stored := fmt.Sprintf("%s %s%s", offer.Credential(c.source.URL).Kind, offer.Auth.Token, offer.Auth.PrivateKey)
			if offer.Auth.BearerToken != "" {
				stored += "Bearer " + offer.Auth.BearerToken
			}
			outcomes := map[Action]string{Keep: keeps, Lack: lacks, Store: stored}
			for held, want := range map[State]string{Missing: c.gets, Dead: c.gets, Working: c.overWorking} {
				if got := outcomes[offer.Decide(c.source, held)]; got != want {
					t.Errorf("in state %d: got %q, want %q", held, got, want)
				}
			}
		})
	}
}

func TestTwoCredentialsForFluxAreBadUsage(t *testing.T) {
	for _, given := range []Given{
		{DeployKey: true, FluxToken: "reader"},
		{DeployKey: true, Replace: true},
		{Auth: git.Auth{App: app}, FluxToken: "reader"},
	} {
		if _, err := given.Offer(); report.CodeOf(err) != report.Usage {
			t.Errorf("%+v gave %v", given, err)
		}
	}
}

func TestRefusalsNameTheNextStep(t *testing.T) {
	for _, c := range []struct {
		source              Source
		held                State
		foundIn, says, next string
	}{
		{byHTTPS, Missing, "", "has no token", "--token-file"},
		{byHTTPS, Missing, "GITHUB_TOKEN", "needs a credential", `PILOTLIGHT_GIT_TOKEN="$GITHUB_TOKEN"`},
		{byHTTPS, Dead, "GITEA_TOKEN", "no longer works", "--flux-token-file"},
		{byHTTPS, Working, "", "ask to replace", "--flux-token-file"},
		{bySSH, Missing, "GITHUB_TOKEN", "has no key", "--deploy-key"},
		{bySSH, Dead, "", "no longer works", "together with the token that added it"},
		{bySSH, Working, "", "ask to replace", "SSH takes no token"},
		{asApp, Missing, "GITHUB_TOKEN", "needs a credential", "--github-app-id"},
	} {
		problem := report.Split(Offer{}.Refusal(c.source, c.held, c.foundIn))[0]
		if problem.Code != report.Refused || !strings.Contains(problem.Error(), c.says) || !strings.Contains(problem.Hint, c.next) {
			t.Errorf("%+v gave %v: %s", c, problem, problem.Hint)
		}
	}
}

func TestKeepingAndReplacing(t *testing.T) {
	type data = map[string][]byte
	present := data{"identity": []byte("old"), "identity.pub": []byte("old.pub"), "known_hosts": []byte("old host"), "note": []byte("mine")}
	given := data{"identity": []byte("new"), "known_hosts": []byte("new host")}
	if diff := cmp.Diff(data{"identity": []byte("old"), "identity.pub": []byte("old.pub"), "known_hosts": []byte("new host"), "note": []byte("mine")}, Keeping(present, given)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(data{"identity": []byte("new"), "identity.pub": nil, "known_hosts": []byte("new host")}, Replacing(present, given)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(data{"known_hosts": []byte("new host")}, Keeping(nil, given)); diff != "" {
		t.Error(diff)
	}
}
