package tree

import (
	"bytes"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/pilotlight-sh/pilotlight/internal/flux"
	"github.com/pilotlight-sh/pilotlight/secrets"
)

// vault opens the ciphertext of one Kustomization, and keeps a list of it.
type vault struct {
	keys Decrypter
	// decrypts is set when the Kustomization asks for decryption.
	decrypts bool
	// decidesBuild is set when that makes a difference to kustomize.
	decidesBuild bool
	files        []EncryptedFile
}

// open returns the plaintext, if both the keys and the controller give it.
func (v *vault) open(file string, data []byte, format secrets.Format) ([]byte, bool) {
	envelope, _ := secrets.Inspect(data, format)
	entry := EncryptedFile{File: file, Recipients: envelope.Recipients, OtherKeys: envelope.OtherKeys, PGP: envelope.PGP, KeyServices: envelope.KeyServices}
	var plain []byte
	if v.keys != nil {
		var err error
		plain, err = v.keys.DecryptUnverified(data, format)
		entry.Opened = err == nil
	}
	v.files = mergeEncrypted(v.files, entry)
	return plain, entry.Opened && v.decrypts
}

func (v *vault) seen(file string) bool {
	return slices.ContainsFunc(v.files, func(other EncryptedFile) bool { return other.File == file })
}

// mergeEncrypted adds a file to a list. One that is there already counts as
// opened only if every part of it was.
func mergeEncrypted(files []EncryptedFile, file EncryptedFile) []EncryptedFile {
	i := slices.IndexFunc(files, func(other EncryptedFile) bool { return other.File == file.File })
	switch {
	case i < 0:
		return append(files, file)
	case !file.Opened:
		files[i] = file
	}
	return files
}

// hasMarker is the controller's test for a sops file.
func hasMarker(data []byte, format secrets.Format) bool {
	marker := `"mac": "ENC[`
	switch format {
	case secrets.YAML:
		marker = "mac: ENC["
	case secrets.Dotenv:
		marker = "sops_mac=ENC["
	case secrets.INI:
		marker = "[sops]"
	}
	return bytes.Contains(data, []byte(marker))
}

func formatOf(name string) secrets.Format {
	if strings.HasSuffix(name, ".dockerconfigjson") {
		return secrets.JSON
	}
	return secrets.FormatOf(name)
}

// decrypt opens an object that sops encrypted, or the sops files in a Secret.
func (v *vault) decrypt(o *Object, data []byte) {
	if strings.EqualFold(o.GetAnnotations()[flux.KustomizeGroup+"/decrypt"], "disabled") {
		return
	}
	if o.text("sops", "mac") == "" {
		if o.GetKind() == "Secret" && !o.Sealed {
			v.decryptValues(o)
		}
		return
	}
	if o.Sealed { // A sealed patch brought the metadata.
		return
	}
	o.Encrypted, o.Sealed = true, true
	if plain, ok := v.open(o.File, data, secrets.JSON); ok {
		o.Sealed = o.decode(plain) != nil
	}
}

func (v *vault) decryptValues(o *Object) {
	values, _ := o.Object["data"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		encoded, _ := values[key].(string)
		data, err := base64.StdEncoding.DecodeString(encoded)
		formats := []secrets.Format{formatOf(key), secrets.YAML, secrets.Dotenv, secrets.INI, secrets.JSON}
		i := slices.IndexFunc(formats, func(format secrets.Format) bool { return hasMarker(data, format) })
		if err != nil || i < 0 {
			continue
		}
		plain, ok := v.open(o.File, data, formats[i])
		if ok && formats[i] == secrets.YAML && formatOf(key) == secrets.JSON {
			plain, err = yaml.YAMLToJSON(plain)
		}
		if ok && err == nil {
			values[key] = base64.StdEncoding.EncodeToString(plain)
		}
		o.Encrypted, o.Sealed = true, o.Sealed || !ok
	}
}
