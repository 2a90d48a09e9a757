//go:build !linux

package secrets

func createFile(path string, data []byte) error { return createViaTempFile(path, data) }
