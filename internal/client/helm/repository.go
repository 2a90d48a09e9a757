package helm

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/pilotlight-sh/pilotlight/internal/client/download"
	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// index is a Helm repository's index.yaml.
type index struct {
	Entries map[string][]indexEntry
}

type indexEntry struct {
	Version, Digest string
	URLs            []string
}

// fromRepository pulls from a Helm repository with an index.yaml.
func (p *Puller) fromRepository(ctx context.Context, s Source, base *url.URL) (*Chart, error) {
	transport, err := download.Transport(s.location(), s.CA)
	if err != nil {
		return nil, err
	}
	defer transport.CloseIdleConnections()
	get := func(address url.URL) ([]byte, error) {
		// An index may point anywhere; the password is for the repository alone.
		if s.Password != "" && download.SameOrigin(&address, base) {
			address.User = url.UserPassword(s.Username, s.Password)
		}
		return download.Get(ctx, transport, &address)
	}

	indexURL := base.JoinPath("index.yaml")
	once, _ := p.indexes.LoadOrStore([...]string{s.URL, s.Username, s.Password, string(s.CA)}, sync.OnceValues(func() (index, error) {
		text, err := get(*indexURL)
		if err != nil {
			return index{}, err
		}
		return p.parseIndex(text, s.URL)
	}))
	charts, err := once.(func() (index, error))()
	if err != nil {
		return nil, s.explain(err)
	}
	entries := map[string]indexEntry{}
	for _, entry := range slices.Backward(charts.Entries[s.Chart]) {
		if len(entry.URLs) > 0 {
			entries[entry.Version] = entry
		}
	}
	version, err := s.newest(slices.Sorted(maps.Keys(entries)))
	if err != nil {
		return nil, err
	}
	address, err := indexURL.Parse(entries[version].URLs[0])
	if err != nil {
		return nil, s.notAChart()
	}

	// An index often outlives an archive, so the cache stands in only for one that is still there.
	cache := p.Cache.Unless(s.Password != "" || base.RawQuery != "" || entries[version].Digest == "")
	if cache != nil && !download.Exists(ctx, transport, address) {
		cache = nil
	}
	archive, err := cache.Get(address.String()+" "+entries[version].Digest, func() ([]byte, error) { return get(*address) })
	if errors.Is(err, download.ErrGone) {
		return nil, download.Errorf(download.ErrGone, "chart %s %s is in its repository's index, but its archive is gone", s.location(), version).
			WithHint("choose another version")
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s.open(archive, "")
}

// parseIndex takes one at a time, since a large index needs hundreds of megabytes.
func (p *Puller) parseIndex(text []byte, address string) (index, error) {
	p.parsing.Lock()
	defer p.parsing.Unlock()
	var parsed index
	if yaml.Unmarshal(text, &parsed) != nil || parsed.Entries == nil {
		return parsed, report.Errorf(report.Refused, "the index.yaml of %s is not the index of a Helm repository", address).
			WithHint("check the repository's address; that of a registry starts with oci://")
	}
	return parsed, nil
}
