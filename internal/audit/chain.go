package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"time"
)

// Tip is where a record ends.
type Tip struct {
	Lines int64 `json:"lines"`
	Bytes int64 `json:"bytes"`
	// Hash is the SHA-256 of the last line, with its newline.
	Hash string `json:"last_line_sha256"`
}

// chain links lines.
type chain struct {
	Tip
	// whole is the SHA-256 of all lines.
	whole hash.Hash
}

func newChain() chain { return chain{whole: sha256.New()} }

// link completes an event as the next one, and gives its line, for which it reuses a buffer.
func (c *chain) link(buffer []byte, e *Event, now time.Time) []byte {
	e.Version, e.Seq, e.Time, e.Prev = 0, c.Lines+1, now, c.Hash
	if e.Seq == 1 {
		e.Version = version
	}
	if e.Source == "" {
		e.Source = Host
	}
	w := encoder{buffer[:0]}
	w.event("", e)
	return append(w.out, '\n')
}

func (c *chain) advance(line []byte) {
	c.Lines, c.Bytes, c.Hash = c.Lines+1, c.Bytes+int64(len(line)), Digest(line)
	c.whole.Write(line)
}

func (c *chain) digest() string { return hex.EncodeToString(c.whole.Sum(nil)) }

// Digest gives the SHA-256 of some bytes, as sha256sum prints it.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
