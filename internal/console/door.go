package console

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/files"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

// door leads the browser that we start to the link with the token. Every user can read that browser's
// arguments, so they hold only a ticket, which is good once, and only from a socket of this user.
type door struct {
	ticket, link string
	isOpen       atomic.Bool
	next         http.Handler
}

func newDoor(link string, next http.Handler) *door {
	return &door{ticket: "/open/" + tenant.RandomHex(16), link: link, next: next}
}

func (d *door) openBrowser(address string) {
	program, _, _ := strings.Cut(os.Getenv("BROWSER"), ":")
	words := append(strings.Fields(cmp.Or(strings.TrimSpace(strings.ReplaceAll(program, "%s", "")), "xdg-open")), address+d.ticket)
	browser := exec.Command(words[0], words[1:]...)
	// Ctrl-C is for the console alone.
	browser.Dir, browser.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	d.isOpen.Store(true)
	if err := browser.Run(); err != nil {
		frontend.Say("cannot start a browser (%s: %v); open the link yourself", words[0], err)
	}
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case !strings.HasPrefix(r.URL.Path, "/open/"):
		d.next.ServeHTTP(w, r)
	case r.URL.Path == d.ticket && isFromUser(r) && d.isOpen.CompareAndSwap(true, false):
		w.Header().Set("Location", d.link)
		w.WriteHeader(http.StatusFound)
	default:
		// There the page asks for the token.
		http.Redirect(w, r, Path, http.StatusFound)
	}
}

// isFromUser looks the client's end of a connection up in the kernel's tables.
func isFromUser(r *http.Request) bool {
	const localField, remoteField, stateField, userField, established = 1, 2, 3, 7, "01"
	client, err := netip.ParseAddrPort(r.RemoteAddr)
	ours, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err != nil || ours == nil {
		return false
	}
	found := false
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		data, _ := files.ReadKernel(table)
		for line := range strings.Lines(string(data)) {
			f := strings.Fields(line)
			if len(f) > userField && f[stateField] == established &&
				strings.HasSuffix(f[localField], fmt.Sprintf(":%04X", client.Port())) && strings.HasSuffix(f[remoteField], fmt.Sprintf(":%04X", ours.Port)) {
				// Each one, since loopback has many addresses with those ports.
				if found = f[userField] == strconv.Itoa(os.Geteuid()); !found {
					return false
				}
			}
		}
	}
	return found
}
