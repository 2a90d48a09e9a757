//go:build linux

package release

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"go.yaml.in/yaml/v3"
)

func TestMakeBuildsWhatIsReleased(t *testing.T) {
	var config struct {
		Builds []struct{ Flags, Tags, Gcflags, Ldflags []string }
	}
	text, err := os.ReadFile("../../.goreleaser.yaml")
	must(t, err)
	must(t, yaml.Unmarshal(text, &config))
	build := config.Builds[0]
	want := append(build.Flags,
		"-tags="+strings.Join(build.Tags, ","), "-gcflags="+strings.Join(build.Gcflags, " "), "-ldflags="+strings.Join(build.Ldflags, " "))

	for _, target := range []string{"install", "dist"} {
		recipe, err := exec.Command("make", "--dry-run", "--silent", "-C", "../..", target, "VERSION=v{{ .Version }}").Output()
		must(t, err)
		got, err := shlex.Split(string(recipe))
		must(t, err)
		got = slices.DeleteFunc(got, func(word string) bool { return word[0] != '-' || word == "-o" })
		if !slices.Equal(got, want) {
			t.Errorf("make %s builds with %q, and GoReleaser with %q", target, got, want)
		}
	}
}
