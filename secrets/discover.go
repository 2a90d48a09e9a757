package secrets

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	sopsage "github.com/getsops/sops/v3/age"
	"github.com/google/shlex"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// Discover pools the keys that sops would use, in this order: SOPS_AGE_KEY,
// SOPS_AGE_KEY_FILE, the output of SOPS_AGE_KEY_CMD, and sops's default file.
// Finding none is no error.
//
// Other programs share these places, so plugin identities and empty files are
// errors only if there is no key beside them. Every other fault is an error:
// a key that was overlooked could lead the caller to generate another.
//
// passphrase is asked once for each protected source. If it is nil, such a
// source gives an error that matches [ErrPassphrase].
func Discover(ctx context.Context, passphrase func(source string) (string, error)) (Keyring, error) {
	p := pool{passphrase: passphrase}
	if text := os.Getenv(sopsage.SopsAgeKeyEnv); text != "" {
		p.add(sopsage.SopsAgeKeyEnv, []byte(text))
	}
	named, err := namedKeyFile()
	p.problems = append(p.problems, err)
	if named != "" {
		p.addFile(named)
	}
	if command := os.Getenv(sopsage.SopsAgeKeyCmdEnv); command != "" {
		p.addCommand(ctx, command)
	}
	// Without a home directory there is no default file to read.
	if path, err := userKeyFile(); err == nil && path != filepath.Clean(named) {
		p.addFile(path)
	}
	if p.keys.Empty() {
		p.problems = append(p.problems, p.unusable)
	}
	if err := errors.Join(p.problems...); err != nil {
		return Keyring{}, err
	}
	return p.keys, nil
}

// DefaultKeyFile returns where a new key belongs, so that sops finds it:
// SOPS_AGE_KEY_FILE, or else sops's default file.
func DefaultKeyFile() (string, error) {
	if path, err := namedKeyFile(); path != "" || err != nil {
		return path, err
	}
	return userKeyFile()
}

func namedKeyFile() (string, error) {
	path := os.Getenv(sopsage.SopsAgeKeyFileEnv)
	if hasPrivateKey(path) {
		return "", report.Errorf(report.Usage, "%s holds a key instead of a file's name", sopsage.SopsAgeKeyFileEnv).
			WithHint("put the key in %s", sopsage.SopsAgeKeyEnv)
	}
	return path, nil
}

func hasPrivateKey(text string) bool {
	text = strings.ToUpper(text)
	return strings.Contains(text, "AGE-SECRET-KEY-1") || strings.Contains(text, "AGE-SECRET-KEY-PQ-1")
}

func userKeyFile() (string, error) {
	dir, err := os.UserConfigDir()
	if xdg := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(xdg) && filepath.Separator == '/' {
		dir, err = xdg, nil // sops honours it on macOS too
	}
	if err != nil {
		return "", report.Errorf(report.Usage, "cannot tell where the age key file belongs: %w", err).
			WithHint("set %s", sopsage.SopsAgeKeyFileEnv)
	}
	return filepath.Join(dir, filepath.FromSlash(sopsage.SopsAgeKeyUserConfigPath)), nil
}

// pool gathers keys, and the problems of all sources.
type pool struct {
	passphrase func(source string) (string, error)
	keys       Keyring
	unusable   error
	problems   []error
}

func (p *pool) add(source string, data []byte) {
	file, err := parseKeyFile(source, data)
	if errors.Is(err, ErrPassphrase) && p.passphrase != nil {
		file, err = p.unlock(source, data)
	}
	p.keys = p.keys.Merge(file.keys)
	p.unusable = cmp.Or(p.unusable, file.unusable)
	p.problems = append(p.problems, err)
}

func (p *pool) unlock(source string, data []byte) (keyFile, error) {
	passphrase, err := p.passphrase(source)
	if err != nil {
		return keyFile{}, err
	}
	if data, err = unlock(source, data, passphrase); err != nil {
		return keyFile{}, err
	}
	return parseKeyFile(source, data)
}

func (p *pool) addFile(path string) {
	data, err := readKeyFile(path)
	switch {
	case err == nil:
		p.add(path, data)
	case !errors.Is(err, fs.ErrNotExist):
		p.problems = append(p.problems, report.Errorf(report.Usage, "cannot read the age key: %w", err).
			WithHint("make it a file that this user can read"))
	}
}

// readKeyFile stops just past the size limit, which parseKeyFile reports.
func readKeyFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxKeyFileSize+1))
}

func (p *pool) addCommand(ctx context.Context, command string) {
	output, err := runKeyCommand(ctx, command)
	if err != nil {
		p.problems = append(p.problems, report.Errorf(report.Usage, "%s failed: %w", sopsage.SopsAgeKeyCmdEnv, err).
			WithHint("run the command by hand to see its output, or unset the variable"))
		return
	}
	p.add("the output of "+sopsage.SopsAgeKeyCmdEnv, output)
}

// runKeyCommand runs command as sops does, without a shell. Its errors quote
// neither the command nor its output, since both may hold secrets.
func runKeyCommand(ctx context.Context, command string) ([]byte, error) {
	args, err := shlex.Split(command)
	if err != nil || len(args) == 0 {
		return nil, errors.New("it has no command, or a quote that is not closed")
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.WaitDelay = time.Second // an agent that it starts may keep the pipe open
	output, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return output, nil
	case ctx.Err() != nil:
		return nil, report.Errorf(report.Failed, "it was stopped before it printed a key: %w", ctx.Err())
	case exited:
		return nil, errors.New(exit.String())
	}
	return nil, errors.New("its program does not exist or cannot be run")
}
