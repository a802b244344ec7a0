package mirrors

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

const secondHost = "It may download from a second host, which could not be learned."

func askGo(r runner, report *Report) error {
	// These keep it from fetching another toolchain, and from starting its telemetry uploader.
	output, err := r.with("GOTOOLCHAIN=local", "GO_TELEMETRY_CHILD=2", "GOWORK=off").run("go", "env", "-json", "GOPROXY", "GOSUMDB", "GONOPROXY")
	if err != nil {
		return err
	}
	var settings struct{ GOPROXY, GOSUMDB, GONOPROXY string }
	if json.Unmarshal([]byte(output), &settings) != nil {
		return errors.New("go's answer could not be read")
	}
	add := func(address string) {
		if !strings.Contains(address, ":/") {
			address = "https://" + address
		}
		report.add(address)
	}
	for _, proxy := range strings.FieldsFunc(settings.GOPROXY, func(c rune) bool { return strings.ContainsRune(",| ", c) }) {
		if proxy == "off" || proxy == "direct" {
			break
		}
		add(proxy)
		report.note("A proxy may hand large modules on to a second host.")
	}
	// The checksum database is "NAME[+KEY] [URL]".
	if database := strings.Fields(settings.GOSUMDB); len(database) > 1 {
		add(database[1])
	} else if len(database) == 1 && database[0] != "off" {
		name, _, _ := strings.Cut(database[0], "+")
		add(name)
	}
	if settings.GONOPROXY != "" || strings.HasPrefix(settings.GOPROXY, "direct") {
		report.note("Modules that bypass the proxy come from their own hosts, which are not listed.")
	}
	return nil
}

func askNpm(r runner, report *Report) error {
	// `config get` and --json withhold a URL that has a password. --global reads no project's file.
	output, err := r.run("npm", "config", "list", "--long", "--global", "--no-update-notifier", "--logs-max=0")
	if err != nil {
		return err
	}
	var logins []string
	for line := range strings.Lines(output) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " = "); {
		case key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
			report.add(strings.Trim(value, `"`))
		case strings.HasPrefix(key, "//") && strings.Contains(key, ":_"):
			if host, ok := hostOf("https:" + key[:strings.LastIndex(key, ":_")]); ok {
				logins = append(logins, host.Entry)
			}
		}
	}
	for i, host := range report.Hosts {
		report.Hosts[i].Login = host.Login || slices.Contains(logins, host.Entry)
	}
	return nil
}

func askPip(r runner, report *Report) error {
	r = r.with("PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_QUIET=0", "COLUMNS=4000")
	pip := "pip"
	if _, ok := r.find("pip3"); ok {
		pip = "pip3"
	}
	output, err := r.run(pip, "config", "list")
	if err != nil {
		return err
	}
	settings := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = strings.NewReplacer(`\n`, " ", `\t`, " ").Replace(strings.Trim(value, `'"`))
	}
	get := func(key string) []string {
		return strings.Fields(cmp.Or(settings[":env:."+key], settings["install."+key], settings["global."+key]))
	}
	index := get("index-url")
	if len(index) == 0 {
		help, err := r.run(pip, "install", "--help")
		if err != nil {
			return err
		}
		_, help, _ = strings.Cut(help, "--index-url <url>")
		_, help, _ = strings.Cut(help, "(default")
		help, _, _ = strings.Cut(help, ")")
		index = strings.Fields(strings.TrimPrefix(help, ":"))
	}
	report.add(slices.Concat(index, get("extra-index-url"), get("find-links"))...)

	// Only pip's code names the host that its default index keeps the files on.
	output, _ = r.run("python3", "-c", "from pip._internal.models.index import PyPI as i; print(i.netloc, i.file_storage_domain)")
	if hosts := strings.Fields(output); len(hosts) != 2 {
		report.note(secondHost)
	} else if slices.ContainsFunc(report.Hosts, func(host Host) bool { return host.Entry == hosts[0] }) {
		report.add("https://" + hosts[1])
	}
	return nil
}

// askMaven validates an empty project, which needs no plugin. The log names the repositories
// that are left once the super POM, the active profiles and the mirrors have had their say.
func askMaven(r runner, report *Report) error {
	const pom = `<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>empty</artifactId>` +
		`<version>1</version><packaging>pom</packaging></project>`
	// Maven takes its options from the nearest .mvn folder.
	if err := cmp.Or(r.write("pom.xml", pom), r.write(".mvn/jvm.config", "")); err != nil {
		return err
	}
	output, err := r.run("mvn", "--offline", "--batch-mode", "-X", "validate")
	if err != nil {
		return err
	}
	for line := range strings.Lines(output) {
		_, list, _ := strings.Cut(line, "] Repositories (")
		// Each is "ID (URL, LAYOUT, POLICY[, blocked])".
		for _, repository := range strings.Split(list, " (")[1:] {
			if address, rest, _ := strings.Cut(repository, ", "); !strings.Contains(rest, ", blocked)") {
				report.add(address)
			}
		}
	}
	return nil
}

func askApt(r runner, report *Report) error {
	output, err := r.run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
	if err != nil {
		return err
	}
	for _, address := range slices.Compact(strings.Fields(output)) {
		list, isList := strings.CutPrefix(address, "mirror+file:")
		if !isList {
			report.add(address)
			if strings.HasPrefix(address, "mirror") {
				report.note(secondHost)
			}
			continue
		}
		data, _ := files.Read(strings.TrimSuffix(list, "/"), maxOutput)
		for line := range strings.Lines(string(data)) {
			if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
				report.add(words[0])
			}
		}
	}
	return nil
}
