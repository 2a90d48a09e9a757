package tree

// The package comment documents these.
const (
	maxEntries        = 200_000
	maxFileSize       = 16 << 20
	maxEncryptedSize  = 5 << 20 // kustomize-controller's own
	maxDepth          = 256
	maxKeys           = 10_000
	maxAliasGrowth    = 100_000
	maxBuildSize      = 5_000
	maxBuildBytes     = 128 << 20
	maxKustomizations = 5_000
	maxObjects        = 100_000
	maxNesting        = 32
	maxReferences     = 100_000
	maxIncludes       = 4
	maxRounds         = 16
	maxExpansion      = 4 << 20
	maxTemplateSteps  = 1_000_000
)

// maxParsedBytes is how much a build reads before it shelves its documents.
const maxParsedBytes = 1 << 20
