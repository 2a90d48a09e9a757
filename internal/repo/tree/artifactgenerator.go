package tree

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
)

type generatorSpec struct {
	Sources     []struct{ Alias, Kind, Namespace, Name string }
	PathPattern string
	Artifacts   []struct {
		Name string
		Copy []copyOperation
	}
}

type copyOperation struct {
	From, To, Strategy string
	Exclude            []string
}

// artifactRequest is one ExternalArtifact of an ArtifactGenerator.
type artifactRequest struct {
	generator *Object
	// sources has the files of each "@alias" that can be read.
	sources    map[string]*artifact
	operations []copyOperation
}

// artifactRequests lists what the known ArtifactGenerators make.
func (r *round) artifactRequests() map[Ref]artifactRequest {
	if r.externalArtifacts != nil {
		return r.externalArtifacts
	}
	r.externalArtifacts = map[Ref]artifactRequest{}
	for _, generator := range r.known.OfKind(flux.ArtifactGroup, "ArtifactGenerator") {
		spec := specOf[generatorSpec](generator)
		sources := map[string]*artifact{}
		for _, source := range spec.Sources {
			ref := Ref{Kind: source.Kind, Namespace: cmp.Or(source.Namespace, generator.GetNamespace()), Name: source.Name}
			_, files, _ := r.resolveSource(ref) // What is not read makes its copies opaque.
			if files == r.rootFiles && r.packagedFolder != "" {
				files = r.copyOf(files, r.packagedFolder, ".")
			}
			sources["@"+source.Alias] = files
		}
		for _, captures := range matchFolders(spec.PathPattern, sources) {
			for _, output := range spec.Artifacts {
				request := artifactRequest{generator, sources, slices.Clone(output.Copy)}
				for i, operation := range request.operations {
					request.operations[i].From, request.operations[i].To = captures.Replace(operation.From), captures.Replace(operation.To)
				}
				name := strings.ToLower(captures.Replace(output.Name))
				r.externalArtifacts[Ref{Kind: "ExternalArtifact", Namespace: generator.GetNamespace(), Name: name}] = request
			}
		}
	}
	return r.externalArtifacts
}

var quotedCapture = regexp.MustCompile(`\\\{(\w+)\\\}`)

// matchFolders returns, for each folder that a pattern such as
// "@repo/apps/{app}" matches, a replacer of the placeholders. Without a
// pattern it returns one that replaces nothing.
func matchFolders(pattern string, sources map[string]*artifact) []*strings.Replacer {
	if pattern == "" {
		return []*strings.Replacer{strings.NewReplacer()}
	}
	alias, pattern, _ := strings.Cut(pattern, "/")
	matcher, err := regexp.Compile("^" + quotedCapture.ReplaceAllString(regexp.QuoteMeta(pattern), `(?P<$1>[^/]+)`) + "$")
	if err != nil || sources[alias] == nil {
		return nil
	}
	var replacers []*strings.Replacer
	for _, dir := range slices.Sorted(maps.Keys(sources[alias].dirs)) {
		if match := matcher.FindStringSubmatch(dir); match != nil && dir != "." {
			var pairs []string
			for i, name := range matcher.SubexpNames()[1:] {
				pairs = append(pairs, "{"+name+"}", match[i+1])
			}
			replacers = append(replacers, strings.NewReplacer(pairs...))
		}
	}
	return replacers
}

// generatedArtifact has no files if they all come from other sources, or if a
// copy fails.
type generatedArtifact struct {
	files *artifact
	fault *fault
}

func (r *renderer) generate(request artifactRequest) *generatedArtifact {
	key := keyOf(request.operations)
	for _, alias := range slices.Sorted(maps.Keys(request.sources)) {
		key += fmt.Sprintf(" %s=%p", alias, request.sources[alias])
	}
	if r.generated[key] == nil {
		r.generated[key] = request.run(r.repo)
	}
	return r.generated[key]
}

func (request artifactRequest) run(repo *repository) *generatedArtifact {
	out := newArtifact(repo)
	out.generated = true
	local := false
	for _, operation := range request.operations {
		alias, from, _ := strings.Cut(operation.From, "/")
		source := request.sources[alias]
		to := cleanPath(strings.TrimPrefix(operation.To, "@artifact"))
		local = local || source != nil
		if source == nil || operation.Strategy == "Extract" || source.isOpaque(cleanPath(from)) {
			out.opaque = append(out.opaque, to)
		} else if f := operation.run(source, cleanPath(from), out, to); f != nil {
			f.Message = "the ArtifactGenerator cannot copy " + operation.From + ": " + f.Message
			return &generatedArtifact{fault: f}
		}
	}
	if !local {
		return &generatedArtifact{}
	}
	return &generatedArtifact{files: out}
}

// run copies as cp -r does. A pattern that ends in "/**" copies a folder's
// content; any other keeps the whole path of what it matches.
func (op copyOperation) run(source *artifact, from string, out *artifact, to string) *fault {
	if !strings.ContainsAny(from, "*?[") {
		if !source.exists(from) {
			return source.missing(from)
		}
		if source.isDir(from) || out.isDir(to) || strings.HasSuffix(op.To, "/") {
			to = path.Join(to, path.Base(from))
		}
		op.copy(source, from, path.Dir(from), out, to)
		return nil
	}

	matches := source.glob(from)
	if len(matches) == 0 {
		return faultf(MissingPath, "nothing matches")
	}
	prefix := strings.TrimSuffix(from, "**")
	for _, name := range matches {
		op.copy(source, name, path.Dir(name), out, path.Join(to, strings.TrimPrefix(name, prefix)))
	}
	return nil
}

func (a *artifact) glob(pattern string) []string {
	matches := []string{"."}
	for element := range strings.SplitSeq(pattern, "/") {
		var next []string
		for _, dir := range matches {
			for _, name := range a.list(dir) {
				if matched, _ := path.Match(element, path.Base(name)); matched {
					next = append(next, name)
				}
			}
		}
		matches = next
	}
	return matches
}

// copy copies a file or a folder. Exclusions count from the root of the source
// and from base.
func (op copyOperation) copy(source *artifact, name, base string, out *artifact, to string) {
	excluded := slices.ContainsFunc(op.Exclude, func(pattern string) bool {
		matcher := gitignore.NewMatcher([]gitignore.Pattern{gitignore.ParsePattern(pattern, nil)})
		return matcher.Match(strings.Split(name, "/"), source.isDir(name)) ||
			matcher.Match(strings.Split(strings.TrimPrefix(name, base+"/"), "/"), source.isDir(name))
	})
	switch {
	case excluded || len(out.files)+len(out.dirs) > maxEntries:
	case source.isDir(name):
		out.addDir(to)
		for _, entry := range source.list(name) {
			op.copy(source, entry, base, out, path.Join(to, path.Base(entry)))
		}
	case op.Strategy == "Merge" && out.isFile(to):
		delete(out.files, to)
		out.dirs[path.Dir(to)] = slices.DeleteFunc(out.dirs[path.Dir(to)], func(entry string) bool { return entry == to })
		out.opaque = append(out.opaque, to)
	case !defaultExclusions.Match(strings.Split(to, "/"), false):
		out.addFile(to, source.files[name])
	}
}

// defaultExclusions apply to a generated artifact, whatever its sources allow.
var defaultExclusions = sourceignore.NewDefaultMatcher(nil, nil)
