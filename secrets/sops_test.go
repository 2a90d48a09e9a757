//go:build lab

package secrets_test

import (
	"errors"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pilotlight-sh/pilotlight/internal/lab"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// sopsProgram asks for the lab's programs without starting a cluster.
var sopsProgram = sync.OnceValue(func() string {
	dir := must(exec.Command(filepath.Join(lab.Root(), "scripts", "lab-programs.sh")).Output())
	return filepath.Join(strings.TrimSpace(string(dir)), "bin", "sops")
})

// runSops runs the real program on a file, beside config and with key alone.
func runSops(t *testing.T, verb string, format secrets.Format, data, config []byte, key testKey) []byte {
	t.Helper()
	dir := t.TempDir()
	name := "file." + strings.TrimPrefix(string(format), "dot")
	write(filepath.Join(dir, name), string(data))
	write(filepath.Join(dir, secrets.ConfigFile), string(config))

	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), sopsProgram(), verb, name)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, []string{"HOME=" + dir, "SOPS_AGE_KEY=" + key.private}
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("sops %s: %v\n%s\n%s", verb, err, &stderr, data)
	}
	return output
}

func TestSopsOpensWhatWeWriteAndTheReverse(t *testing.T) {
	keys := []testKey{home, newPostQuantumKey()}
	for seed := range seeds(6) {
		// The program garbles text of several lines that starts with white
		// space when it writes YAML, so it is given none.
		g := generator{rand.New(rand.NewPCG(seed, 1)), append([]string{"x\n", "x\r\n", "x\t", "#", `"`, `\`}, linePieces...)}
		key := keys[seed%2]
		for _, format := range formats {
			plain, rule := g.file(format)
			rule.PathRegex, rule.Recipients = "^file", []string{backup.public, key.public}
			config := must(secrets.AddRule([]byte(withKeys("creation_rules:\n- age: BACKUP\n")), rule, "file"))

			ours := must(secrets.Encrypt(plain, format, rule))
			wantSameContent(t, format, runSops(t, "decrypt", format, ours, config, key), plain)

			theirs := runSops(t, "encrypt", format, plain, config, key)
			wantSameContent(t, format, must(key.Decrypt(theirs, format)), plain)

			rotated := must(backup.Reencrypt(theirs, format, key.Recipients()))
			wantSameContent(t, format, runSops(t, "decrypt", format, rotated, config, key), plain)
		}
	}
}

func TestAKeySplitAmongGroupsNeedsThemAll(t *testing.T) {
	config := withKeys("creation_rules: [{key_groups: [{age: [HOME]}, {age: [BACKUP]}]}]")
	data := runSops(t, "encrypt", secrets.YAML, []byte(secret), []byte(config), home)

	wantSameContent(t, secrets.YAML, must(home.Merge(backup.Keyring).Decrypt(data, secrets.YAML)), []byte(secret))
	if _, err := home.Decrypt(data, secrets.YAML); !errors.Is(err, secrets.ErrNoKey) {
		t.Errorf("one share: got %v", err)
	}
}
