package doctor

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/companion"
	"github.com/paddock-sandbox/paddock/internal/control"
	"github.com/paddock-sandbox/paddock/internal/scan"
)

// tryScanner has the companion find a made-up token.
func tryScanner() Finding {
	const name control.Name = "scanner"
	var secrets scan.Companion
	defer secrets.Close()
	matches, err := secrets.Find("probe", []byte("ghp_"+(rand.Text() + rand.Text())[:36]))
	if err = cmp.Or(secrets.Absent, err); err == nil && !slices.ContainsFunc(matches, func(m scan.Match) bool { return !m.Doubtful }) {
		err = errors.New("a made-up token was not found")
	}
	if err != nil {
		return Finding{Control: name, Grade: control.Absent, Detail: "changes are not scanned for secrets: " + err.Error(), Fix: "To have them scanned, " + companion.Fix}
	}
	return Finding{Control: name, OK: true, Grade: control.Advisory, Detail: "a made-up token was found"}
}
