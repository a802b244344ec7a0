package console

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/tenant"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// Command is paddock-server's subcommand for the user's own sandboxes.
func Command(args []string) error {
	var request tenant.ConsoleRequest
	if _, err := frontend.TakeOver(args, &request); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	// The page asks each second, and would have the same trouble told as often.
	var said sync.Map
	manager, err := frontend.OpenManager(request.Program, func(message string) {
		if _, before := said.LoadOrStore(message, true); !before {
			frontend.Say("%s", message)
		}
	})
	if err != nil {
		return err
	}
	endpoint, err := frontend.Listen(request.Listening, "")
	if err != nil {
		return err
	}
	address := endpoint.URL
	if scheme, _, _ := strings.Cut(address, "://"); request.Domain != "" {
		address = scheme + "://" + request.Domain
	}
	token, viewer := tenant.RandomHex(20), &local{manager: manager}
	handler := New(Config{Manager: manager, Names: NamesOf(request.Address, request.Domain), Fail: fail, Realm: "token",
		Enter: func(_ http.ResponseWriter, _ *http.Request, given string) (Viewer, func(), error) {
			if subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1 {
				return nil, nil, fleet.Refuse(http.StatusUnauthorized, "the token is missing or out of date; open the link that `paddock console` printed")
			}
			return viewer, func() {}, nil
		},
	})
	// After the #, it is sent to no server and stands in no log.
	link := Path + "#token=" + token
	door := newDoor(link, handler)
	server, stopped := endpoint.Serve(door)
	fmt.Println(address + link)
	frontend.Say("whoever has that link can answer requests and apply changes, until Ctrl-C ends the console")
	if request.Open && endpoint.Addr().(*net.TCPAddr).IP.IsLoopback() {
		go door.openBrowser(endpoint.URL)
	}
	select {
	case err = <-stopped:
		return err
	case <-ctx.Done():
	}
	// An apply under way is finished. A second signal ends it, and the next command completes it.
	stop()
	return server.Shutdown(context.Background())
}

// NamesOf gives the hosts of some addresses, which may have a port.
func NamesOf(addresses ...string) (names []string) {
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		names = append(names, strings.ToLower(cmp.Or(host, address)))
	}
	return names
}

// fail tells all, since the user's own paths are no secret from the user.
func fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if refusal := new(fleet.Error); errors.As(err, &refusal) {
		status = refusal.Status
	} else if errors.As(err, new(*http.MaxBytesError)) {
		status = http.StatusRequestEntityTooLarge
	}
	_ = web.Send(w, status, object{"code": status, "message": err.Error()})
}
