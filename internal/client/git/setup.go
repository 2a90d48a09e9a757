package git

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"time"
)

// helperPatience leaves a person the time to unlock a keychain.
const helperPatience = time.Minute

// HelperLogin asks the user's credential helper for its login at u, as the git
// program does. The token is empty if there is no git, no helper or no login.
// Nothing is asked on the terminal, and the helper is never told to store or erase.
func HelperLogin(ctx context.Context, u URL, username string) (user, token string) {
	request := "url=" + u.String() + "\n"
	if username != "" {
		request += "username=" + printable(username) + "\n"
	}
	for line := range strings.Lines(askGit(ctx, request+"\n", "-c", "credential.interactive=false", "credential", "fill")) {
		switch name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "="); name {
		case "username":
			user = value
		case "password":
			token = value
		}
	}
	return user, token
}

// ConfiguredCA gives the authorities that the git program is told to trust at u, or nil.
func ConfiguredCA(ctx context.Context, u URL) []byte {
	file := os.Getenv("GIT_SSL_CAINFO")
	if file == "" {
		file = strings.TrimSpace(askGit(ctx, "", "config", "--path", "--get-urlmatch", "http.sslCAInfo", u.String()))
	}
	if ca, err := os.ReadFile(file); err == nil && checkCA(ca) == nil {
		return ca
	}
	return nil
}

// askGit gives "" for any failure: the user's set-up is only a help.
func askGit(ctx context.Context, input string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, helperPatience)
	defer cancel()
	git := exec.CommandContext(ctx, "git", args...)
	git.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never")
	git.Stdin, git.WaitDelay = strings.NewReader(input), time.Second
	answer, _ := git.Output()
	return string(answer)
}
