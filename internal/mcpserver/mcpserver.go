// Package mcpserver is `paddock mcp`: one sandbox of a project, as tools of the Model Context Protocol. No tool
// reaches the approvals or the review, which are for the person outside.
package mcpserver

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/frontend"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/tenant"
)

const largestRequest = 16 << 20

const instructions = "These tools work in a sandbox that holds a copy of the project. Edit and commit freely: a person reviews the changes " +
	"before they reach the real project. A dangerous command may wait for that person's approval. " + sandbox.NoteFile + " says what is allowed."

// Command is paddock-server's subcommand.
func Command(args []string) error {
	var request tenant.MCPRequest
	handed, err := frontend.TakeOver(args, &request)
	if err != nil {
		return err
	}
	manager, err := frontend.OpenManager(request.Program, func(message string) { frontend.Say("%s", message) })
	if err != nil {
		return err
	}
	sources := manager.PolicySources(request.Project)
	sources.Named = request.Policies
	if err := tenant.AddFlags(&sources, handed.Flags); err != nil {
		return err
	}
	// Once, so that nothing that happens in a sandbox has a say in the next one's.
	p, err := sources.Load()
	if err != nil {
		return err
	}
	w := &workplace{manager: manager, options: sandbox.Options{Place: sandbox.Place{Folder: request.Project, Project: request.Project}, Policy: p, Command: []string{"mcp"}}}
	defer w.close()
	server := mcp.NewServer(&mcp.Implementation{Name: "paddock", Version: request.Version}, &mcp.ServerOptions{Instructions: instructions})
	w.addTools(server)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	// A client that has gone must not cost the changes.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// The server waits for the calls under way.
	context.AfterFunc(ctx, w.close)
	if request.Address != "" {
		return serveHTTP(ctx, server, request.Listening, handed.Secret)
	}
	if err := server.Run(ctx, &mcp.StdioTransport{}); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func serveHTTP(ctx context.Context, server *mcp.Server, listening tenant.Listening, given string) error {
	endpoint, err := frontend.Listen(listening, given)
	if err != nil {
		return err
	}
	token := cmp.Or(given, tenant.RandomHex(20))
	// The token does what the check of the Host would, and also behind a proxy.
	options := &mcp.StreamableHTTPOptions{Stateless: true, MaxRequestBodyBytes: largestRequest, PropagateRequestCancellation: true, DisableLocalhostProtection: true}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)
	web, stopped := endpoint.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send the token that `paddock mcp` printed, as Authorization: Bearer TOKEN", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	defer web.Close()
	if given == "" {
		fmt.Println("export PADDOCK_MCP_TOKEN=" + token)
	}
	fmt.Println("export PADDOCK_MCP_URL=" + endpoint.URL + "/mcp")
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}
	return err
}
