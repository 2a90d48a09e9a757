package tree

import (
	"crypto/sha256"
	"sync"
)

// digest stands for a value in a key.
type digest [sha256.Size]byte

func digestOf(value any) digest { return sha256.Sum256([]byte(keyOf(value))) }

type buildKey struct {
	source *artifact
	recipe digest
}

// cachedBuild holds the build of a recipe with decryption and without, which
// is the same unless a generator or a patch is encrypted.
type cachedBuild struct {
	mu     sync.Mutex
	builds map[bool]*build
}

func (c *cachedBuild) get(decrypts bool, run func() *build) *build {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.builds[!decrypts]; other != nil && !other.vault.decidesBuild {
		return other
	}
	if c.builds[decrypts] == nil {
		c.builds[decrypts] = run()
	}
	return c.builds[decrypts]
}

type outputKey struct {
	build     buildKey
	finishing digest
}

// cachedOutput gives the same objects for as long as their inputs stay the
// same, which is how a round knows that the tree has settled.
type cachedOutput func() *output

// plan gathers the inputs of a Kustomization, and returns the work of rendering
// it, which may run beside others. It returns nil if there is none to do.
func (r *round) plan(k *Kustomization) cachedOutput {
	source := r.artifactOf(k)
	steps := finishing{
		Decrypts: k.decrypts(), Metadata: k.Spec.CommonMetadata, OmitSchemas: r.options.OmitSchemas,
		Variables: variablesOf(k, r.known.controller.strict, func(ref Ref) (content, bool) { return r.tree.content(ref, r.find) }),
	}
	if source == nil {
		k.Incomplete = true
		return nil
	}
	recipe := recipeOf(k)
	key := outputKey{buildKey{source, digestOf(recipe)}, digestOf(steps)}
	if r.outputs[key] == nil {
		r.outputs[key] = r.knownOutputs[key]
	}
	if r.outputs[key] != nil {
		return r.outputs[key]
	}

	if r.builds[key.build] == nil {
		r.builds[key.build] = &cachedBuild{builds: map[bool]*build{}}
	}
	cached, shared := r.builds[key.build], &r.buildContext
	r.outputs[key] = sync.OnceValue(func() *output {
		return cached.get(steps.Decrypts, func() *build { return shared.build(source, recipe, steps.Decrypts) }).finish(steps)
	})
	return r.outputs[key]
}
