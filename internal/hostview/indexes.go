package hostview

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/text"
)

// withoutCredentials gives a URL less its user and its query, or "" if it cannot tell where they are.
func withoutCredentials(address string) string {
	address = text.RedactURLs(address)
	parsed, err := url.Parse(address)
	// A stray "/", "?" or "#" in credentials makes their start look like the host.
	if err != nil || parsed.User != nil || parsed.Opaque != "" || strings.Contains(parsed.RawQuery+parsed.Fragment, "@") ||
		strings.Contains(parsed.Path, "@") && !strings.Contains(parsed.Host, ".") && parsed.Hostname() != "localhost" {
		return ""
	}
	address, _, _ = strings.Cut(address, "?")
	return address
}

// addPipIndexes writes a file, so that a project's environment can still override it.
func (b *builder) addPipIndexes() {
	paths := []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf", filepath.Join(b.Host.Home, ".pip/pip.conf"), filepath.Join(b.ConfigHome, "pip/pip.conf")}
	// As in pip, a named file takes the place of the user's, and the null device that of all.
	if named := os.Getenv("PIP_CONFIG_FILE"); named == os.DevNull {
		paths = nil
	} else if filepath.IsAbs(named) && files.Exists(named) {
		paths = append(paths[:2], named)
	}
	settings := readPipSettings(paths)
	var kept strings.Builder
	for _, key := range [][2]string{{"index-url", "PIP_INDEX_URL"}, {"extra-index-url", "PIP_EXTRA_INDEX_URL"}, {"trusted-host", "PIP_TRUSTED_HOST"}} {
		values := strings.Fields(cmp.Or(os.Getenv(key[1]), settings["install."+key[0]], settings["global."+key[0]]))
		for i, value := range values {
			if key[0] == "trusted-host" {
				values[i] = value[strings.LastIndexByte(value, '@')+1:]
			} else {
				values[i] = withoutCredentials(value)
			}
		}
		if values = slices.DeleteFunc(values, func(value string) bool { return value == "" }); len(values) > 0 {
			kept.WriteString(key[0] + " = " + strings.Join(values, " ") + "\n")
		}
	}
	if kept.Len() > 0 {
		b.HomeFiles[".config/pip/pip.conf"] = "[global]\n" + kept.String()
	}
}

// readPipSettings gives values by "SECTION.KEY". A value goes on in lines that are indented further.
func readPipSettings(paths []string) map[string]string {
	settings := map[string]string{}
	for _, path := range paths {
		data, _ := files.Read(path, maxSettingsFile)
		section, key, keyIndent := "", "", 0
		for raw := range strings.Lines(string(data)) {
			line, indent := strings.TrimSpace(raw), len(raw)-len(strings.TrimLeft(raw, " \t"))
			switch at := strings.IndexAny(line, "=:"); {
			case line == "" || line[0] == '#' || line[0] == ';':
			case key != "" && indent > keyIndent:
				settings[key] += " " + line
			case line[0] == '[':
				section, key = strings.Trim(line, "[]"), ""
			case at > 0:
				key, keyIndent = section+"."+strings.ReplaceAll(strings.ToLower(strings.TrimSpace(line[:at])), "_", "-"), indent
				settings[key] = line[at+1:]
			}
		}
	}
	return settings
}

// addMavenMirrors cuts the elements out of the text, which spares each start the loading of encoding/xml.
func (b *builder) addMavenMirrors() {
	data, _ := files.Read(filepath.Join(b.Host.Home, ".m2/settings.xml"), maxSettingsFile)
	var settings, kept strings.Builder
	for rest := string(data); rest != ""; {
		before, comment, _ := strings.Cut(rest, "<!--")
		settings.WriteString(before)
		_, rest, _ = strings.Cut(comment, "-->")
	}
	for _, mirror := range strings.Split(element(settings.String(), "mirrors"), "<mirror>")[1:] {
		id, address, of := element(mirror, "id"), withoutCredentials(element(mirror, "url")), element(mirror, "mirrorOf")
		// A property would have no value in the sandbox, and its value here may be a token.
		if address == "" || of == "" || strings.Contains(address, "${") || strings.ContainsAny(id+address+of, "<>") || element(mirror, "blocked") == "true" {
			continue
		}
		kept.WriteString("<mirror><id>" + cmp.Or(id, "default") + "</id><url>" + address + "</url><mirrorOf>" + of + "</mirrorOf></mirror>\n")
	}
	if kept.Len() > 0 {
		b.HomeFiles[".m2/settings.xml"] = "<settings><mirrors>\n" + kept.String() + "</mirrors></settings>\n"
	}
}

// element gives what is in the first element with a name, still escaped.
func element(document, name string) string {
	_, rest, _ := strings.Cut(document, "<"+name+">")
	inner, _, closed := strings.Cut(rest, "</"+name+">")
	if !closed {
		return ""
	}
	inner = strings.TrimSpace(inner)
	if raw, ok := strings.CutPrefix(inner, "<![CDATA["); ok {
		return strings.ReplaceAll(strings.TrimSpace(strings.TrimSuffix(raw, "]]>")), "&", "&amp;")
	}
	return inner
}
