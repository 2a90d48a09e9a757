package download

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestLoginFollowsNoRedirectToAnotherHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("told: " + r.Header.Get("Authorization") + r.Referer()))
	}))
	defer other.Close()
	own := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/first":
			http.Redirect(w, r, "http://"+r.Host+"/second?token=hunter2", http.StatusFound)
		default:
			http.Redirect(w, r, other.URL, http.StatusFound)
		}
	}))
	defer own.Close()
	address := must(url.Parse(own.URL + "/first"))
	if _, err := Get(t.Context(), nil, address); !errors.Is(err, ErrLogin) {
		t.Errorf("with no login: %v", err)
	}
	address.User = url.UserPassword("reader", "hunter2")
	if got, err := Get(t.Context(), nil, address); err != nil || string(got) != "told: " {
		t.Errorf("the other host was %s, %v", got, err)
	}
}

func TestCache(t *testing.T) {
	dir := t.TempDir()
	cache, fetches := must(OpenCache(dir)), 0
	expect := func(what string, want int) {
		t.Helper()
		got := must(cache.Get("key", func() ([]byte, error) { fetches++; return []byte("content"), nil }))
		if string(got) != "content" || fetches != want {
			t.Errorf("%s: got %q after %d fetches, want %d", what, got, fetches, want)
		}
	}
	if _, err := cache.Get("key", func() ([]byte, error) { return []byte("half"), ErrGone }); !errors.Is(err, ErrGone) {
		t.Errorf("a failed fetch gave %v", err)
	}
	expect("at first", 1)
	expect("again", 1)
	entry, notOurs := filepath.Join(dir, must(os.ReadDir(dir))[0].Name()), filepath.Join(dir, "notes")
	if err := errors.Join(os.Truncate(entry, 35), os.WriteFile(notOurs, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	expect("damaged", 2)
	old := time.Now().Add(-maxIdle - time.Hour)
	if err := errors.Join(os.Chtimes(entry, old, old), os.Chtimes(notOurs, old, old)); err != nil {
		t.Fatal(err)
	}
	cache = must(OpenCache(dir))
	expect("idle", 3)
	must(os.Stat(notOurs))
}

func TestUntar(t *testing.T) {
	pack := func(entries ...tar.Header) []byte {
		var archive bytes.Buffer
		zipped := gzip.NewWriter(&archive)
		files := tar.NewWriter(zipped)
		for _, entry := range entries {
			if err := files.WriteHeader(&entry); err != nil {
				t.Fatal(err)
			}
		}
		_ = files.Close() // It fails for an entry that lacks its content.
		if err := zipped.Close(); err != nil {
			t.Fatal(err)
		}
		return archive.Bytes()
	}
	files := must(Untar(pack(tar.Header{Name: "./a/b"}, tar.Header{Name: "a/b"}, tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "a"})))
	if _, err := fs.Stat(files, "link"); err == nil {
		t.Error("a link was unpacked")
	}
	if err := fstest.TestFS(files, "a/b"); err != nil {
		t.Error(err)
	}
	for want, archive := range map[string][]byte{
		"leaves the archive": pack(tar.Header{Name: "../a"}),
		"more than 256 MiB":  pack(tar.Header{Name: "a", Size: 1 << 40}),
		"not a gzipped tar":  []byte("text"),
	} {
		if _, err := Untar(archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
