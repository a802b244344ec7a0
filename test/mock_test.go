package test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// mock is a server in the lab. It knows what has arrived.
type mock struct {
	lab                *lab
	connections, bytes atomic.Int64

	mutex    sync.Mutex
	requests []*http.Request
}

type countingListener struct {
	net.Listener
	mock *mock
}

type countingConn struct {
	*net.TCPConn
	mock *mock
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mock.connections.Add(1)
	return struct{ halfCloser }{countingConn{conn.(*net.TCPConn), l.mock}}, nil
}

// halfCloser hides the methods by which io.Copy would read past the count.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

func (c countingConn) Read(data []byte) (int, error) {
	n, err := c.TCPConn.Read(data)
	c.mock.bytes.Add(int64(n))
	return n, err
}

func (m *mock) listen(address string) net.Listener {
	m.lab.Helper()
	listener, err := net.Listen("tcp", address)
	m.lab.must(err)
	return countingListener{listener, m}
}

// tcp serves each connection to an address, such as ":5432", and then closes it.
func (l *lab) tcp(address string, serve func(halfCloser)) *mock {
	m := &mock{lab: l}
	listener := m.listen(address)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn.(halfCloser))
			}()
		}
	}()
	return m
}

func echo(conn halfCloser) { _, _ = io.Copy(conn, conn) }

// web serves HTTP on ports 80 and 8080, and HTTPS on 443 and 8443, of one address or, for "", of all.
// Without a handler it answers "hello from HOST/PATH".
func (l *lab) web(address string, handler http.HandlerFunc) *mock {
	m := &mock{lab: l}
	server := &http.Server{
		ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols),
		TLSConfig: &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "" {
				return l.authority.Issue(hello.Conn.LocalAddr().(*net.TCPAddr).IP.String())
			}
			return l.authority.Issue(hello.ServerName)
		}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			m.mutex.Lock()
			m.requests = append(m.requests, r.Clone(r.Context()))
			m.mutex.Unlock()
			if handler != nil {
				handler(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprintf(w, "hello from %s%s\n", r.Host, r.URL.Path)
		}),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	for _, ports := range [][2]string{{"80", "443"}, {"8080", "8443"}} {
		go server.Serve(m.listen(net.JoinHostPort(address, ports[0])))            //nolint:errcheck // It ends with the process.
		go server.ServeTLS(m.listen(net.JoinHostPort(address, ports[1])), "", "") //nolint:errcheck // So does this.
	}
	return m
}

// take gives the requests since the last call, and starts all counts again.
func (m *mock) take() []*http.Request {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	requests := m.requests
	m.requests = nil
	m.connections.Store(0)
	m.bytes.Store(0)
	return requests
}

// saw checks the requests since the last check, each as "METHOD HOST/PATH".
func (m *mock) saw(want ...string) {
	m.lab.Helper()
	var got []string
	for _, r := range m.take() {
		got = append(got, r.Method+" "+r.Host+r.RequestURI)
	}
	m.lab.equal("the requests that arrived", strings.Join(got, "\n"), strings.Join(want, "\n"))
}

// sawNothing checks that not even a connection has arrived since the last check.
func (m *mock) sawNothing() {
	m.lab.Helper()
	m.lab.equal("the connections that arrived", m.connections.Load(), int64(0))
	m.sawNoBytes()
}

// sawNoBytes is for an allowed port outside the web's, where a slow client has the server dialled ahead of it.
func (m *mock) sawNoBytes() {
	m.lab.Helper()
	m.lab.equal("the bytes that arrived", m.bytes.Load(), int64(0))
	m.saw()
}
