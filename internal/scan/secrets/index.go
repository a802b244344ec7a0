package secrets

import (
	"bytes"
	"encoding/binary"
	"strings"
)

const (
	gramSize  = 4
	indexBits = 18
)

// index spares a search of the whole text for most of the rules' hundreds of keywords.
type index struct {
	lower []byte
	// grams has a bit set for each run of gramSize bytes in the text. Several share one.
	grams [1 << indexBits / 8]byte
}

func newIndex(lower []byte) *index {
	x := &index{lower: lower}
	for i := range len(lower) - gramSize + 1 {
		bit := bitOf(lower[i:])
		x.grams[bit/8] |= 1 << (bit % 8)
	}
	return x
}

func bitOf(gram []byte) uint32 {
	const goldenRatio = 0x9e3779b1
	return binary.LittleEndian.Uint32(gram) * goldenRatio >> (32 - indexBits)
}

func (x *index) contains(keyword string) bool {
	word := []byte(strings.ToLower(keyword))
	for i := range len(word) - gramSize + 1 {
		if bit := bitOf(word[i:]); x.grams[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return bytes.Contains(x.lower, word)
}
