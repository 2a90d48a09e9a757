package bootstrap

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/pilotlight-sh/pilotlight/internal/repo/draft"
	"github.com/pilotlight-sh/pilotlight/internal/repo/rekey"
	"github.com/pilotlight-sh/pilotlight/internal/repo/tree"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// ListSecretsOptions are the options of ListSecrets.
type ListSecretsOptions struct {
	// Without a URL, the working copy around the current folder is read. A Path
	// keeps to the files that this cluster reads, or has in its folder.
	Repository RepositoryOptions
	Keys       KeyOptions
	Events     func(Event)
}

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

// ListSecrets lists a repository's encrypted files. It needs no cluster and no key.
func ListSecrets(ctx context.Context, opts ListSecretsOptions) ([]SecretFile, error) {
	listed := []SecretFile{}
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	only, err := parseFolder("--path", opts.Repository.Path)
	if err != nil {
		return listed, err
	}
	if only == "" {
		opts.Repository.Path = "." // The repository need not define a cluster.
	}
	repository, err := openChecked(ctx, CheckOptions{Repository: opts.Repository, Keys: opts.Keys, Events: opts.Events})
	if err != nil {
		return listed, err
	}
	defer repository.close()

	files, clusters := rekey.Find(repository.files), tree.Clusters(repository.files)
	if only != "" {
		if err := oneOf("--path", only, clusters...); err != nil && len(clusters) > 0 {
			return listed, err
		}
		read := namesOf(ciphertextOf(repository.files, only))
		files = slices.DeleteFunc(files, func(file rekey.File) bool { return !draft.Within(only, file.Name) && !slices.Contains(read, file.Name) })
	}
	var keys secrets.Keyring
	if len(files) > 0 {
		atHand := newCheckKeys(ctx, opts.Keys, repository.narrator)
		for _, cluster := range union(clusters, repository.paths) {
			keys = keys.Merge(atHand.of(cluster)())
		}
	}
	for _, file := range files {
		_, err := keys.DecryptUnverified(file.Data, file.Format)
		readable := append([]string{}, secrets.Readable(file.Data).Keys...)
		if len(readable) > 0 {
			repository.warn("sops has left values of "+file.Name+" in the clear ("+strings.Join(readable, ", ")+")", "`pilotlight check` says how to mend it")
		}
		listed = append(listed, SecretFile{file.Name, append([]string{}, file.Recipients...), file.OtherKeys, err == nil, readable})
	}
	for _, config := range rekey.Configs(repository.files) {
		data, _ := fs.ReadFile(repository.files, config) // What cannot be read has no rules.
		for _, number := range secrets.RulesExposingSecrets(data) {
			repository.warn(fmt.Sprintf("under rule %d of %s, the sops program leaves the data or stringData of a Secret in the clear", number, config),
				"`pilotlight check` says how to mend it")
		}
	}
	return listed, nil
}
