package policy

import (
	"fmt"
	"strings"
)

// sharedServices take data from anyone with an account, or with none, and hand it to that person.
// The list is a sample. A domain stands for the names below it too.
const sharedServices = `
	pastebin.com paste.ee paste.rs dpaste.com dpaste.org hastebin.com termbin.com rentry.co sprunge.us ix.io 0x0.st
	transfer.sh file.io gofile.io catbox.moe tmpfiles.org wetransfer.com mega.nz
	webhook.site requestbin.com pipedream.net beeceptor.com ntfy.sh oastify.com interact.sh
	discord.com discordapp.com api.telegram.org hooks.slack.com
	github.com gitlab.com bitbucket.org codeberg.org
	docs.google.com drive.google.com script.google.com storage.googleapis.com dropbox.com dropboxapi.com s3.amazonaws.com`

// rentedDomains give a name below them to anyone. One such name is as good as its owner; a wildcard is not.
const rentedDomains = `
	ngrok.io ngrok.app ngrok-free.app trycloudflare.com loca.lt workers.dev pages.dev vercel.app netlify.app herokuapp.com
	fly.dev onrender.com run.app appspot.com web.app cloudfunctions.net amazonaws.com cloudfront.net on.aws
	azurewebsites.net blob.core.windows.net duckdns.org nip.io sslip.io`

// Advice warns of the ways by which a valid policy lets data reach strangers.
func (n Network) Advice() []string {
	var warnings []string
	if n.Mode == ModePublic {
		warnings = append(warnings, `the mode "public" lets the sandbox send what it can read to anyone`)
	}
	for _, host := range n.Allow {
		if _, denied := n.denies(Target{Name: host.name}); denied || !host.wildcard && n.Guards(Target{Name: host.name, Port: max(host.first, 443)}) {
			continue
		}
		if why := host.openToAll(); why != "" {
			warnings = append(warnings, fmt.Sprintf("%s: %s: %s, so the project can be sent to a stranger; "+
				"name a narrower host, or hold it to your own account with a [[secret]] or to reading with a [[network.rule]]", host.Origin, host, why))
		}
	}
	return warnings
}

func (h Host) openToAll() string {
	// The widest private range is fc00::/7.
	const fewestBits = 7
	if h.wildcard && !strings.Contains(h.name, ".") && !strings.Contains(" test internal local localhost lan corp home example ", " "+h.name+" ") ||
		h.prefix.IsValid() && h.prefix.Bits() < fewestBits {
		return "anyone can have a host in it"
	}
	for domain := range strings.FieldsSeq(sharedServices) {
		if h.spans(Host{name: domain}) || (Host{name: domain, wildcard: true}).spans(h) {
			return "anyone can write to " + domain
		}
	}
	for domain := range strings.FieldsSeq(rentedDomains) {
		if h.spans(Host{name: domain, wildcard: true}) {
			return "anyone can have a name below " + domain
		}
	}
	return ""
}
