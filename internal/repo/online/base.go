package online

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
)

// Base fetches a file, or a folder of a git repository, that a kustomization.yaml lists by its address.
func (r *Reader) Base(entry string) (tree.Base, error) {
	address, err := parseBase(entry)
	switch {
	case err != nil:
		return tree.Base{}, err
	case address.repository == nil:
		return r.file(address.whole)
	case !address.onlyGit:
		// As kustomize does, take it for a repository unless it gives manifests.
		if base, err := r.file(address.whole); err == nil {
			return base, nil
		}
	}
	revisions := []flux.Revision{{Ref: "HEAD"}}
	if ref := address.ref; ref != "" && ref != "HEAD" {
		revisions = []flux.Revision{{Commit: ref}, {Ref: ref}, {Ref: "refs/" + ref}, {Ref: "refs/tags/" + ref}, {Ref: "refs/heads/" + ref}}
	}
	files, err := r.checkOut(question{address: address.repository.String()}, "branch or tag "+cmp.Or(address.ref, "HEAD"), revisions...)
	return tree.Base{Name: strings.TrimSuffix(address.repository.Host+address.repository.Path+"@"+address.ref, "@"), Files: files, Path: address.folder}, err
}

var manifestStart = regexp.MustCompile(`(?m)^[\s{]*"?(apiVersion|kind)"?\s*:`)

func (r *Reader) file(address *url.URL) (tree.Base, error) {
	dir, name := path.Split(path.Clean("/" + address.Path))
	name = cmp.Or(name, "manifests.yaml")
	files, err := ask(r, question{address: address.String()}, func(ctx context.Context) (fs.FS, error) {
		transport, err := download.Transport(address.Host, nil)
		if err != nil {
			return nil, err
		}
		defer transport.CloseIdleConnections()
		text, err := download.Get(ctx, transport, address)
		if err != nil {
			return nil, err
		}
		// A proxy's page, or one that asks for a login, says nothing about the file.
		if !manifestStart.Match(text) {
			return nil, errors.New("the host answers with something other than manifests")
		}
		return download.FS(map[string][]byte{name: text})
	})
	return tree.Base{Name: address.Host + dir, Files: files, Path: name}, err
}

// baseAddress is an address as kustomize reads it.
type baseAddress struct {
	whole *url.URL
	// repository is nil for what can only be a file.
	repository  *url.URL
	folder, ref string
	onlyGit     bool
}

var endOfRepository = regexp.MustCompile(`^(.*/_git/[^/]+|.+?//|.+?\.git(?:/|$)|/[^/]+/[^/]+)`)

func parseBase(entry string) (baseAddress, error) {
	entry, marked := strings.CutPrefix(entry, "git::")
	if strings.HasPrefix(strings.ToLower(entry), "github.com") {
		entry, marked = "https://github.com/"+entry[min(len("github.com/"), len(entry)):], true
	}
	whole, err := url.Parse(entry)
	if err != nil || whole.Host == "" || whole.Scheme != "https" && whole.Scheme != "http" {
		return baseAddress{}, errors.New("only an https:// or http:// address can be read without a key")
	}
	address := baseAddress{whole: whole, ref: cmp.Or(whole.Query().Get("ref"), whole.Query().Get("version"))}
	repository := endOfRepository.FindString(whole.Path)
	address.onlyGit = marked || strings.HasSuffix(repository, "//") || strings.HasSuffix(strings.TrimRight(repository, "/"), ".git")
	isFile := slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(whole.Path))
	if repository != "" && (address.onlyGit || !isFile) {
		address.repository = &url.URL{Scheme: whole.Scheme, User: whole.User, Host: whole.Host, Path: strings.TrimRight(repository, "/")}
		address.folder = strings.TrimPrefix(whole.Path, repository)
		address.onlyGit = address.onlyGit || address.ref != "" || whole.Host == "github.com" && !strings.Contains(whole.Path, "/releases/")
	}
	return address, nil
}
