package audit

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// StoreDerivedKey writes the key that a secret stands for, so that all who have the secret sign alike.
func StoreDerivedKey(path string, secret []byte) error {
	number, err := hkdf.Key(sha256.New, secret, nil, "paddock receipts", 32)
	if err == nil {
		// One number in four billion is no key.
		_, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), number)
	}
	if err != nil {
		return err
	}
	return files.Replace(path, []byte(keyStart+hex.EncodeToString(number)+keyEnd), files.Unsynced)
}

// Adopt signs a receipt that a supervisor elsewhere has made, if the record in a folder bears it out, and stores it there.
func Adopt(folder string, envelope []byte, sandbox string, key *Key) error {
	receipt, err := parseReceipt(envelope)
	if err != nil {
		return err
	}
	var account Account
	walked, err := walk(folder, nil, account.note)
	if told := receipt.Predicate; err == nil && (walked.Tip != told.Record || walked.torn > 0 || account.Sandbox != sandbox || told.Sandbox != sandbox) {
		err = Tampered("the record is not the one that its supervisor signed")
	}
	if err == nil {
		envelope, err = key.sign(receipt.payload)
	}
	if err != nil {
		return err
	}
	return files.Replace(filepath.Join(folder, ReceiptFile), envelope, files.Synced)
}
