package registry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

//go:embed all:charts
var builtin embed.FS

var operatorVersions = []string{"0.57.0", "0.58.1", "0.59.0", "0.60.0"}

// versions lists the tags under which each built-in chart is served.
var versions = map[string][]string{
	"flux-operator":       operatorVersions,
	"flux-instance":       operatorVersions,
	"netbird-operator":    {"0.8.0", "0.8.1"},
	"kubernetes-operator": {"0.3.1"},
	"cert-manager":        {"v1.21.1", "v1.21.2"},
	"traefik":             {"41.3.0", "41.3.1"},
	"cilium":              {"1.18.2"},
	"app":                 {"1.0.0", "1.1.0"},
}

// appVersions are those that are not the chart's version. Traefik's chart checks its values against it.
var appVersions = map[string]string{"traefik": "v3.7.11"}

// Chart maps the paths in a chart's folder to their contents.
type Chart map[string]string

// Stock pushes every version of the built-in charts. operatorCRDs is the folder
// with the Flux Operator's CRDs. A chart folder in overrides, unless that is "",
// is served in place of the built-in chart of the same name.
func (r *Registry) Stock(operatorCRDs, overrides string) error {
	charts, err := builtinCharts(operatorCRDs)
	if err != nil {
		return err
	}
	if overrides != "" {
		if err := override(charts, overrides); err != nil {
			return err
		}
	}
	for name, chart := range charts {
		for _, version := range versions[name] {
			if err := r.PushChart(name, version, chart); err != nil {
				return fmt.Errorf("chart %s: %w", name, err)
			}
		}
	}
	return nil
}

func builtinCharts(operatorCRDs string) (map[string]Chart, error) {
	charts := map[string]Chart{}
	for name := range versions {
		charts[name] = Chart{}
		if err := charts[name].add("", builtin, "charts/"+name); err != nil {
			return nil, err
		}
	}
	return charts, charts["flux-operator"].add("definitions", os.DirFS(operatorCRDs), ".")
}

func override(charts map[string]Chart, dir string) error {
	folders, found := os.DirFS(dir), false
	for name := range charts {
		if _, err := fs.Stat(folders, name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		charts[name], found = Chart{}, true
		if err := charts[name].add("", folders, name); err != nil {
			return fmt.Errorf("reading the charts in %s: %w", dir, err)
		}
	}
	if !found {
		return fmt.Errorf("%s holds none of the chart folders %s", dir, strings.Join(slices.Sorted(maps.Keys(charts)), ", "))
	}
	return nil
}

// add copies the files under root into the chart's folder into.
func (c Chart) add(into string, files fs.FS, root string) error {
	return fs.WalkDir(files, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		c[path.Join(into, strings.TrimPrefix(name, root+"/"))] = string(data)
		return err
	})
}

// PushChart serves chart at ChartURL(name), stamped with name, version and the
// appVersion v<version>, but for Traefik. The same files always give the same digest.
func (r *Registry) PushChart(name, version string, chart Chart) error {
	metadata := map[string]any{"apiVersion": "v2"}
	if err := yaml.Unmarshal([]byte(chart["Chart.yaml"]), &metadata); err != nil {
		return err
	}
	metadata["name"], metadata["version"], metadata["appVersion"] = name, version, cmp.Or(appVersions[name], "v"+strings.TrimPrefix(version, "v"))
	config, err := json.Marshal(metadata)
	if err != nil {
		return err
	}
	stamped, err := yaml.JSONToYAML(config)
	if err != nil {
		return err
	}
	chart = maps.Clone(chart)
	chart["Chart.yaml"] = string(stamped)
	archive, err := chart.Pack(name)
	if err != nil {
		return err
	}
	_, err = r.push("charts/"+name, version,
		blob{"application/vnd.cncf.helm.config.v1+json", config},
		blob{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive})
	return err
}

// Pack gives the files, inside a folder, as a gzipped tar.
func (c Chart) Pack(folder string) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if err := files.WriteHeader(&tar.Header{Name: path.Join(folder, name), Mode: 0o644, Size: int64(len(c[name]))}); err != nil {
			return nil, err
		}
		if _, err := files.Write([]byte(c[name])); err != nil {
			return nil, err
		}
	}
	err := errors.Join(files.Close(), compressed.Close())
	return archive.Bytes(), err
}
