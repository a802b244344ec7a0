package audit

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// Resume takes over the record of a supervisor that died, so that it can be sealed. It drops a torn last
// line, and refuses a broken chain. written counts the changes that a Seal which was cut short has left.
func Resume(folder string) (l *Log, written int, err error) {
	var account Account
	walked, err := walk(folder, nil, func(e *Event) {
		switch account.note(e); e.Kind {
		case Loss:
			account.Lost += e.Count
		case Change:
			written++
		default:
		}
	})
	if err == nil && walked.converted {
		err = ErrConverted
	}
	if err == nil && account.Sandbox == "" {
		err = errors.New("the record has lost its first line")
	}
	if err == nil {
		l, err = open(folder, 0, Options{})
	}
	if err != nil {
		return nil, 0, err
	}
	l.chain, l.account, l.ragged = walked.chain, account, walked.torn > 0
	reason := "the supervisor died before it signed the record"
	if l.ragged {
		reason += fmt.Sprintf("; a torn last line of %d bytes was dropped", walked.torn)
	}
	l.Add(Event{Kind: Recovery, Reason: reason})
	return l, written, nil
}

// Seal adds the changes, apart from those written already, and the end. Then it closes the log, and writes the receipt.
func (l *Log) Seal(changes []Event, written int, end Event, key *Key) error {
	err := os.ErrClosed
	l.whileOpen(func() {
		digest := sha256.New()
		for i, change := range changes {
			l.options.Redactor.clean(&change)
			fmt.Fprintf(digest, "%s %s %s%s %s\x00", change.Name, change.Mode, change.Digest, change.Commit, change.Path)
			if i >= written {
				l.write(&change)
			}
		}
		l.account.Changes, l.account.ChangesDigest = int64(len(changes)), hex.EncodeToString(digest.Sum(nil))
		l.countLosses()
		err = errors.Join(l.sign(end, key), l.close())
	})
	return err
}

func (l *Log) sign(end Event, key *Key) error {
	before := l.chain.Bytes
	if l.account.Cause == "" {
		if err := l.append(&end, time.Now()); err != nil {
			return err
		}
		l.account.note(&end)
	}
	l.account.Record = l.chain.Tip
	envelope, err := key.sign(l.account.statement(l.chain.digest()))
	if err == nil {
		err = files.Replace(filepath.Join(l.folder, ReceiptFile), envelope, files.Unsynced)
	}
	if err != nil {
		// An end with no receipt would look as if somebody had removed the receipt.
		l.chain.Bytes, l.ragged = before, true
		return cmp.Or(err, l.trim())
	}
	return nil
}
