// Package k3s knows k3s: its downloads, its settings, and how it is installed on
// a host. Start at [NewReleases] and [Installation].
package k3s

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/pilotlight-sh/pilotlight/internal/base/idle"
	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// maxDownload is several times the size of k3s.
const maxDownload = 256 << 20

var (
	versionShape = regexp.MustCompile(`^v1\.\d+\.\d+(-rc\d+)?\+k3s\d+$`)
	binaryNames  = map[string]string{"amd64": "k3s", "arm64": "k3s-arm64"}
)

// CheckVersion refuses what is not the name of a release.
func CheckVersion(version string) error {
	if versionShape.MatchString(version) {
		return nil
	}
	return report.Errorf(report.Usage, "%q is not a version of k3s", version).WithHint("write it as its releases do, such as v1.33.4+k3s1")
}

// Releases downloads k3s. It gets each file once, however many hosts ask, and keeps it in memory.
type Releases struct {
	// The first two are followed by VERSION/FILE.
	assets, sources, stable string
	mirrored                bool
	transport               *http.Transport
	files                   sync.Map
}

// NewReleases downloads from a mirror, or with none from k3s's own servers.
func NewReleases(mirror string) (*Releases, error) {
	transport, err := download.Transport("k3s", nil)
	if err != nil {
		return nil, err
	}
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return idle.Conn{Conn: conn}, nil
	}
	if mirror == "" {
		return &Releases{
			assets: "https://github.com/k3s-io/k3s/releases/download", sources: "https://raw.githubusercontent.com/k3s-io/k3s",
			stable: "https://update.k3s.io/v1-release/channels/stable", transport: transport,
		}, nil
	}
	mirror = strings.TrimRight(strings.TrimSpace(mirror), "/")
	if address, err := url.Parse(mirror); err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" || strings.ContainsAny(mirror, "?#") {
		return nil, report.BadUsage("--k3s-mirror is not the address of a folder on a web server", "give one such as https://mirror.example.com/k3s")
	}
	return &Releases{assets: mirror, sources: mirror, stable: mirror + "/stable", mirrored: true, transport: transport}, nil
}

// Stable is the version that k3s recommends today.
func (r *Releases) Stable(ctx context.Context) (string, error) {
	version, err := r.once(r.stable, func() (found []byte, err error) {
		_, err = r.get(ctx, r.stable, func(next *url.URL) bool {
			if versionShape.MatchString(path.Base(next.Path)) {
				found = []byte(path.Base(next.Path))
			}
			return found == nil
		})
		if found != nil {
			return found, nil
		}
		if err == nil {
			err = errors.New("the channel does not lead to a release")
		}
		return nil, report.Errorf(report.Failed, "cannot find the stable version of k3s: %w", err).WithDetails("tried: " + withoutLogin(r.stable)).
			WithHint("check this machine's network, or name a version with --k3s-version")
	})
	return string(version), err
}

// Checksum is the SHA-256, in hexadecimal, that a release publishes for its program.
func (r *Releases) Checksum(ctx context.Context, version, arch string) (string, error) {
	name, err := binaryName(arch)
	if err != nil {
		return "", err
	}
	list, err := r.file(ctx, r.assets, version, "sha256sum-"+arch+".txt")
	if err != nil {
		return "", err
	}
	if line := regexp.MustCompile(`(?m)^([0-9a-f]{64}) [ *]` + name + `\r?$`).FindSubmatch(list); line != nil {
		return string(line[1]), nil
	}
	return "", report.Errorf(report.Refused, "sha256sum-%s.txt of k3s %s has no checksum for %s", arch, version, name).WithHint("%s", r.distrustHint())
}

// Binary is the program for arm64 or amd64, if it has the checksum.
func (r *Releases) Binary(ctx context.Context, version, arch, checksum string) ([]byte, error) {
	name, err := binaryName(arch)
	if err != nil {
		return nil, err
	}
	return r.once(path.Join(version, name, checksum), func() ([]byte, error) {
		program, err := r.file(ctx, r.assets, version, name)
		if err != nil {
			return nil, err
		}
		if got := fmt.Sprintf("%x", sha256.Sum256(program)); !strings.EqualFold(got, checksum) {
			return nil, report.Errorf(report.Refused, "the download of k3s %s for %s has the wrong checksum", version, arch).
				WithDetails("expected: "+checksum, "got:      "+got).WithHint("%s", r.distrustHint())
		}
		return program, nil
	})
}

// Installer is the install.sh of a release. k3s publishes no checksum for it.
func (r *Releases) Installer(ctx context.Context, version string) ([]byte, error) {
	script, err := r.file(ctx, r.sources, version, "install.sh")
	if err == nil && !bytes.HasPrefix(script, []byte("#!")) {
		return nil, report.Errorf(report.Refused, "the install.sh of k3s %s is not a script", version).WithHint("%s", r.distrustHint())
	}
	return script, err
}

func binaryName(arch string) (string, error) {
	if binaryNames[arch] == "" {
		return "", report.Errorf(report.Refused, "pilotlight does not install k3s for the architecture %s", arch).WithHint("give the host a 64-bit system, for arm64 or amd64")
	}
	return binaryNames[arch], nil
}

func (r *Releases) distrustHint() string {
	if r.mirrored {
		return "run the command again; if it fails the same way, the copy at --k3s-mirror is damaged, or is not the one that git names"
	}
	return "run the command again; if it fails the same way, compare the checksum in git with the release's, and look for a proxy that changes downloads"
}

func (r *Releases) file(ctx context.Context, base, version, name string) ([]byte, error) {
	if err := CheckVersion(version); err != nil {
		return nil, err
	}
	address := base + "/" + url.QueryEscape(version) + "/" + name
	return r.once(address, func() ([]byte, error) {
		content, err := r.get(ctx, address, func(*url.URL) bool { return true })
		switch tried := "tried: " + withoutLogin(address); {
		case errors.Is(err, download.ErrGone):
			return nil, report.Errorf(report.Refused, "there is no %s of k3s %s", name, version).WithDetails(tried).
				WithHint("check the version against https://github.com/k3s-io/k3s/releases; a mirror needs all the files of a release, and its install.sh")
		case err != nil:
			return nil, report.Errorf(report.Failed, "cannot download %s of k3s %s: %w", name, version, err).WithDetails(tried).
				WithHint("check this machine's network, DNS and proxy settings, and run the command again; --k3s-mirror names another source")
		}
		return content, nil
	})
}

// once forgets a failure after those who waited for it have it.
func (r *Releases) once(key string, fetch func() ([]byte, error)) ([]byte, error) {
	shared, _ := r.files.LoadOrStore(key, sync.OnceValues(func() ([]byte, error) {
		content, err := fetch()
		if err != nil {
			r.files.Delete(key)
		}
		return content, err
	}))
	return shared.(func() ([]byte, error))()
}

// get follows the redirects that follow allows. download.Get has too low a limit for k3s.
func (r *Releases) get(ctx context.Context, address string, follow func(*url.URL) bool) ([]byte, error) {
	client := http.Client{Transport: r.transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if !follow(next.URL) || len(via) > 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.Unwrap(err) // The address may hold a login.
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, download.StatusError(response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDownload))
}

func withoutLogin(address string) string {
	parsed, _ := url.Parse(address) // NewReleases has checked it.
	parsed.User = nil
	return parsed.String()
}
