package git

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/memory"
)

// maxBinaryInMemory is how much a clone holds of files that are no text. Most repositories have less.
const maxBinaryInMemory = 4 << 20

// spillingStorage keeps photos and the like out of memory, in a temporary file
// that has no name and is encrypted with a key that is never stored. Where there
// can be no such file, they stay in memory.
type spillingStorage struct {
	*memory.Storage
	binaryBytes int64

	// file is nil until it is needed. It is closed once no object refers to it.
	file   *os.File
	key    cipher.Block
	end    int64
	noFile bool
}

func newSpillingStorage() *spillingStorage { return &spillingStorage{Storage: memory.NewStorage()} }

// SetEncodedObject is called for each object of a download.
func (s *spillingStorage) SetEncodedObject(object plumbing.EncodedObject) (plumbing.Hash, error) {
	if object.Type() == plumbing.BlobObject && !s.noFile && isBinary(object) {
		if s.binaryBytes += object.Size(); s.binaryBytes > maxBinaryInMemory {
			spilled, err := s.spill(object)
			if s.noFile = err != nil; !s.noFile {
				object = spilled
			}
		}
	}
	return s.Storage.SetEncodedObject(object)
}

func isBinary(object plumbing.EncodedObject) bool {
	content, err := object.Reader()
	if err != nil {
		return false
	}
	start := make([]byte, 512)
	n, _ := io.ReadFull(content, start) // A shorter file is judged by what it has.
	return !strings.HasPrefix(http.DetectContentType(start[:n]), "text/")
}

func (s *spillingStorage) spill(object plumbing.EncodedObject) (*spilledBlob, error) {
	if s.file == nil {
		if err := s.open(); err != nil {
			return nil, err
		}
	}
	content, err := object.Reader()
	if err != nil {
		return nil, err
	}
	blob := &spilledBlob{file: s.file, key: s.key, hash: object.Hash(), offset: s.end, size: object.Size()}
	s.end += blob.size
	_, err = io.Copy(io.NewOffsetWriter(s.file, blob.offset), cipher.StreamReader{S: blob.keystream(), R: content})
	return blob, err
}

func (s *spillingStorage) open() (err error) {
	if s.key, err = aes.NewCipher([]byte(rand.Text()[:24])); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp("", "pilotlight-"); err != nil {
		return err
	}
	if err := os.Remove(s.file.Name()); err != nil {
		// Windows removes no open file.
		return errors.Join(err, s.file.Close(), os.Remove(s.file.Name()))
	}
	return nil
}

// spilledBlob is a plumbing.EncodedObject that can only be read.
type spilledBlob struct {
	file         *os.File
	key          cipher.Block
	hash         plumbing.Hash
	offset, size int64
}

// keystream is the blob's own, since no two start at one offset.
func (b *spilledBlob) keystream() cipher.Stream {
	counter := make([]byte, aes.BlockSize)
	binary.BigEndian.PutUint64(counter, uint64(b.offset))
	return cipher.NewCTR(b.key, counter)
}

func (b *spilledBlob) Reader() (io.ReadCloser, error) {
	return io.NopCloser(cipher.StreamReader{S: b.keystream(), R: io.NewSectionReader(b.file, b.offset, b.size)}), nil
}

func (b *spilledBlob) Hash() plumbing.Hash           { return b.hash }
func (b *spilledBlob) Size() int64                   { return b.size }
func (*spilledBlob) Type() plumbing.ObjectType       { return plumbing.BlobObject }
func (*spilledBlob) SetType(plumbing.ObjectType)     {}
func (*spilledBlob) SetSize(int64)                   {}
func (*spilledBlob) Writer() (io.WriteCloser, error) { return nil, errors.ErrUnsupported }
