package policy

import (
	"errors"
	"slices"
	"strings"
	"unicode"
)

// The names of the isolations.
const (
	Container = "container"
	GVisor    = "gvisor"
	MicroVM   = "microvm"
	Docker    = "docker"
	Process   = "process"
	Wasm      = "wasm"
	// Pod is that of a cluster. No policy can name it.
	Pod = "pod"
)

// Isolations lists the names.
func Isolations() []string { return []string{Container, GVisor, MicroVM, Docker, Process, Wasm} }

// isAtLeast reports whether an isolation holds all that another does. Docker and Wasm are like
// no other: the one trusts an engine, and the other runs other programs.
func isAtLeast(isolation, other string) bool {
	ranks := []string{Process, Container, GVisor, MicroVM}
	rank := slices.Index(ranks, other)
	return isolation == other || rank >= 0 && slices.Index(ranks, isolation) > rank
}

// NoImage is the value of KeyImage that takes an earlier layer's image back.
const NoImage = "host"

func parseImage(value string) (string, error) {
	const longest = 512
	name := strings.TrimSpace(value)
	switch {
	case strings.EqualFold(name, NoImage):
		return NoImage, nil
	case name == "" || len(name) > longest || strings.HasPrefix(name, "-") || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }):
		return "", errors.New(`that is no image's name; write one such as debian:12, or "host" for none`)
	}
	return name, nil
}

// Uses tells whether a layer has set a key to something that needs doing, and where.
func (p Policy) Uses(key Key) (Origin, bool) {
	origin, asked := p.Asked(key)
	if name, isLimit := key.limit(); isLimit {
		return origin, asked && p.Limits.Of(name) != 0
	}
	switch key {
	case KeyImage:
		return origin, p.Image != ""
	case KeyRoot:
		return origin, p.Root
	case KeyNested:
		return origin, p.NestedNamespaces
	case KeyTrace:
		return origin, p.Record.Trace
	case KeyRule:
		for _, rule := range p.Network.Rules {
			if rule.Action != Deny {
				return rule.Host.Origin, true
			}
		}
		return origin, false
	case KeyMode:
		return origin, asked && p.Network.Mode != ModeAllowlist
	default:
		return origin, asked
	}
}
