package audit

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// TamperedError says how a record, its receipt or its files differ from what was signed.
type TamperedError struct{ How string }

func (e *TamperedError) Error() string { return e.How }

// Tampered makes a TamperedError.
func Tampered(format string, args ...any) error { return &TamperedError{fmt.Sprintf(format, args...)} }

// ErrConverted is for a record that is no copy, and that would be added to by its offsets.
var ErrConverted error = &TamperedError{"the record was saved by another program, with CRLF or a byte-order mark"}

// ErrOtherKey marks a receipt that names another key than the one that it is checked with.
var ErrOtherKey error = &TamperedError{"the receipt is not signed by the key"}

// ErrUnsigned is Verify's answer for a whole chain that has no end and no receipt.
var ErrUnsigned = errors.New("the record has no receipt")

// Checked is a record that matches its receipt.
type Checked struct {
	Receipt *Receipt
	// Extending means that an apply, undo or discard was cut short while it was being added.
	Extending bool
	// Converted means that the file matches only without its byte-order mark and carriage returns.
	Converted bool
	folder    string
	chain     chain
}

// Verify checks the receipt in a folder against a key, and the record against the receipt.
// see, which may be nil, gets each event before it is known whether all is well.
func Verify(folder string, key PublicKey, see func(*Event)) (Checked, error) {
	receipt, err := ReadReceipt(folder)
	switch {
	case files.Missing(err):
		return Checked{}, CheckUnsigned(folder)
	case errors.Is(err, ErrNotReceipt):
		return Checked{}, Tampered("%v", err)
	case err != nil:
		return Checked{}, err
	case !receipt.SignedBy(key) && receipt.KeyID != key.ID():
		return Checked{}, fmt.Errorf("%w %.16s; it names the key %.16s", ErrOtherKey, key.ID(), receipt.KeyID)
	case !receipt.SignedBy(key):
		return Checked{}, Tampered("the receipt does not match its signature: it was edited or forged")
	}
	signed, sandbox := receipt.Predicate.Record, ""
	walked, err := walk(folder, &signed, func(e *Event) {
		if e.Seq == 1 {
			sandbox = e.Sandbox
		}
		if see != nil {
			see(e)
		}
	})
	extending := walked.more && readExtension(folder, key).explains(folder, signed.Bytes)
	switch {
	case files.Missing(err):
		err = Tampered("the record was removed")
	case errors.Is(err, ErrNewer) && receipt.Predicate.Version <= version:
		err = Tampered("line 1 was edited")
	case err != nil:
	case sandbox != "" && sandbox != receipt.Predicate.Sandbox:
		err = Tampered("the receipt is that of the sandbox %s, and the record that of %s", receipt.Predicate.Sandbox, sandbox)
	case walked.Lines < signed.Lines:
		err = Tampered("the record was cut short: it has %d whole lines, and %d were signed", walked.Lines, signed.Lines)
	case walked.Tip != signed || !slices.Contains(receipt.Subject, Subject{RecordFile, Digests{walked.digest()}}):
		err = Tampered("line %d is not the one that was signed: it was edited, or the chain was rewritten up to there", signed.Lines)
	case walked.more && !extending:
		err = Tampered("the record was extended: all from line %d on was not signed", signed.Lines+1)
	}
	if err != nil {
		return Checked{}, err
	}
	return Checked{Receipt: receipt, Extending: extending, Converted: walked.converted, folder: folder, chain: walked.chain}, nil
}

// CheckUnsigned checks a record that has no receipt. The best that it can give is ErrUnsigned.
func CheckUnsigned(folder string) error {
	ended := false
	_, err := walk(folder, nil, func(e *Event) { ended = ended || e.Kind == End })
	switch {
	case err != nil:
		return err
	case ended:
		return Tampered("the receipt was removed: the record has an end, which is only written with one")
	}
	return ErrUnsigned
}

type walked struct {
	chain
	// torn counts the bytes after the last whole line. more says that there is anything after the signed lines.
	torn int
	more bool
	// converted is the Reader's.
	converted bool
}

// walk follows the chain to its end or, if there is a signed tip, to that.
func walk(folder string, signed *Tip, see func(*Event)) (walked, error) {
	w := walked{chain: newChain()}
	r, err := OpenReader(folder)
	if err != nil {
		return w, err
	}
	defer r.Close()
	for {
		line, err := r.Line()
		if signed != nil && w.Lines == signed.Lines {
			w.more = !errors.Is(err, io.EOF) || r.torn > 0
			return w, nil
		}
		var e Event
		if err == nil {
			e, err = r.Decode(line)
		}
		switch {
		case errors.Is(err, io.EOF):
			w.torn = r.torn
			return w, nil
		case errors.Is(err, ErrDamaged):
			return w, Tampered("%v", err)
		case err != nil:
			return w, err
		case e.Seq != r.Number || e.Prev != w.Hash:
			return w, explainBreak(r, line, e, w.Hash, signed)
		}
		w.advance(line)
		w.converted = r.converted
		see(&e)
	}
}

// explainBreak tells from the lines that follow why a line does not fit the one before, whose hash is prev.
func explainBreak(r *Reader, line []byte, e Event, prev string, signed *Tip) error {
	number, hash := r.Number, Digest(line)
	// vouched says that the next line, or the receipt, holds this line's hash.
	vouched, moved := signed != nil && signed.Hash == hash, false
	for !moved {
		line, err := r.Line()
		if err != nil {
			break
		}
		later, _ := Decode(line)
		vouched, moved = vouched || later.Prev == hash, later.Seq == number
		if e.Seq == number {
			break
		}
	}
	switch {
	case e.Seq == number && vouched && number > 1:
		return Tampered("line %d was edited", number-1)
	case e.Seq == number || e.Prev == prev:
		return Tampered("line %d was edited", number)
	case e.Seq < number:
		return Tampered("line %d was put in: it holds event %d", number, e.Seq)
	case moved:
		return Tampered("the lines were reordered: line %d holds event %d, and event %[1]d is at line %[3]d", number, e.Seq, r.Number)
	case e.Seq == number+1:
		return Tampered("line %d was dropped", number)
	}
	return Tampered("lines %d to %d were dropped", number, e.Seq-1)
}
