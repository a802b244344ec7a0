package trust

import (
	"bytes"
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"io"
	"strconv"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// A JKS file is a magic number and a version, a count, the entries, and a SHA-1 digest that starts
// with the password. Every Java reads it, whatever its own store's format.
const (
	jksStart      = "\xfe\xed\xfe\xed\x00\x00\x00\x02"
	jksHeaderSize = len(jksStart) + 4
	// jksDigestStart is the usual password, in UTF-16, and the format's fixed salt.
	jksDigestStart = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"
)

// writeJavaStore writes a store with some certificates added. Its own entries are copied unread,
// which is quick; a store that needs a password gives way to the system's bundle.
func (h Host) writeJavaStore(to io.Writer, path string, added [][]byte) error {
	var entries []byte
	var count uint32
	data, release := view(path)
	defer release()
	if bytes.HasPrefix(data, []byte(jksStart)) && len(data) >= jksHeaderSize+sha1.Size {
		count, entries = binary.BigEndian.Uint32(data[len(jksStart):]), data[jksHeaderSize:len(data)-sha1.Size]
	} else if own := unencryptedCertificates(data); len(own) > 0 {
		added = append(own, added...)
	} else if len(h.bundles) > 0 {
		system, err := readCertificates(h.bundles[0])
		if err != nil {
			return err
		}
		added = append(system, added...)
	}
	var tail []byte
	for i, der := range added {
		tail = appendTrusted(tail, "paddock-"+strconv.Itoa(i), der)
	}
	digest := sha1.New()
	digest.Write([]byte(jksDigestStart))
	for _, part := range [][]byte{binary.BigEndian.AppendUint32([]byte(jksStart), count+uint32(len(added))), entries, tail} {
		if _, err := io.MultiWriter(to, digest).Write(part); err != nil {
			return err
		}
	}
	_, err := to.Write(digest.Sum(nil))
	return err
}

// view maps a file, which at each start is a good deal quicker than reading it. It gives nil if it cannot.
func view(path string) (data []byte, release func()) {
	if file, err := files.Open(path); err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() <= maxStoreSize {
			data, _ = syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED)
		}
	}
	return data, func() { _ = syscall.Munmap(data) }
}

// unencryptedCertificates gives those of a PKCS #12 store without a password, as Java has since
// version 18. Each follows the identifier 1.2.840.113549.1.9.22.1.
func unencryptedCertificates(store []byte) (certificates [][]byte) {
	const identifier = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"
	for {
		_, rest, found := bytes.Cut(store, []byte(identifier))
		if !found {
			return certificates
		}
		var der []byte
		var err error
		if store, err = asn1.UnmarshalWithParams(rest, &der, "explicit,tag:0"); err != nil {
			return nil
		}
		certificates = append(certificates, der)
	}
}

func appendTrusted(entries []byte, alias string, der []byte) []byte {
	const trustedCertificate = 2
	order := binary.BigEndian
	word := func(to []byte, s string) []byte { return append(order.AppendUint16(to, uint16(len(s))), s...) }
	entries = word(order.AppendUint32(entries, trustedCertificate), alias)
	entries = word(order.AppendUint64(entries, uint64(time.Now().UnixMilli())), "X.509")
	return append(order.AppendUint32(entries, uint32(len(der))), der...)
}
