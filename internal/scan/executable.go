package scan

import (
	"bytes"
	"encoding/binary"
	"path"
	"strings"
)

// formatOf names compiled code by its first bytes. Native code runs with no interpreter.
func formatOf(data []byte) (name string, native bool) {
	const peOffsetField, leastClassVersion = 0x3c, 45
	if len(data) < 8 {
		return "", false
	}
	switch string(data[:4]) {
	case "\x7fELF":
		return "ELF", true
	case "\xcf\xfa\xed\xfe", "\xce\xfa\xed\xfe", "\xfe\xed\xfa\xcf", "\xfe\xed\xfa\xce":
		return "Mach-O", true
	case "\xca\xfe\xba\xbe":
		if binary.BigEndian.Uint32(data[4:]) < leastClassVersion {
			return "Mach-O", true
		}
		return "Java", false
	case "\x00asm":
		return "WebAssembly", false
	}
	if bytes.HasPrefix(data, []byte("MZ")) && len(data) >= peOffsetField+4 && bytes.IndexByte(data[:peOffsetField+4], 0) >= 0 {
		return "Windows", true
	}
	return "", false
}

func (c *check) executable() {
	madeExecutable := c.New.Executable && (c.Old == nil || !c.Old.Executable)
	if c.Old != nil && c.New.Size <= MaxFile && bytes.Equal(c.Old.Data, c.New.Data) && !madeExecutable {
		return
	}
	format, native := formatOf(c.New.Data)
	switch extension := strings.ToLower(path.Ext(c.Path)); {
	case native:
		c.report(Executable, !c.Built, 0, "a compiled program or library ("+format+")")
	case format != "":
		c.report(Executable, notice, 0, "compiled code ("+format+")")
	case isOneOf(extension, ".jar .war .pyc .whl .apk") && isBinary(c.New.Data):
		c.report(Executable, notice, 0, "compiled or packed code ("+extension+")")
	case madeExecutable && bytes.HasPrefix(c.New.Data, []byte("#!")):
		c.report(Executable, notice, 1, "a new executable script")
	case madeExecutable:
		c.report(Executable, notice, 0, "marked as executable")
	}
}

// isOneOf looks for a word in a list that has spaces between its words.
func isOneOf(word, list string) bool {
	for candidate := range strings.FieldsSeq(list) {
		if candidate == word {
			return true
		}
	}
	return false
}
