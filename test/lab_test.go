package test

import (
	"encoding/pem"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/trust"
)

// labVariable holds binFolder in a test that has been started again in a lab.
const labVariable = "PADDOCK_TEST_LAB"

// The lab's addresses, all on its loopback device. The gateway takes those for documentation as public.
const (
	publicAddress  = "203.0.113.10"
	otherAddress   = "203.0.113.20"
	privateAddress = "10.9.0.5"
	publicAddress6 = "2001:db8::10"
)

// lab is a world in a network namespace of its own, with no route out. Its DNS leads every name
// under .test to publicAddress, and the user trusts the authority of its TLS servers.
type lab struct {
	*world
	authority *trust.Authority
	// caFile is what SSL_CERT_FILE names.
	caFile string

	// mutex guards the fields below.
	mutex   sync.Mutex
	records map[string][]string
	queries []string
}

// inLab is eachUser for a test of the network. Each run is a process of its own.
func inLab(t *testing.T, test func(l *lab)) {
	t.Helper()
	runEachInLab(t, variants(t, false), test)
}

// inEachLab is inLab for a test of the conformance suite.
func inEachLab(t *testing.T, test func(l *lab)) {
	t.Helper()
	runEachInLab(t, variants(t, true), test)
}

func runEachInLab(t *testing.T, all []variant, test func(l *lab)) {
	t.Parallel()
	for _, v := range all {
		t.Run(v.name, func(t *testing.T) {
			if os.Getenv(labVariable) == "" {
				runInLab(t, sharedVariable+"="+strings.Join(sharedFor(t, v.name), "\n"))
			} else {
				test(newLab(v.newWorld(t)))
			}
		})
	}
}

func runInLab(t *testing.T, env ...string) {
	need(t, "ip")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	command.Env = slices.Concat(os.Environ(), env, []string{labVariable + "=" + binFolder})
	attributes := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN, unix.CAP_NET_BIND_SERVICE}
	}
	command.SysProcAttr = attributes
	switch output, err := command.CombinedOutput(); {
	case err == nil && strings.Contains(string(output), "--- SKIP"):
		t.Skipf("%s", output)
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()):
		t.Fatalf("%v\n%s", err, output)
	}
}

func newLab(w *world) *lab {
	l := &lab{world: w, caFile: filepath.Join(w.base, "ca.pem"), records: map[string][]string{}}
	devices, err := net.Interfaces()
	w.must(err)
	if slices.ContainsFunc(devices, func(device net.Interface) bool { return device.Flags&net.FlagUp != 0 }) {
		w.Fatal("this is not a new network namespace")
	}
	l.ip("link set lo up")
	for _, address := range []string{publicAddress, otherAddress, privateAddress, publicAddress6 + " nodad"} {
		l.ip("address add dev lo " + address)
	}
	w.must(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	for name, contents := range map[string]string{"resolv.conf": "nameserver 127.0.0.1\n", "hosts": "127.0.0.1 localhost\n"} {
		w.must(os.WriteFile(filepath.Join(w.base, name), []byte(contents), 0o644))
		w.must(unix.Mount(filepath.Join(w.base, name), "/etc/"+name, "", unix.MS_BIND, ""))
	}
	l.authority, err = trust.NewAuthority("of the lab")
	w.must(err)
	w.must(os.WriteFile(l.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.authority.DER}), 0o644))
	w.env = append(w.env, "SSL_CERT_FILE="+l.caFile)
	socket, err := net.ListenPacket("udp", "127.0.0.1:53")
	w.must(err)
	go l.serveDNS(socket)
	return l
}

func (l *lab) ip(args string) {
	l.Helper()
	if output, err := exec.Command("ip", strings.Fields(args)...).CombinedOutput(); err != nil {
		l.Fatalf("ip %s: %v\n%s", args, err, output)
	}
}

// point has the lab's DNS lead a name to some addresses.
func (l *lab) point(name string, addresses ...string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.records[name+"."] = addresses
}

// lookedUp reports whether the lab's DNS was asked for a name with some text in it.
func (l *lab) lookedUp(part string) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.ContainsFunc(l.queries, func(name string) bool { return strings.Contains(name, part) })
}

func (l *lab) serveDNS(socket net.PacketConn) {
	for packet := make([]byte, 1500); ; {
		n, client, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		var message dnsmessage.Message
		if message.Unpack(packet[:n]) != nil || len(message.Questions) != 1 {
			continue
		}
		question := message.Questions[0]
		name := strings.ToLower(question.Name.String())
		l.mutex.Lock()
		l.queries = append(l.queries, name)
		addresses, pointed := l.records[name]
		l.mutex.Unlock()
		if !pointed && strings.HasSuffix(name, ".test.") {
			addresses = []string{publicAddress}
		}
		message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
		if len(addresses) == 0 {
			message.RCode = dnsmessage.RCodeNameError
		}
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: 3600}
		for _, typed := range addresses {
			if address := netip.MustParseAddr(typed); address.Is4() && question.Type == dnsmessage.TypeA {
				message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: address.As4()}})
			} else if address.Is6() && question.Type == dnsmessage.TypeAAAA {
				message.Answers = append(message.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}})
			}
		}
		reply, _ := message.Pack()
		_, _ = socket.WriteTo(reply, client)
	}
}

// policy writes a policy outside the project, and gives the flag that names it.
func (l *lab) policy(contents string) string {
	file, err := os.CreateTemp(l.base, "*.toml")
	l.must(err)
	_, err = file.WriteString(contents)
	l.must(err)
	l.must(file.Close())
	l.own(file.Name())
	return "--policy=" + file.Name()
}
