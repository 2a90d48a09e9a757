// Package tree renders a repository as Flux would, in memory and offline, from
// a cluster's path through every Kustomization that it leads to.
//
// [Clusters] finds the cluster paths, and [Render] renders one. The [Tree] has
// the objects, with the file and line of each, and answers what the cluster
// needs: [Tree.KeySecrets], [Tree.Ciphertext], [Tree.Releases], [Tree.Values].
//
// # What is rendered
//
// Sources are selected as by source-controller: ignore rules count, and
// symbolic links are left out. Builds, sops decryption and substitution follow
// kustomize-controller. A GitRepository with this repository's address and
// revision is this repository, whatever its name, as is what an
// ArtifactGenerator copies from it. ResourceSets are expanded for their static
// inputs. What starts Flux counts even if no Kustomization applies it: the
// cluster's flux-system folder, and a root that lies outside the cluster's folder.
//
// The result is the steady state. Whether an empty cluster can get there, in
// some order, is for the caller to judge.
//
// # What is not
//
// No program is run, and only Options.Fetch fetches anything. Other sources are
// External. These are left out with a [RemoteBase] or [NotRendered] problem:
//
//   - remote bases, and the submodules and includes that are not fetched;
//   - kustomize's deprecated vars, and plugin configurations that are
//     themselves transformed;
//   - patches that cannot be decrypted;
//   - files that an ArtifactGenerator merges or extracts;
//   - dynamic inputs of ResourceSets, and templates that call a function whose
//     result is not fixed by its arguments. The inputs' ids are stand-ins.
//
// # Limits
//
// Past a limit, the part in question is left out with a [TooLarge] problem.
//
//	repository     200,000 files and folders
//	file           16 MiB, 256 levels deep, 10,000 keys in one mapping,
//	               100,000 values from aliases
//	build          5,000 objects and folders, 128 MiB read
//	substitution   100,000 references and 4 MiB of values in one object
//	ResourceSet    5,000 permutations, 1,000,000 steps, 4 MiB of output
//	source         4 levels of includes and submodules
//	tree           5,000 Kustomizations, 32 levels deep, 100,000 objects
//
// Variables and sources are resolved in at most 16 rounds. Time is linear in
// the number of Kustomizations. Within one, it is linear in the objects too,
// unless the build needs them all at once, as replacements and plugins do. It
// is then kustomize's, which grows with the square of their number.
package tree
