//go:build lab

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab/console"
	"github.com/pilotlight-sh/pilotlight/internal/lab/gitserver"
	"github.com/pilotlight-sh/pilotlight/internal/lab/hostapi"
)

// session is a command line that runs on a terminal of its own.
type session struct {
	*console.Console
	w world
}

const sessionEnd = "exit status "

// onTerminal has a shell run line, without the lab's variables of the given names.
func (w world) onTerminal(line string, without ...string) session {
	w.t.Helper()
	w.Program("pilotlight")
	c := console.Open(w.t)
	// The trap lets the shell outlive a Ctrl-C, as one that a person types into does.
	cmd := exec.CommandContext(w.t.Context(), "sh", "-c", "trap : INT\n"+line+"\necho \""+sessionEnd+"$?.\"")
	cmd.Env = slices.DeleteFunc(append(w.Env(), "TERM=xterm", "NO_COLOR=1"), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(without, name)
	})
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = w.t.TempDir(), c.TTY, c.TTY, c.TTY
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = cmd.Wait() }) // It has been killed, unless it had ended.
	return session{c, w}
}

func (s session) answer(question, keys string) {
	s.w.t.Helper()
	s.Await(question)
	s.Type(keys)
}

var colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// ends waits for the exit, and returns the screen.
func (s session) ends(code int, wanted ...string) string {
	s.w.t.Helper()
	s.Await(sessionEnd)
	return s.ended(code, wanted...)
}

// ended is ends for a caller that has awaited sessionEnd itself.
func (s session) ended(code int, wanted ...string) string {
	s.w.t.Helper()
	s.Await(".")
	screen := strings.ReplaceAll(s.Seen(), "\r\n", "\n")
	s.w.contains(screen, append(wanted, fmt.Sprintf("%s%d.", sessionEnd, code))...)
	s.w.lacks(screen, s.w.Git.Token, "AGE-SECRET-KEY-1")
	s.w.equal("colours despite NO_COLOR", colourCode.FindString(screen), "")
	s.w.equal("the echo", s.Echoes(), true)
	return screen
}

func TestGuidedRun(t *testing.T) {
	w := start(t)
	const ctrlC = "\x03"
	unknown := []string{"PILOTLIGHT_URL", "PILOTLIGHT_GIT_TOKEN", "SOPS_AGE_KEY_FILE"}
	keyHome := t.TempDir() + "/Zoë's $files"
	keyFile := keyHome + "/sops/age/keys.txt"
	bareUp := `XDG_CONFIG_HOME="` + strings.ReplaceAll(keyHome, "$", `\$`) + `" pilotlight up`
	found := "using the repository " + w.Repo.URL
	firstRun := func(w world) session {
		s := w.onTerminal(bareUp, unknown...)
		s.answer("Repository:", w.Repo.URL+"\r")
		s.Await("Git token (hidden):")
		return s
	}

	w.step("Ctrl-C at a question, or a no, writes nothing", func(w world) {
		writes := w.WritesDuring(func() {
			s := firstRun(w)
			s.Type("half a tok" + ctrlC)
			w.lacks(s.ends(1, "interrupted", "carries on"), "half a tok")

			// A mistyped address and a wrong token are asked for again.
			s = w.onTerminal(bareUp, unknown...)
			s.answer("Repository:", strings.Replace(w.Repo.URL, "fleet", "fleat", 1)+"\r")
			s.answer("Git token (hidden):", w.Git.Token+"\r")
			s.Await("was not found")
			s.answer("Repository:", w.Repo.URL+"\r")
			s.answer("Git token (hidden):", w.Git.NewToken(gitserver.None)+"\r")
			s.Await("the token was rejected")
			s.answer("Git token (hidden):", w.Git.Token+"\r")
			s.answer("Go ahead?", "n\r")
			s.ends(3, "The plan for "+w.RESTConfig().Host, "create FluxInstance flux-system/flux", "declined")
		})
		_, err := os.Stat(keyFile)
		w.equal("writes, commits and no key", []any{len(writes), len(w.Repo.Log(w.t)), os.IsNotExist(err)}, []any{0, 0, true})
	})

	var recovery string
	w.step("a run that Ctrl-C stops is finished by the next", func(w world) {
		s := firstRun(w)
		s.Type(w.Git.Token + "\r")
		s.answer("Go ahead?", "y\r")
		s.answer("✓ Apply the FluxInstance", ctrlC)
		s.ends(1, "interrupted", "carries on")

		// The cluster holds the address and the token now, and there is nothing left to write.
		s = w.onTerminal(bareUp, unknown...)
		screen := s.ends(0, found, "The cluster is ready", "The age key "+keyFile, "volumes")
		w.lacks(screen, "Go ahead?", "SD card")
		_, recovery, _ = strings.Cut(screen, "run:\n\n")
		recovery, _, _ = strings.Cut(recovery, "\n\n")
	})

	w.step("the next command finds the repository too", func(w world) {
		const set = "pilotlight secrets set flux-system/pin pin --wait=none"
		s := w.onTerminal(set, unknown...)
		s.answer("Value of pin:", "1234\r")
		s.ends(0, found, "Pushed")
	})

	w.step("the printed command rebuilds the cluster", func(w world) {
		w.Wipe()
		s := w.onTerminal("pilotlight up --dry-run")
		s.answer("Age key", strings.ReplaceAll(w.read(keyFile), "\n", "\r"))
		s.ends(0, "there is no age key", "dry run")

		s = w.onTerminal(recovery, append(unknown, "PILOTLIGHT_CA_FILE", "PILOTLIGHT_OPERATOR_CHART")...)
		s.answer("Git token (hidden):", w.Git.Token+"\r")
		s.answer("Go ahead?", "y\r")
		s.ends(0, "Git is unchanged. The cluster is ready")
		w.equal("the Secret", w.secret("flux-system", "pin"), map[string]string{"pin": "1234"})
	})

	w.step("--yes asks nothing, and on a node the key has to leave", func(w world) {
		host, _ := os.Hostname()
		w.Apply(fmt.Sprintf("apiVersion: v1\nkind: Node\nmetadata: {name: %q}\nspec: {unschedulable: true}\n", strings.ToLower(host)))
		w.Kubectl("delete", "-n", "flux-system", "secret", "sops-age")
		w.onTerminal(recovery+" --yes --wait=none").ends(0, "create Secret flux-system/sops-age", "must leave this SD card")
	})

	w.step("the deploy key is the first offer, and keeps a found token out of the cluster", func(w world) {
		fleet := &hostapi.Repository{Repo: w.Repo}
		hostapi.GitHub(w.Git).Repositories["home/fleet"] = fleet
		w.Wipe()
		w.onTerminal("pilotlight up --yes", unknown...).ends(2, "--url") // An empty cluster names no repository.
		s := w.onTerminal("GITHUB_TOKEN="+w.Git.Token+" "+recovery+` --git-provider github --known-hosts-file "$LAB_GIT_KNOWN_HOSTS_FILE" --wait=none`, unknown...)
		s.Await("1. a new deploy key")
		s.answer("Flux's credential [1]:", "\r")
		s.answer("Go ahead?", "y\r")
		s.ends(0, "Flux gets a new deploy key", "GitHub deletes the two together", "--deploy-key")
		w.equal("keys", len(fleet.Keys), 1)
		w.lacks(fmt.Sprint(w.gitSecret()), w.Git.Token)
	})

}
