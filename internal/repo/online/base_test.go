package online

import (
	"fmt"
	"testing"
)

func TestParseBase(t *testing.T) {
	for entry, want := range map[string]string{
		"github.com/acme/app/deploy/base?ref=v1":                     "git https://github.com/acme/app /deploy/base v1",
		"github.com:acme/app":                                        "git https://github.com/acme/app  ",
		"https://github.com/acme/acme.github.io/deploy":              "git https://github.com/acme/acme.github.io /deploy ",
		"git::https://git.example.com/acme/app/deploy":               "git https://git.example.com/acme/app /deploy ",
		"https://git.example.com/group/sub/app//deploy?version=v1":   "git https://git.example.com/group/sub/app deploy v1",
		"https://me:token@git.example.com/a/b/c.git/deploy":          "git https://me:token@git.example.com/a/b/c.git deploy ",
		"https://dev.example.com/acme/project/_git/app/deploy?ref=x": "git https://dev.example.com/acme/project/_git/app /deploy x",
		"https://example.com/acme/app/latest":                        "file, or else git https://example.com/acme/app /latest ",
		"https://github.com/acme/app/releases/download/v1/all.yaml":  "file",
		"https://get.example.com/latest":                             "file",
		"git@git.example.com:acme/app":                               "unread",
		"ssh://git@git.example.com/acme/app":                         "unread",
		"file:///etc/app":                                            "unread",
	} {
		address, err := parseBase(entry)
		got := fmt.Sprintf("git %s %s %s", address.repository, address.folder, address.ref)
		switch {
		case err != nil:
			got = "unread"
		case address.repository == nil:
			got = "file"
		case !address.onlyGit:
			got = "file, or else " + got
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", entry, got, want)
		}
	}
}
