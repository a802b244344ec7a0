package audit

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const (
	payloadType    = "application/vnd.in-toto+json"
	largestReceipt = 64 << 20
	mostSignatures = 16
)

// ErrNotReceipt marks a file that does not hold a receipt.
var ErrNotReceipt = errors.New("the receipt is damaged")

// Receipt is a DSSE envelope that has been opened. Nothing in it is to be believed before SignedBy.
type Receipt struct {
	Statement
	// Envelope is the file.
	Envelope []byte
	// KeyID is a hint at the signer.
	KeyID string

	payload    []byte
	signatures [][]byte
}

// signedDigest hashes DSSE's pre-authentication encoding.
func signedDigest(payload []byte) []byte {
	sum := sha256.Sum256(append(fmt.Appendf(nil, "DSSEv1 %d %s %d ", len(payloadType), payloadType, len(payload)), payload...))
	return sum[:]
}

// sign gives the envelope of a statement, as one line.
func (k *Key) sign(statement []byte) ([]byte, error) {
	signature, err := ecdsa.SignASN1(rand.Reader, k.private, signedDigest(statement))
	// DSSE has readers ignore a field that they do not know, such as the version.
	out := fmt.Appendf(nil, `{"version":%d,"payloadType":"%s","payload":"`, version, payloadType)
	out = base64.StdEncoding.AppendEncode(out, statement)
	return fmt.Appendf(out, `","signatures":[{"keyid":"%s","sig":"%s"}]}`+"\n", k.Public().ID(), base64.StdEncoding.EncodeToString(signature)), err
}

// ReadReceipt opens the receipt in a folder. If there is none, the error is os.ErrNotExist.
func ReadReceipt(folder string) (*Receipt, error) {
	data, err := files.Read(filepath.Join(folder, ReceiptFile), largestReceipt)
	if err != nil {
		return nil, err
	}
	return parseReceipt(data)
}

func parseReceipt(data []byte) (*Receipt, error) {
	var envelope struct {
		Version              int
		PayloadType, Payload string
		Signatures           []struct{ KeyID, Sig string }
	}
	if json.Unmarshal(withoutMark(data), &envelope) != nil || envelope.PayloadType != payloadType || len(envelope.Signatures) > mostSignatures {
		return nil, fmt.Errorf("%w: it is not a DSSE envelope of an in-toto statement", ErrNotReceipt)
	}
	if !hasOnePayload(withoutMark(data)) {
		return nil, fmt.Errorf("%w: other tools may read another payload in it", ErrNotReceipt)
	}
	if envelope.Version > version {
		return nil, newerError("the receipt", envelope.Version)
	}
	r := &Receipt{Envelope: data, payload: decodeBase64(envelope.Payload)}
	for _, signature := range slices.Backward(envelope.Signatures) {
		r.KeyID, r.signatures = signature.KeyID, append(r.signatures, decodeBase64(signature.Sig))
	}
	if json.Unmarshal(r.payload, &r.Statement) != nil || r.Type != statementType || r.PredicateType != predicateType {
		return nil, fmt.Errorf("%w: its payload is not a statement of Paddock's", ErrNotReceipt)
	}
	return r, nil
}

// hasOnePayload guards against an envelope in which we check one statement and jq shows another.
// Package json takes a key's last use, in any letter case.
func hasOnePayload(envelope []byte) bool {
	var uses []string
	members := json.NewDecoder(bytes.NewReader(envelope))
	for _, err := members.Token(); err == nil && members.More(); err = members.Decode(new(json.RawMessage)) {
		token, _ := members.Token()
		if key, _ := token.(string); strings.EqualFold(key, "payload") {
			uses = append(uses, key)
		}
	}
	return slices.Equal(uses, []string{"payload"})
}

// decodeBase64 takes either alphabet, as DSSE requires. It gives nothing for anything else.
func decodeBase64(s string) []byte {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(s, "-_") {
		encoding = base64.RawURLEncoding
	}
	data, err := encoding.DecodeString(strings.TrimRight(s, "="))
	if err != nil {
		return nil
	}
	return data
}

// SignedBy reports whether a key signed the statement.
func (r *Receipt) SignedBy(key PublicKey) bool {
	digest := signedDigest(r.payload)
	return slices.ContainsFunc(r.signatures, func(signature []byte) bool { return ecdsa.VerifyASN1(key.key, digest, signature) })
}

// HasReceipt reports whether the record in a folder has been sealed.
func HasReceipt(folder string) bool { return files.Exists(filepath.Join(folder, ReceiptFile)) }
