package helm

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/report"
)

// fromRepository returns an archive from a Helm repository with an index.yaml.
func (s Source) fromRepository(ctx context.Context, client *http.Client, base *url.URL) ([]byte, error) {
	indexURL := base.JoinPath("index.yaml")
	get := func(address *url.URL) ([]byte, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
		if err != nil {
			return nil, err
		}
		// An index may point anywhere; the password is for the repository alone.
		if s.Password != "" && address.Scheme == base.Scheme && address.Host == base.Host {
			req.SetBasicAuth(s.Username, s.Password)
		}
		resp, err := client.Do(req) //nolint:bodyclose // download closes it.
		if err != nil {
			return nil, err
		}
		body, err := download(resp.Body)
		if resp.StatusCode != http.StatusOK {
			return nil, s.refusal(resp.StatusCode)
		}
		return body, err
	}

	index, err := get(indexURL)
	if err != nil {
		return nil, err
	}
	archives, err := s.archivesIn(index, indexURL)
	if err != nil {
		return nil, err
	}
	version, err := s.newest(slices.Sorted(maps.Keys(archives)))
	if err != nil {
		return nil, err
	}
	return get(archives[version])
}

// archivesIn maps each version of the chart to its address.
func (s Source) archivesIn(text []byte, indexURL *url.URL) (map[string]*url.URL, error) {
	var index struct {
		Entries map[string][]struct {
			Version string   `json:"version"`
			URLs    []string `json:"urls"`
		} `json:"entries"`
	}
	if err := yaml.Unmarshal(text, &index); err != nil {
		return nil, report.Errorf(report.Refused, "%s is not the index of a Helm repository", indexURL).
			WithHint("check the repository's address; that of a registry starts with oci://")
	}
	archives := map[string]*url.URL{}
	for _, entry := range index.Entries[s.Chart] {
		if len(entry.URLs) == 0 {
			continue
		}
		if address, err := indexURL.Parse(entry.URLs[0]); err == nil {
			archives[entry.Version] = address
		}
	}
	return archives, nil
}
