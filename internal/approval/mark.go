package approval

import (
	"crypto/rand"
	"os"
	"path/filepath"
)

// Mark gives the user's own phrase, which each true prompt shows and no sandbox can read. The first call makes it.
func Mark(stateFolder string) (string, error) {
	// A link is made whole or not at all, whoever else is making it.
	path := filepath.Join(stateFolder, "mark")
	if err := os.Symlink(newMark(), path); err != nil && !os.IsExist(err) {
		return "", err
	}
	return os.Readlink(path)
}

func newMark() string {
	const consonants, vowels = "bdfghjklmnprstvz", "aeio"
	var random [4]byte
	_, _ = rand.Read(random[:])
	var mark []byte
	for i, bits := range random {
		if i == len(random)/2 {
			mark = append(mark, '-')
		}
		mark = append(mark, consonants[bits&15], vowels[bits>>4&3])
	}
	return string(mark)
}
