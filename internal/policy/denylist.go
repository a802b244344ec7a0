package policy

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// The limits of the files that network.deny_files names.
const (
	maxDenyFileSize = 64 << 20
	// Names are looked up in a map, but patterns are tried one by one.
	mostListedPatterns = 10_000
)

func (n *Network) loadDenyFiles() error {
	for _, file := range n.DenyFiles {
		data, err := files.Read(file.Path, maxDenyFileSize)
		if err == nil {
			data, err = decodeText(data)
		}
		if err != nil {
			return file.Origin.Errorf("cannot read the deny list: %w", err)
		}
		n.listDigests = append(n.listDigests, Digest(data))
		if err := n.addDenyList(file.Path, string(data)); err != nil {
			return err
		}
	}
	return nil
}

// addDenyList reads lines of an address and its names, as in /etc/hosts, or of one pattern each.
// No error quotes a line: a project can name any file of the user's.
func (n *Network) addDenyList(name, contents string) error {
	if n.listed == nil {
		n.listed = map[string]Origin{}
	}
	origin := Origin{Source: name}
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(contents)) {
		origin.Line++
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		_, err := netip.ParseAddr(words[0])
		afterAddress := err == nil && len(words) > 1
		if afterAddress {
			words = words[1:]
		}
		for _, word := range words {
			if _, err := netip.ParseAddr(word); err == nil {
				word = bracketed(word)
			}
			host, err := ParseHost(word)
			switch host.Origin = origin; {
			case afterAddress && (err != nil && !strings.Contains(word, "*") || host.isLocalhost() || host.prefix.IsValid()):
				// Such lists start with localhost and 0.0.0.0, and what is no name cannot be looked up anyway.
			case err != nil || len(words) > 1 && !afterAddress:
				return origin.Errorf("a line of a deny list is an address and names, as in 0.0.0.0 example.com, or one host")
			case host.name != "" && !host.wildcard && !host.HasPort():
				n.listed[host.name] = origin
			case len(n.Deny) >= mostListedPatterns:
				return fmt.Errorf("%s: more than %d wildcards, ranges and ports; plain names have no such limit", name, mostListedPatterns)
			default:
				n.Deny = append(n.Deny, host)
			}
		}
	}
	return nil
}
