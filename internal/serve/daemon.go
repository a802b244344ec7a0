package serve

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock-sandbox/paddock/internal/errand"
	"github.com/paddock-sandbox/paddock/internal/fleet"
	"github.com/paddock-sandbox/paddock/internal/web"
)

// codec has Connect carry plain structs. The SDKs send JSON only, so no generated code is needed.
type codec string

func (c codec) Name() string                         { return string(c) }
func (codec) Marshal(value any) ([]byte, error)      { return json.Marshal(value) }
func (codec) Unmarshal(data []byte, value any) error { return web.ParseJSON(data, value) }

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(codec("json")), connect.WithCodec(codec("json; charset=utf-8")),
	connect.WithReadMaxBytes(largestMessage), connect.WithCompressMinBytes(math.MaxInt32),
)

// rpc is a call to the daemon.
type rpc struct {
	context.Context
	visit
	header http.Header
	user   string
}

func beginRPC(ctx context.Context, header http.Header) (rpc, error) {
	c := rpc{Context: ctx, visit: visitOf(ctx), header: header}
	name, _, _ := (&http.Request{Header: header}).BasicAuth()
	var err error
	c.user, err = c.User(name)
	return c, err
}

func (c rpc) path(typed string) string { return c.Resolve(c.user, typed) }

// keepAlive ticks when a stream has been silent for as long as its client wants.
func (c rpc) keepAlive() (*time.Ticker, time.Duration) {
	const usual, longest = 90, 3600
	every, err := strconv.Atoi(c.header.Get("Keepalive-Ping-Interval"))
	if err != nil || every < 1 || every > longest {
		every = usual
	}
	return time.NewTicker(time.Duration(every) * time.Second), time.Duration(every) * time.Second
}

func isErrandsAnswer(err error) bool { return errors.As(err, new(*errand.Error)) }

func (s *server) rpcError(c rpc, err error) error {
	if err == nil || errors.As(err, new(*connect.Error)) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if mayBeDeath(err) && c.EndsSoon() {
		return connect.NewError(connect.CodeUnavailable, errGone)
	}
	status, message := s.explain(err)
	code, known := map[int]connect.Code{
		http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusUnauthorized: connect.CodeUnauthenticated, http.StatusForbidden: connect.CodePermissionDenied,
		http.StatusNotFound: connect.CodeNotFound, http.StatusConflict: connect.CodeFailedPrecondition, http.StatusNotImplemented: connect.CodeUnimplemented,
		http.StatusTooManyRequests: connect.CodeResourceExhausted,
	}[status]
	if !known {
		code = connect.CodeInternal
	} else if status == http.StatusConflict && isErrandsAnswer(err) {
		code = connect.CodeAlreadyExists
	}
	return connect.NewError(code, errors.New(message))
}

type daemon struct {
	*server
	*http.ServeMux
}

// bounded gives a request of one message the usual patience.
func (d daemon) bounded(procedure string, handler http.Handler) {
	d.Handle(procedure, d.open(func(w http.ResponseWriter, r *http.Request) (err error) {
		const envelope = 5
		if r.Body, err = web.BodyOf(w, r, largestMessage+envelope); err == nil {
			handler.ServeHTTP(w, r)
		}
		return err
	}))
}

func unary[Request any](d daemon, procedure string, answer func(rpc, *Request) (object, error)) {
	d.bounded(procedure, connect.NewUnaryHandler(procedure, func(ctx context.Context, request *connect.Request[Request]) (*connect.Response[object], error) {
		var reply object
		c, err := beginRPC(ctx, request.Header())
		if err == nil {
			reply, err = answer(c, request.Msg)
		}
		if err != nil {
			return nil, d.rpcError(c, err)
		}
		return connect.NewResponse(&reply), nil
	}, rpcOptions))
}

func streaming[Request any](d daemon, procedure string, answer func(c rpc, request *Request, send func(object) error) error) {
	d.bounded(procedure, connect.NewServerStreamHandler(procedure, func(ctx context.Context, request *connect.Request[Request], stream *connect.ServerStream[object]) error {
		c, err := beginRPC(ctx, request.Header())
		if err == nil {
			err = answer(c, request.Msg, func(message object) error { return stream.Send(&message) })
		}
		return d.rpcError(c, err)
	}, rpcOptions))
}

func (s *server) daemonRoutes() *http.ServeMux {
	const process, filesystem = "/process.Process/", "/filesystem.Filesystem/"
	d := daemon{s, http.NewServeMux()}
	streaming(d, process+"Start", startCommand)
	streaming(d, process+"Connect", followCommand)
	unary(d, process+"List", listCommands)
	unary(d, process+"Update", resizeCommand)
	unary(d, process+"SendInput", sendInput)
	unary(d, process+"SendSignal", sendSignal)
	unary(d, process+"CloseStdin", closeInput)
	d.Handle(process+"StreamInput", connect.NewClientStreamHandler(process+"StreamInput", s.streamInput, rpcOptions))
	unary(d, filesystem+"Stat", stat)
	unary(d, filesystem+"MakeDir", makeFolder)
	unary(d, filesystem+"Move", move)
	unary(d, filesystem+"ListDir", listFolder)
	unary(d, filesystem+"Remove", remove)
	streaming(d, filesystem+"WatchDir", streamWatch)
	unary(d, filesystem+"CreateWatcher", createWatcher)
	unary(d, filesystem+"GetWatcherEvents", pollWatcher)
	unary(d, filesystem+"RemoveWatcher", removeWatcher)
	d.Handle("GET /files", s.open(download))
	d.Handle("POST /files", s.open(upload))
	d.Handle("/", s.open(func(http.ResponseWriter, *http.Request) error {
		return fleet.Unsupported("this route of E2B's daemon", "docs/e2b.md lists what it has")
	}))
	return d.ServeMux
}
