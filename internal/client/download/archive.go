package download

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
)

const maxUnpacked = 256 << 20

// Untar unpacks a gzipped tar in memory. As Flux does, it keeps only regular
// files, and refuses a name that leaves the archive.
func Untar(archive []byte) (fs.FS, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, errors.New("it is not a gzipped tar")
	}
	entries, files, size := tar.NewReader(http.MaxBytesReader(nil, unzipped, maxUnpacked)), map[string][]byte{}, int64(0)
	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && entry.Typeflag == tar.TypeReg {
			name := path.Clean(entry.Name)
			if !fs.ValidPath(name) {
				return nil, fmt.Errorf("the name %q leaves the archive", entry.Name)
			}
			// A sparse file is larger than the bytes that it takes.
			if size += min(entry.Size, maxUnpacked+1); size <= maxUnpacked {
				files[name], err = io.ReadAll(entries)
			}
		}
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || size > maxUnpacked {
			return nil, fmt.Errorf("it unpacks to more than %d MiB", maxUnpacked>>20)
		} else if err != nil {
			return nil, fmt.Errorf("it is not a gzipped tar: %w", err)
		}
	}
	return FS(files)
}

// FS gives files, by their names, that are safe for concurrent reads.
func FS(files map[string][]byte) (fs.FS, error) {
	packed, err := zipFiles(files, nil)
	if err != nil {
		return nil, err
	}
	return unzip(packed)
}

func zipFS(fsys fs.FS) ([]byte, error) {
	files, links := map[string][]byte{}, map[string]bool{}
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case entry.Type().IsRegular():
			files[name], err = fs.ReadFile(fsys, name)
		default:
			files[name], links[name] = nil, true
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return zipFiles(files, links)
}

// zipFiles does not compress: a zip is then an fs.FS that is read in place.
func zipFiles(files map[string][]byte, links map[string]bool) ([]byte, error) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Store}
		if links[name] {
			header.SetMode(fs.ModeSymlink)
		}
		file, err := archive.CreateHeader(header)
		if err == nil {
			_, err = file.Write(files[name])
		}
		if err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}

func unzip(packed []byte) (fs.FS, error) {
	return zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
}
