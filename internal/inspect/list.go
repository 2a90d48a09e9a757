package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/base/sets"
	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/internal/report"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// SecretFile is a file that sops has encrypted.
type SecretFile struct {
	File string `json:"file"`
	// Recipients are its age recipients.
	Recipients []string `json:"recipients"`
	// OtherKeys says that it also uses PGP, a key service or several key groups.
	OtherKeys bool `json:"otherKeys"`
	// Opens says that the keys at hand decrypt it.
	Opens bool `json:"opens"`
	// Readable names the values that sops has left in the clear.
	Readable []string `json:"readable"`
}

// ListSecrets keeps to the files that a cluster reads or has in its folder, if one is named.
func ListSecrets(ctx context.Context, opts Options) ([]SecretFile, error) {
	listed := []SecretFile{}
	only, err := flux.ParseFolder("--path", opts.Repository.Path)
	if err != nil {
		return listed, err
	}
	opts.Repository.Path = cmp.Or(only, ".") // The repository need not define a cluster.
	r, err := open(ctx, opts)
	if err != nil {
		return listed, err
	}
	defer r.close()

	files, clusters := rekey.Find(r.files), r.clusters()
	if only != "" {
		if err := report.OneOf("--path", only, clusters...); err != nil && len(clusters) > 0 {
			return listed, err
		}
		read := tree.NamesOf(tree.CiphertextOf(r.files, only))
		files = sets.Where(files, func(file rekey.File) bool { return tree.Within(only, file.Name) || slices.Contains(read, file.Name) })
	}
	var all secrets.Keyring
	if len(files) > 0 {
		atHand := newKeys(ctx, opts.Keys, opts.Events)
		for _, cluster := range sets.Union(clusters, r.paths) {
			all = all.Merge(atHand.of(cluster)())
		}
	}

	const hint = "`pilotlight check` says how to mend it"
	for _, file := range files {
		_, err := all.DecryptUnverified(file.Data, file.Format)
		readable := append([]string{}, secrets.Readable(file.Data).Keys...)
		if len(readable) > 0 {
			r.Warn("sops has left values of "+file.Name+" in the clear ("+strings.Join(readable, ", ")+")", hint)
		}
		listed = append(listed, SecretFile{file.Name, append([]string{}, file.Recipients...), file.OtherKeys, err == nil, readable})
	}
	for _, config := range rekey.Configs(r.files) {
		data, _ := fs.ReadFile(r.files, config) // What cannot be read has no rules.
		for _, number := range secrets.RulesExposingSecrets(data) {
			r.Warn(fmt.Sprintf("under rule %d of %s, the sops program leaves the data or stringData of a Secret in the clear", number, config), hint)
		}
	}
	return listed, nil
}
