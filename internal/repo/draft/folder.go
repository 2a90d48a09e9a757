package draft

import "io/fs"

// Files lists the files under a folder. A missing folder has none.
func (d *Draft) Files(dir string) (files []string) {
	_ = fs.WalkDir(d.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, name)
		}
		return err
	})
	return files
}

// WithdrawFolder is Withdraw for a folder and all that it holds.
func (d *Draft) WithdrawFolder(dir string) error {
	for _, file := range d.Files(dir) {
		d.Delete(file)
	}
	defer delete(d.edits, dir) // Git has no folders to delete.
	return d.Withdraw(dir)
}
