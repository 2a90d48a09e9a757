//go:build lab

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
)

// example is a block of the manual: commands, or a file whose first line names it.
type example struct{ page, heading, language, text string }

var manualPart = regexp.MustCompile("(?ms)^#+ ([^\n]+)$|^ *```(\\w*)\n(.*?)^ *```")

// examplesOfTheGuides has what a reader types, in the order of each page.
func examplesOfTheGuides(w world) (all []example) {
	pages, err := filepath.Glob("../../docs/*.md")
	w.succeeds(err)
	for _, file := range append(pages, "../../README.md") {
		page, heading := filepath.Base(file), ""
		if slices.Contains([]string{"architecture.md", "lab.md", "releasing.md"}, page) {
			continue
		}
		for _, part := range manualPart.FindAllStringSubmatch(w.read(file), -1) {
			if part[1] != "" {
				heading = part[1]
			} else if part[2] == "sh" || part[2] == "yaml" && strings.HasPrefix(part[3], "# ") {
				all = append(all, example{page, heading, part[2], part[3]})
			}
		}
	}
	return all
}

// reader is somebody at a terminal who has the manual, git, and the lab's Pis under the manual's names.
type reader struct {
	home   string
	unread []example
}

// typedValue is the reader's answer to a question for a Secret's value.
const typedValue = "correct horse"

// newComputer has git's login and the Pis' addresses, and nothing that pilotlight has left.
func (r *reader) newComputer(w world) {
	var err error
	r.home, err = os.MkdirTemp(w.Dir, "reader-")
	w.succeeds(err)
	checkout, err := filepath.Abs("../..")
	w.succeeds(err)
	sshConfig := ""
	for i, host := range w.Hosts.All() {
		address, port, _ := net.SplitHostPort(host.Addr)
		sshConfig += fmt.Sprintf("Host %s.local\nHostName %s\nPort %s\nIdentityFile %s\n", manualHosts[i], address, port, w.Hosts.KeyFile)
	}
	for name, content := range (files{
		".ssh/config":      sshConfig,
		".git-credentials": strings.Replace(w.Repo.URL, "://", "://git:"+w.Git.Token+"@", 1) + "\n",
		".gitconfig":       "[user]\nname = Reader\nemail = reader@example.com\n[color]\nui = never\n[credential]\nhelper = store\n[http]\nsslCAInfo = " + w.Getenv("PILOTLIGHT_CA_FILE") + "\n",
		"token.txt":        w.Git.NewToken(gitserver.ReadWrite) + "\n",
		// The test is itself a run of make, and the lab plays kind.
		"bin/make":   "#!/bin/sh\ngrep -q \"^$1:\" '" + checkout + "/Makefile'\n",
		"bin/kind":   "#!/bin/sh\n",
		"bin/editor": "#!/bin/sh\necho 'added: by the editor' >> \"$1\"\n",
	}) {
		r.save(w, name, content)
	}
}

var manualHosts = []string{"one", "two", "three", "four", "garage"}

func (r *reader) save(w world, name, content string) {
	w.t.Helper()
	file := filepath.Join(r.home, name)
	w.succeeds(os.MkdirAll(filepath.Dir(file), 0o700))
	w.succeeds(os.WriteFile(file, []byte(content), 0o700))
}

// follows does the examples of a page, or only those under the given headings, and returns the screen.
func (r *reader) follows(w world, page string, headings ...string) (screen string) {
	w.t.Helper()
	due := sets.Where(r.unread, func(e example) bool {
		return e.page == page && (len(headings) == 0 || slices.Contains(headings, e.heading))
	})
	if len(due) == 0 {
		w.t.Fatalf("%s has no example under %q", page, headings)
	}
	r.unread = sets.Without(r.unread, due)
	for _, each := range due {
		if name, content, _ := strings.Cut(each.text, "\n"); each.language == "yaml" {
			r.save(w, strings.TrimPrefix(name, "# "), content)
			continue
		}
		if strings.HasPrefix(each.text, "pilotlight status") { // A person is slower than Flux, and this test is not.
			r.types(w, "until pilotlight status >/dev/null 2>&1; do sleep 1; done", 0)
		}
		screen += r.types(w, each.text, 0)
	}
	return screen
}

// types runs commands on a terminal, agrees to every question, and expects an exit status.
func (r *reader) types(w world, commands string, status int) string {
	w.t.Helper()
	commands = strings.NewReplacer("https://github.com/OWNER/fleet", w.Repo.URL, "s3:https://s3.example.com/home", w.Store.Repository).Replace(commands)
	s := w.onTerminal(fmt.Sprintf("cd '%s'; export HOME=$PWD PATH=$PWD/bin:$PATH EDITOR=editor PARTNER=$(cat partner.txt 2>/dev/null); (set -e\n%s\n)", r.home, commands),
		"KUBECONFIG", "XDG_CONFIG_HOME", "SOPS_AGE_KEY_FILE", "VISUAL", "GIT_CONFIG_GLOBAL", "PILOTLIGHT_URL", "PILOTLIGHT_GIT_TOKEN", "PILOTLIGHT_SSH_KEY_FILE", "PILOTLIGHT_SSH_KNOWN_HOSTS_FILE")
	answers := map[string]string{"[y/N] ": "y", "[y/n] ": "y", "Value of password: ": typedValue, "(hidden): ": ""}
	for {
		seen := s.Await(append(sets.Keys(answers), sessionEnd)...)
		if seen == sessionEnd {
			break
		}
		s.Type(answers[seen] + "\r")
	}
	return s.ended(status)
}
