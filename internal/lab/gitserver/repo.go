package gitserver

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// Repo is a bare repository on the server. Its test helpers work on the branch
// that HEAD names, straight on disk: they need no credential and run no hook.
type Repo struct {
	// Dir is the bare repository.
	Dir string
	// URL and SSHURL are its addresses.
	URL, SSHURL string

	public atomic.Bool
}

// Files maps paths from the repository's root to their contents.
type Files = map[string]string

// Commit is one entry of a repository's history.
type Commit struct {
	Hash, Author, Subject string
}

// Create makes an empty private repository, such as "home/fleet", whose HEAD names main.
func (s *Server) Create(name string) (*Repo, error) {
	repo := &Repo{
		Dir:    filepath.Join(s.dir, name+".git"),
		URL:    s.https.URL() + "/" + name + ".git",
		SSHURL: "ssh://git@" + s.SSHAddr + "/" + name + ".git",
	}
	if err := os.MkdirAll(filepath.Join(repo.Dir, "hooks"), 0o700); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"init", "--bare", "--template=", "--initial-branch=main"},
		{"config", "receive.autogc", "false"},
		{"config", "uploadpack.allowReachableSHA1InWant", "true"},
	} {
		if _, err := repo.run("", args...); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.repos[name] = repo
	return repo, nil
}

// NewRepo is Create for tests.
func (s *Server) NewRepo(t testing.TB, name string) *Repo {
	t.Helper()
	repo, err := s.Create(name)
	if err != nil {
		t.Fatal(err)
	}
	return repo
}

// find takes a name in lower case however it is spelled, as the big hosts do.
// A test that creates two spellings gets a host that keeps them apart.
func (s *Server) find(path string) *Repo {
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := strings.TrimSuffix(strings.Trim(path, "/"), ".git")
	return cmp.Or(s.repos[wanted], s.repos[strings.ToLower(wanted)])
}

// SetPublic says whether anyone may read over HTTPS. A push always needs a credential.
func (r *Repo) SetPublic(public bool) { r.public.Store(public) }

// SetHook installs a shell script as a hook, such as "pre-receive".
func (r *Repo) SetHook(t testing.TB, name, script string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(r.Dir, "hooks", name), []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
}

// Git runs git in the repository and returns its output.
func (r *Repo) Git(t testing.TB, args ...string) string {
	t.Helper()
	out, err := r.run("", args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Head returns the hash of the newest commit, or "" if there is none.
func (r *Repo) Head(t testing.TB) string {
	t.Helper()
	return strings.TrimSpace(r.Git(t, "for-each-ref", "--format=%(objectname)", r.branch(t)))
}

// Commit writes files over what is there and returns the new commit's hash.
func (r *Repo) Commit(t testing.TB, message string, files Files) string {
	t.Helper()
	var changes []byte
	for _, path := range slices.Sorted(maps.Keys(files)) {
		changes = fmt.Appendf(changes, "M 100644 inline %q\ndata %d\n%s\n", path, len(files[path]), files[path])
	}
	return r.commit(t, message, changes)
}

// AddSubmodule commits a repository's only submodule.
func (r *Repo) AddSubmodule(t testing.TB, path, url, commit string) {
	t.Helper()
	r.Commit(t, "Name a submodule", Files{".gitmodules": fmt.Sprintf("[submodule %q]\n\tpath = %s\n\turl = %s\n", path, path, url)})
	r.commit(t, "Add a submodule", fmt.Appendf(nil, "M 160000 %s %q\n", commit, path))
}

// Remove deletes files or folders and returns the new commit's hash.
func (r *Repo) Remove(t testing.TB, message string, paths ...string) string {
	t.Helper()
	var changes []byte
	for _, path := range paths {
		r.Git(t, "rev-parse", "--verify", "HEAD:"+path)
		changes = fmt.Appendf(changes, "D %q\n", path)
	}
	return r.commit(t, message, changes)
}

// Read returns one file.
func (r *Repo) Read(t testing.TB, path string) string {
	t.Helper()
	return r.Git(t, "cat-file", "blob", "HEAD:"+path)
}

// Files returns every file.
func (r *Repo) Files(t testing.TB) Files {
	t.Helper()
	files := Files{}
	if r.Head(t) == "" {
		return files
	}
	for entry := range strings.SplitSeq(r.Git(t, "ls-tree", "-rz", "HEAD"), "\x00") {
		if object, path, _ := strings.Cut(entry, "\t"); strings.Contains(object, " blob ") { // A submodule is none.
			files[path] = r.Read(t, path)
		}
	}
	return files
}

// Log returns the commits, newest first.
func (r *Repo) Log(t testing.TB) []Commit {
	t.Helper()
	if r.Head(t) == "" {
		return nil
	}
	var commits []Commit
	for line := range strings.Lines(r.Git(t, "log", "--format=%H%x00%an <%ae>%x00%s")) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\x00")
		commits = append(commits, Commit{Hash: fields[0], Author: fields[1], Subject: fields[2]})
	}
	return commits
}

// Objects returns the contents of every object, reachable or not, to search for a leak.
func (r *Repo) Objects(t testing.TB) string {
	t.Helper()
	return r.Git(t, "cat-file", "--batch-all-objects", "--batch")
}

func (r *Repo) branch(t testing.TB) string {
	t.Helper()
	return strings.TrimSpace(r.Git(t, "symbolic-ref", "HEAD"))
}

func (r *Repo) commit(t testing.TB, message string, changes []byte) string {
	t.Helper()
	stream := fmt.Sprintf("commit %s\nmark :1\ncommitter Test Author <author@example.com> now\ndata %d\n%s\n",
		r.branch(t), len(message), message)
	if parent := r.Head(t); parent != "" {
		stream += "from " + parent + "\n"
	}
	hash, err := r.run(stream+string(changes)+"\nget-mark :1\n", "fast-import", "--quiet", "--date-format=now")
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(hash)
}

func (r *Repo) run(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = r.Dir, gitEnv(), strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}
