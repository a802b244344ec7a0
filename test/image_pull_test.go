package test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/image"
)

const (
	registryAddress = "127.0.0.1:5000"
	// The login is made up, and the line has its password as bcrypt.
	registryLogin  = "reader:made-up"
	registryLogins = "reader:$2b$04$abcdefghijklmnopqrstuuaOebDsIyR7dGCgwMAw9UmIvs23izEga\n"
)

// registry starts Debian's, which wants a login. front, which may be nil, sees each request by the lab's
// names first, and reports whether it has answered.
func (l *lab) registry(front func(http.ResponseWriter, *http.Request) bool) {
	program := hostsCache + "/registry/usr/bin/docker-registry"
	if _, err := os.Stat(program); err != nil {
		lacking(l.T, "needs the registry that .ci/install-hosts unpacks")
	}
	config := fmt.Sprintf("{version: 0.1, storage: {filesystem: {rootdirectory: %s/registry}}, http: {addr: '%s'}, auth: {htpasswd: {realm: lab, path: %s}}}",
		l.base, registryAddress, l.outside("logins", []byte(registryLogins)))
	server := exec.CommandContext(l.Context(), program, "serve", l.outside("registry.yml", []byte(config)))
	server.Env, server.SysProcAttr = []string{}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	l.must(server.Start())
	l.Cleanup(func() { _ = server.Wait() })
	l.eventually(func() bool {
		conn, err := net.Dial("tcp", registryAddress)
		return err == nil && conn.Close() == nil
	}, "the registry")
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registryAddress})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	l.web("", func(w http.ResponseWriter, r *http.Request) {
		if front == nil || !front(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})
}

func (l *lab) send(method, address, kind string, body []byte) (location string) {
	request, err := http.NewRequest(method, address, bytes.NewReader(body))
	l.must(err)
	request.Header = http.Header{"Authorization": {basicOf(registryLogin)}, "Content-Type": {kind}}
	response, err := http.DefaultClient.Do(request)
	l.must(err)
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode/100 != 2 {
		l.Fatalf("%s %s: %s %s", method, address, response.Status, answer)
	}
	return response.Header.Get("Location")
}

const repository = "http://" + registryAddress + "/v2/team/small/"

func (l *lab) push(tag string, m madeImage) {
	for _, blob := range append(m.layers, m.config) {
		l.send("PUT", l.send("POST", repository+"blobs/uploads/", "", nil)+"&digest="+image.DigestOf(blob), "application/octet-stream", blob)
	}
	l.send("PUT", repository+"manifests/"+tag, ociType+"manifest.v1+json", m.manifest)
}

func (l *lab) logIn(login string, hosts ...string) {
	logins := map[string]any{}
	for _, host := range hosts {
		logins[host] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte(login))}
	}
	l.write("../.docker/config.json", string(jsonOf(map[string]any{"auths": logins})))
}

