package main

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

//go:embed console.mjs
var consoleScript string

// console times the timeline in Chromium, with a long record beside a short one.
func (b *bench) console() error {
	folder := filepath.Join(b.folder, "console")
	if err := write(filepath.Join(folder, "console.mjs"), consoleScript); err != nil {
		return err
	}
	if err := shell(folder, `ln -s /var/cache/paddock-test/clients/browser/node_modules .; for n in 1000 100000; do
		`+b.paddock+` run --name events-$n --trace -- /usr/bin/python3 -IS -c 'import os, sys
for i in range(int(sys.argv[1])):
    try: os.open("/usr/share/file-%06d" % i, 0)
    except OSError: pass' $n; done`); err != nil {
		return err
	}
	server := exec.Command(b.paddock, "console", "--listen=127.0.0.1:0")
	output, err := server.StdoutPipe()
	if err := errors.Join(err, server.Start()); err != nil {
		return err
	}
	defer func() { _ = server.Process.Signal(os.Interrupt); _ = server.Wait() }()
	link, _ := bufio.NewReader(output).ReadString('\n')
	browser := exec.Command("node", filepath.Join(folder, "console.mjs"))
	browser.Env, browser.Stderr = append(os.Environ(), "LINK="+strings.TrimSpace(link)), os.Stderr
	reply, err := browser.Output()
	var measures []struct {
		Name        string
		Long, Short float64
	}
	if err := errors.Join(err, json.Unmarshal(reply, &measures)); err != nil {
		return fmt.Errorf("cannot drive Chromium, which needs what .ci/install-clients gets: %w", err)
	}
	for _, m := range measures {
		b.row(m.Name+", 100,000 events", time.Duration(m.Long*1e6), "1,000 events", time.Duration(m.Short*1e6), 0)
	}
	return nil
}
