package s3server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/johannesboyne/gofakes3"
)

// disk keeps one bucket's objects as plain files. Unlike gofakes3's own backend
// for files it shows no object before it is whole, as S3 promises.
type disk struct {
	// Backend knows the buckets' names.
	gofakes3.Backend
	objects, uploads string
}

func (d disk) path(key string) string { return filepath.Join(d.objects, filepath.Clean("/"+key)) }

// tag stands for the checksum of a file, which would take long to read.
func tag(file fs.FileInfo) []byte {
	sum := sha256.Sum256(fmt.Append(nil, file.Size(), file.ModTime()))
	return sum[:16]
}

func (d disk) ListBucket(_ string, prefix *gofakes3.Prefix, _ gofakes3.ListBucketPage) (*gofakes3.ObjectList, error) {
	list := gofakes3.NewObjectList()
	return list, fs.WalkDir(os.DirFS(d.objects), ".", func(key string, entry fs.DirEntry, err error) error {
		var match gofakes3.PrefixMatch
		if err != nil || entry.IsDir() || !prefix.Match(key, &match) {
			return nil // What has just been deleted is not listed.
		}
		if match.CommonPrefix {
			list.AddPrefix(match.MatchedPart)
		} else if file, err := entry.Info(); err == nil {
			list.Add(&gofakes3.Content{Key: key, Size: file.Size(), ETag: gofakes3.FormatETag(tag(file)), LastModified: gofakes3.NewContentTime(file.ModTime())})
		}
		return nil
	})
}

func (d disk) HeadObject(bucket, key string) (*gofakes3.Object, error) {
	return d.GetObject(bucket, key, nil)
}

func (d disk) GetObject(_, key string, wanted *gofakes3.ObjectRangeRequest) (*gofakes3.Object, error) {
	info, err := os.Stat(d.path(key))
	if err != nil || info.IsDir() {
		return nil, gofakes3.KeyNotFound(key)
	}
	part, err := wanted.Range(info.Size())
	if err != nil {
		return nil, err
	}
	file, err := os.Open(d.path(key))
	if err != nil {
		return nil, gofakes3.KeyNotFound(key)
	}
	object := &gofakes3.Object{
		Name: key, Size: info.Size(), Hash: tag(info), Range: part, Contents: file,
		Metadata: map[string]string{"Last-Modified": info.ModTime().UTC().Format(http.TimeFormat)},
	}
	if part != nil {
		object.Contents = body{io.NewSectionReader(file, part.Start, part.Length), file}
	}
	return object, nil
}

// body reads from one place and closes another.
type body struct {
	io.Reader
	io.Closer
}

func (d disk) PutObject(_, key string, _ map[string]string, input io.Reader, size int64, _ *gofakes3.PutConditions) (result gofakes3.PutObjectResult, err error) {
	upload, err := os.CreateTemp(d.uploads, "")
	if err != nil {
		return result, err
	}
	defer func() { _ = os.Remove(upload.Name()) }()
	written, err := io.Copy(upload, input)
	if err = errors.Join(err, upload.Close(), os.MkdirAll(filepath.Dir(d.path(key)), 0o700)); err != nil {
		return result, err
	}
	if written != size {
		return result, gofakes3.ErrIncompleteBody
	}
	return result, os.Rename(upload.Name(), d.path(key))
}

func (d disk) DeleteObject(_, key string) (result gofakes3.ObjectDeleteResult, err error) {
	if err := os.Remove(d.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return result, err
	}
	return result, nil
}

func (d disk) DeleteMulti(bucket string, keys ...string) (result gofakes3.MultiDeleteResult, err error) {
	for _, key := range keys {
		if _, err := d.DeleteObject(bucket, key); err != nil {
			return result, err
		}
		result.Deleted = append(result.Deleted, gofakes3.ObjectID{Key: key})
	}
	return result, nil
}
