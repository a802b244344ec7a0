package main

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/trust"
)

const (
	// isolatedVariable marks the benchmark as started again in a network namespace of its own.
	isolatedVariable = "PADDOCK_BENCH_ISOLATED"
	// The server and the relay have addresses on that namespace's loopback device, and the same ports.
	serverHost, relayHost = "203.0.113.10", "203.0.113.20"
	rawPort               = "7000"
)

// again runs a part anew, in a network namespace of its own.
func (b *bench) again(part string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := []string{"--net", self, "-paddock", b.paddock, "-rounds", fmt.Sprint(b.rounds), part}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-root-user"}, args...)
	}
	command := exec.Command("unshare", args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	return command.Run()
}

func (b *bench) network() error {
	if os.Getenv(isolatedVariable) == "" {
		return b.again("network")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := b.startServers(); err != nil {
		return err
	}
	folder, err := b.project("small")
	if err != nil {
		return err
	}
	policy := filepath.Join(b.folder, "open.toml")
	if err := os.WriteFile(policy, fmt.Appendf(nil, "[network]\nproxy = 'none'\nallow = ['%s:*']\nrule = [{host = '%[1]s:443', action = 'allow'}]", serverHost), 0o600); err != nil {
		return err
	}
	measure := func(job string) (direct, relayed, ours time.Duration, err error) {
		figures, err := takeTurns(max(b.rounds/20, 1), folder, []string{self, clientCommand, job, serverHost}, []string{self, clientCommand, job, relayHost},
			[]string{b.paddock, "run", "--policy", policy, "--read", self, self, clientCommand, job, serverHost})
		if err != nil {
			return 0, 0, 0, err
		}
		return figures[0], figures[1], figures[2], nil
	}
	for _, bulk := range []struct {
		job, name string
		target    float64
	}{{"download", "TCP", 0.5}, {"upload", "TCP, upload", 0.5}, {"http", "plain HTTP", 0.5}, {"https", "HTTPS that is opened", 0}} {
		direct, relayed, ours, err := measure(bulk.job)
		if err != nil {
			return err
		}
		b.row("1 GiB over "+bulk.name, ours, "direct: "+milliseconds(direct)+"; socat", relayed, bulk.target)
	}
	for _, opening := range [][2]string{{"connect", "TCP connection"}, {"request", "plain HTTP connection"}} {
		direct, relayed, ours, err := measure(opening[0])
		if err != nil {
			return err
		}
		added := (ours - direct).Seconds() * 1000
		fmt.Printf("| Added to a new %s | %.2f ms | socat: %.2f ms | | %s |\n", opening[1], added, (relayed-direct).Seconds()*1000, b.judge(added, 1, " ms"))
	}
	_, relayed, ours, err := measure("hold")
	if err == nil {
		b.row("A round trip on each of 1,000 open connections", ours, "socat", relayed, 0)
	}
	return err
}

// takeTurns gives the median of the nanoseconds that each command prints.
func takeTurns(rounds int, folder string, commands ...[]string) ([]time.Duration, error) {
	figures := make([][]time.Duration, len(commands))
	for range rounds {
		for _, i := range rand.Perm(len(commands)) {
			command := exec.Command(commands[i][0], commands[i][1:]...)
			var said strings.Builder
			command.Dir, command.Stderr = folder, &said
			output, err := command.Output()
			figure, parseErr := strconv.ParseInt(strings.TrimSpace(string(output)), 10, 64)
			if err := errors.Join(err, parseErr); err != nil {
				return nil, fmt.Errorf("%q: %w\n%s", commands[i], err, &said)
			}
			figures[i] = append(figures[i], time.Duration(figure))
		}
	}
	return medians(figures), nil
}

// startServers starts what ends with this process.
func (b *bench) startServers() error {
	// The clients would otherwise use up this namespace's ports, which stay taken for a minute.
	if err := shell(".", "echo 1 > /proc/sys/net/ipv4/tcp_tw_reuse; ip link set lo up; ip address add dev lo "+serverHost+"; ip address add dev lo "+relayHost); err != nil {
		return err
	}
	authority, err := trust.NewAuthority("of the benchmark")
	if err != nil {
		return err
	}
	file := filepath.Join(b.folder, "ca.pem")
	certificate, err := authority.Issue(serverHost)
	if err := errors.Join(err, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.DER}), 0o600), os.Setenv("SSL_CERT_FILE", file)); err != nil {
		return err
	}
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/bulk" {
			w.Header().Set("Content-Length", fmt.Sprint(bulkSize))
			_ = sendBulk(w)
		}
	})}
	for port, serve := range map[string]func(net.Listener) error{rawPort: serveRaw, "80": web.Serve, "443": func(listener net.Listener) error {
		return web.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{*certificate}}))
	}} {
		listener, err := net.Listen("tcp", net.JoinHostPort(serverHost, port))
		if err != nil {
			return err
		}
		go serve(listener) //nolint:errcheck // A client would tell.
		relay := exec.Command("socat", "TCP-LISTEN:"+port+",bind="+relayHost+",fork,reuseaddr,backlog=1024,nodelay", "TCP:"+serverHost+":"+port+",nodelay")
		relay.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := relay.Start(); err != nil {
			return err
		}
	}
	time.Sleep(time.Second)
	return nil
}

func serveRaw(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			var err error
			for order := make([]byte, 1); err == nil; {
				switch _, err = io.ReadFull(conn, order); {
				case err != nil:
				case order[0] == orderDownload:
					err = sendBulk(conn)
				case order[0] == orderUpload:
					err = receiveBulk(conn)
					fallthrough
				default:
					_, _ = conn.Write(order)
				}
			}
		}()
	}
}
