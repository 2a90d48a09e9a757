package hosts

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	_ "embed"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/uuid"
)

var (
	//go:embed image/card.txt
	cardFiles []byte
	//go:embed image/intercept.c
	interceptSource []byte
)

const cardFolders = "dev etc/alternatives etc/sudoers.d etc/systemd/system/multi-user.target.wants home/pi mnt opt proc root run sys tmp usr/local/bin var/lib var/log var/tmp"

// writeCard replaces the host's files with those of a new image, and returns its host key.
func (h *Host) writeCard(spec Spec) (ssh.PublicKey, error) {
	old, err := fs.ReadDir(h.root.FS(), ".")
	for _, entry := range old {
		err = errors.Join(err, h.root.RemoveAll(entry.Name()))
	}
	for folder := range strings.FieldsSeq(cardFolders) {
		err = errors.Join(err, h.root.MkdirAll(folder, 0o755))
	}
	for _, link := range []string{"bin", "sbin", "lib", "lib64"} {
		err = errors.Join(err, h.root.Symlink("usr/"+link, link))
	}
	for _, file := range txtar.Parse(cardFiles).Files {
		err = errors.Join(err, write(h.root, file.Name, string(file.Data), 0o644))
	}
	hash, hashErr := bcrypt.GenerateFromPassword([]byte(h.Password), bcrypt.MinCost)
	edKey, ecKey := newKey(ssh.KeyAlgoED25519), newKey(ssh.KeyAlgoECDSA256)
	return edKey.PublicKey(), errors.Join(err, hashErr,
		h.root.Chmod(".", 0o755), h.root.Chmod("tmp", 0o777|fs.ModeSticky), h.root.Chmod("var/tmp", 0o777|fs.ModeSticky),
		write(h.root, "etc/shadow", fmt.Sprintf("root:*:20000::::::\npi:%s:20000::::::\n", hash), 0o600),
		write(h.root, "etc/machine-id", strings.ReplaceAll(string(uuid.NewUUID()), "-", "")+"\n", 0o444),
		write(h.root, "etc/ssh/ssh_host_ed25519_key", string(edKey.pem), 0o600),
		write(h.root, "etc/ssh/ssh_host_ecdsa_key", string(ecKey.pem), 0o600),
		h.writeSettings(nil, spec))
}

// writeSettings writes the files that follow from a Spec, or only those in which it differs from an earlier one.
func (h *Host) writeSettings(earlier *Spec, spec Spec) (err error) {
	for name, text := range h.settings(spec) {
		if earlier == nil || h.settings(*earlier)[name] != text {
			err = errors.Join(err, write(h.root, name, text, 0o644))
		}
	}
	return err
}

func (h *Host) settings(spec Spec) map[string]string {
	fstab := "PARTUUID=5e3da3da-01 /boot/firmware vfat defaults 0 2\nPARTUUID=5e3da3da-02 / ext4 defaults,noatime 0 1\n"
	return map[string]string{
		"etc/hostname":                  cmp.Or(spec.Name, fmt.Sprint("pi", h.number)) + "\n",
		"etc/fstab":                     fstab + when(spec.mountedDisk() != "", "LABEL=data "+spec.DataDisk+" ext4 defaults,nofail 0 2\n"),
		"etc/sudoers.d/010_pi-nopasswd": when(!spec.SudoPassword, "pi ALL=(ALL) NOPASSWD: ALL\n"),
		"home/pi/.ssh/authorized_keys":  when(!spec.NoKey, h.fleet.publicKey()),
	}
}

func (f *Fleet) publicKey() string { return string(ssh.MarshalAuthorizedKey(f.key.PublicKey())) }

// moveDataDisk puts the data disk's files at a mount point, or takes them away if it is empty. They
// really lie in the root folder, since pods see that folder and not the mounts of the host's jail.
func (h *Host) moveDataDisk(mountPoint string) error {
	own, err := os.OpenRoot(h.dir)
	if err != nil {
		return err
	}
	defer func() { _ = own.Close() }()
	h.mu.Lock()
	defer h.mu.Unlock()
	if at := path.Join("root", h.diskAt); h.diskAt != "" {
		err = errors.Join(own.Rename(at, "disk"), own.Rename("covered", at))
	}
	if at := path.Join("root", mountPoint); mountPoint != "" {
		err = errors.Join(err, own.MkdirAll("disk", 0o755), own.MkdirAll(at, 0o755), own.Rename(at, "covered"), own.Rename("disk", at))
	}
	h.diskAt = mountPoint
	return err
}

// readStored is ReadFile that also looks on the data disk while that is not mounted.
func (h *Host) readStored(name string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	onDisk, below := strings.CutPrefix(name, h.spec.DataDisk+"/")
	disk, err := os.OpenRoot(filepath.Join(h.dir, "disk"))
	if err != nil {
		return h.ReadFile(name)
	}
	defer func() { _ = disk.Close() }()
	text, _ := disk.ReadFile(onDisk)
	return cmp.Or(h.ReadFile(name), when(below, string(text)))
}

// buildUsr makes what hosts have in /usr beyond this machine's files.
func buildUsr(dir string) (err error) {
	for _, folder := range []string{"bin", "sbin", "lib/lab"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(dir, folder), 0o755))
	}
	// The lab stands in for these by name, so any program can hold their place.
	for name := range strings.FieldsSeq("bin/systemctl bin/journalctl bin/timedatectl sbin/reboot sbin/shutdown lib/lab/" + k3sProgram) {
		err = errors.Join(err, os.Symlink("/usr/bin/true", filepath.Join(dir, name)))
	}
	gcc := exec.Command("gcc", "-shared", "-fPIC", "-o", filepath.Join(dir, "lib/lab/intercept.so"), "-x", "c", "-")
	gcc.Env, gcc.Stdin = ownEnv, bytes.NewReader(interceptSource)
	if out, err := gcc.CombinedOutput(); err != nil {
		return fmt.Errorf("gcc: %w\n%s", err, out)
	}
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "lib/lab/kubectl"), nil, 0o600))
}

type keyPair struct {
	ssh.Signer
	pem []byte
}

// newKey makes an Ed25519 or ECDSA key, which cannot fail.
func newKey(algorithm string) keyPair {
	var private crypto.Signer
	if algorithm == ssh.KeyAlgoED25519 {
		_, private, _ = ed25519.GenerateKey(rand.Reader)
	} else {
		private, _ = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	signer, _ := ssh.NewSignerFromKey(private)
	block, _ := ssh.MarshalPrivateKey(private, "")
	return keyPair{signer, pem.EncodeToMemory(block)}
}

// write goes through an os.Root, so that no link that a host has made leads to this machine's files.
func write(root *os.Root, name, text string, mode fs.FileMode) error {
	return errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.WriteFile(name, []byte(text), mode), root.Chmod(name, mode))
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
