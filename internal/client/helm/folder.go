package helm

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/ignore"
)

// Folders gives the files below a path of a source, by their names relative to
// it. For a path that is a file, the one name is ".".
type Folders func(path string) (map[string][]byte, error)

// Load reads a chart's folder or archive from a source, and adds the
// dependencies that it lacks, as source-controller does. pull gets those that
// lie in a repository. The errors of read and pull are returned as they are.
func Load(read Folders, dir string, pull func(Source) (*Chart, error)) (*Chart, error) {
	c, err := loadFolder(read, dir)
	if err != nil {
		return nil, err
	}
	loaded, err := c.load()
	if err != nil {
		return nil, err
	}
	wanted := loaded.Metadata.Dependencies
	if loaded.Lock != nil {
		wanted = loaded.Lock.Dependencies
	}
	have := map[string]bool{}
	for _, dependency := range loaded.Dependencies() {
		have[dependency.Name()] = true
	}
	for _, dependency := range wanted {
		if have[dependency.Name] {
			continue
		}
		have[dependency.Name] = true
		part, err := loadDependency(read, dir, dependency, pull)
		if err != nil {
			return nil, err
		}
		for _, file := range part.files {
			c.files = append(c.files, &loader.BufferedFile{Name: path.Join("charts", dependency.Name, file.Name), Data: file.Data})
		}
	}
	return c, nil
}

func loadDependency(read Folders, dir string, dependency *chart.Dependency, pull func(Source) (*Chart, error)) (*Chart, error) {
	if relative, local := strings.CutPrefix(dependency.Repository, "file://"); local || relative == "" {
		return loadFolder(read, path.Join(dir, cmp.Or(relative, "charts/"+dependency.Name)))
	}
	return pull(Source{URL: dependency.Repository, Chart: dependency.Name, Version: dependency.Version})
}

func loadFolder(read Folders, dir string) (*Chart, error) {
	contents, err := read(dir)
	if err != nil {
		return nil, err
	}
	var c *Chart
	if archive, packed := contents["."]; packed {
		c, err = unpack(archive)
	} else {
		c, err = chartIn(contents)
	}
	if err != nil {
		return nil, &Failure{Summary: fmt.Sprintf("%s is not a valid chart: %s", dir, oneLine(err)), Certain: true}
	}
	return c, nil
}

func chartIn(contents map[string][]byte) (*Chart, error) {
	rules, err := ignore.Parse(bytes.NewReader(contents[ignore.HelmIgnore]))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	var files []*loader.BufferedFile
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		ignored := rules.Ignore(name, entry{})
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			ignored = ignored || rules.Ignore(dir, entry{dir: true})
		}
		if !ignored {
			files = append(files, &loader.BufferedFile{Name: name, Data: bytes.TrimPrefix(contents[name], []byte("\uFEFF"))})
		}
	}
	return chartOf(files)
}

// entry tells Helm's ignore rules all that they ask of a file.
type entry struct {
	fs.FileInfo
	dir bool
}

func (e entry) IsDir() bool { return e.dir }

// File returns one of the chart's own files.
func (c *Chart) File(name string) (data []byte, found bool) {
	i := slices.IndexFunc(c.files, func(file *loader.BufferedFile) bool { return file.Name == path.Clean(name) })
	if i < 0 {
		return nil, false
	}
	return c.files[i].Data, true
}