func TestPullFromARealRegistry(t *testing.T) {
	inLab(t, func(l *lab) {
		l.registry(nil)
		other := map[string]string{"amd64": "386", "arm64": "arm"}[runtime.GOARCH]
		var entries []any
		for _, architecture := range []string{other, runtime.GOARCH} {
			m := makeImage(architecture, nil, l.busybox(), tarOf(member{name: "for", contents: architecture + "\n"}))
			l.push(architecture, m)
			entry := descriptorOf("manifest.v1+json", m.manifest)
			entry["platform"] = map[string]string{"os": "linux", "architecture": architecture}
			entries = append(entries, entry)
		}
		index := jsonOf(map[string]any{"schemaVersion": 2, "mediaType": ociType + "index.v1+json", "manifests": entries})
		l.send("PUT", repository+"manifests/1", ociType+"index.v1+json", index)

		const name = "images.test/team/small"
		l.paddock("image", "pull", name+":1").fails().says("wants credentials")
		l.logIn("reader:wrong", "images.test")
		l.paddock("image", "pull", name+":1").fails().says("refuses your credentials")
		l.logIn(registryLogin, "images.test", registryAddress, "images.test:8080")
		l.paddock("image", "pull", name+":2").fails().says("does not have it")
		l.paddock("image", "pull", name+":1").prints().says("layer 2 of 2", image.DigestOf(index)).lacks("made-up")
		l.run(`cat /for`, "--image", name+"@"+image.DigestOf(index)).prints(runtime.GOARCH)
		l.paddock("image", "pull", "--platform", "linux/"+other, name+"@"+image.DigestOf(index)).exits(0).says("layer 1 of 2: here already")
		l.run(`cat /for`, "--image", name+"@"+image.DigestOf(index)).prints(other)

		l.paddock("image", "pull", registryAddress+"/team/small:1").exits(0)
		l.paddock("image", "pull", "images.test:8080/team/small:1").fails().says("--plain-http")
		l.paddock("image", "pull", "--plain-http", "images.test:8080/team/small:1").exits(0)
		l.try(`env -u SSL_CERT_FILE paddock image pull ` + name + `:1`).fails().says("SSL_CERT_FILE")

		// A helper gives the login, but never one that the project has put on PATH. A build pulls what it lacks.
		l.write("../.docker/config.json", `{"credHelpers":{"images.test":"lab"}}`)
		l.write("../bin/docker-credential-lab", "#!/bin/sh\necho '{\"Username\":\"reader\",\"Secret\":\"made-up\"}'\n")
		l.write("bin/docker-credential-lab", "#!/bin/sh\nexit 1\n")
		l.write("Dockerfile", "FROM "+name+":"+runtime.GOARCH+"\nRUN cat /for\n")
		l.try(`chmod +x bin/* ~/bin/*; PATH=$PWD/bin:~/bin:$PATH paddock image build -t built`).prints(runtime.GOARCH).says("pulling")
	})
}

func TestPullGoesThroughAProxy(t *testing.T) {
	inLab(t, func(l *lab) {
		l.registry(nil)
		l.push("1", makeImage("", nil, l.busybox()))
		l.logIn(registryLogin, "images.test")
		// Only the proxy knows where it is.
		l.point("images.test")
		listener, err := net.Listen("tcp", "127.0.0.1:3128")
		l.must(err)
		go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { //nolint:errcheck // It ends with the process.
			client, _, _ := http.NewResponseController(w).Hijack()
			defer client.Close()
			if server, err := net.Dial("tcp", publicAddress+":443"); err == nil {
				fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
				go io.Copy(server, client) //nolint:errcheck // The pull tells.
				_, _ = io.Copy(client, server)
			}
		}))
		l.paddock("image", "pull", "images.test/team/small:1").fails().says("HTTPS_PROXY")
		l.try(`HTTPS_PROXY=http://127.0.0.1:3128 paddock image pull images.test/team/small:1`).exits(0)
	})
}

func TestABrokenPullLeavesNoImageAndCanBeRunAgain(t *testing.T) {
	inLab(t, func(l *lab) {
		m := makeImage("", nil, tarOf(member{name: "first"}), l.busybox())
		large, stalled := m.layers[1], make(chan struct{}, 1)
		var fault atomic.Value
		l.registry(func(w http.ResponseWriter, r *http.Request) bool {
			how, _ := fault.Load().(string)
			switch {
			case !strings.HasSuffix(r.URL.Path, image.DigestOf(large)) || how == "break" && r.Header.Get("Range") != "":
				return false
			case how == "swap":
				_, _ = w.Write(m.layers[0])
				return true
			}
			_, _ = w.Write(large[:len(large)/2])
			if _ = http.NewResponseController(w).Flush(); how == "stall" {
				stalled <- struct{}{}
				<-r.Context().Done()
			}
			panic(http.ErrAbortHandler)
		})
		l.push("1", m)
		l.logIn(registryLogin, "images.test")
		pull := []string{"image", "pull", "images.test/team/small:1"}

		fault.Store("swap")
		l.paddock(pull...).fails().says("layer 2 of 2", "wrong digest")
		l.equal("the layers", l.storedLayers(), 0)
		fault.Store("stall")
		p := l.start(pull...)
		<-stalled
		l.must(p.Process.Kill())
		p.wait()
		l.paddock("image", "ls", "--json").prints()
		fault.Store("break")
		l.paddock(pull...).exits(0).says("layer 1 of 2: here already")
		l.equal("the layers", l.storedLayers(), 2)
		l.run(`ls /first`, "--image", pull[2]).prints("/first")
	})
}
