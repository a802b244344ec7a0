package test

import (
	"path/filepath"
	"strings"
	"testing"
)

const madeUpToken = "made-up-token-7f3a"

// searchHome prints every variable, and every line in the guest's home with a planted word.
const searchHome = `env; grep -Rsh -e made-up -e visible: ~/ || true`

func TestParentOfAPathEntryIsNotShown(t *testing.T) {
	eachUser(t, func(w *world) {
		for _, parent := range []string{".local", "tools", "."} {
			w.write(filepath.Join(w.home, parent, "bin/hello"), "#!/bin/sh\necho visible:"+parent+"\n")
			w.write(filepath.Join(w.home, parent, "share/keyrings/login.keyring"), madeUpToken)
			w.write(filepath.Join(w.home, parent, "notes"), madeUpToken)
			w.putOnPath(filepath.Join(w.home, parent, "bin"))
		}
		w.sh(`chmod +x ~/bin/hello ~/*/bin/hello ~/.local/bin/hello`)
		// Neither a mark of an installation nor a place on PATH makes these a tool's own.
		w.sh(`mkdir -p ~/lib/node_modules ~/.local/lib/node_modules`)
		w.putOnPath(w.home)
		w.run(`hello; ~/.local/bin/hello; ~/tools/bin/hello`).prints("visible:.", "visible:.local", "visible:tools")
		w.run(searchHome).exits(0).lacks(madeUpToken)
		w.run(searchHome, "--read", w.home+"/tools/notes").exits(0).has(madeUpToken)
	})
}

// toolSecrets are files that hold tokens, and toolFiles their neighbours that a guest needs.
var (
	toolSecrets = []string{
		".cargo/credentials.toml", ".cargo/credentials", ".cargo/git/db/dep/FETCH_HEAD",
		".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".npm/_logs/debug.log",
		".condarc", ".pypirc", ".netrc", ".yarnrc.yml", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".config/pnpm/rc",
		".pyenv/versions/3.12.1/pip.conf", ".pyenv/.git/config", ".nvm/.npmrc", ".nvm/versions/node/v20.0.0/etc/npmrc",
		".sdkman/candidates/maven/3.9.9/conf/settings.xml", "go/pkg/mod/cache/vcs/abc/config",
		"miniforge3/.condarc", "miniforge3/pip.conf", "miniforge3/etc/npmrc", "miniforge3/envs/work/.condarc", "miniforge3/conda-meta/state",
		"miniforge3/condarc.d/company.yml", "miniforge3/.mambarc", "miniforge3/envs/work/etc/npmrc",
		"node/etc/npmrc", "venv/pip.conf", "bin/.env",
	}
	toolFiles = []string{
		".cargo/bin/tool", ".cargo/git/db/dep/HEAD", ".cargo/registry/crate", ".m2/repository/jar", ".gradle/caches/modules-2/jar",
		".npm/_cacache/entry", ".cache/pip/wheel", ".pyenv/versions/3.12.1/bin/tool", ".nvm/versions/node/v20.0.0/bin/tool",
		".sdkman/candidates/maven/3.9.9/conf/toolchains.xml", "go/pkg/mod/cache/download/zip",
		"miniforge3/bin/tool", "miniforge3/conda-meta/history", "miniforge3/envs/work/bin/tool",
		"node/bin/tool", "node/lib/node_modules/tool", "venv/bin/tool", "venv/pyvenv.cfg", "bin/tool",
	}
)

func TestCredentialsInToolFoldersStayHidden(t *testing.T) {
	layouts := map[string]string{
		"plain":          ``,
		"linked-home":    `mv ~ ../../real; ln -s real ~`,
		"linked-folders": `mkdir ../../disk; for name in .cargo .m2 .npm .cache .pyenv .nvm .sdkman go miniforge3 node; do mv ~/$name ../../disk; ln -s ../disk/$name ~/$name; done`,
		"linked-within":  `mkdir ~/disk; for name in .cargo .m2 .npm .cache .pyenv .nvm .sdkman go miniforge3 node; do mv ~/$name ~/disk; ln -s disk/$name ~/$name; done`,
	}
	for name, rearrange := range layouts {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(w *world) {
				w.sh(`cd; plant() { mkdir -p "$(dirname "$1")"; echo "$2:$1" > "$1"; }
					for file in ` + strings.Join(toolSecrets, " ") + `; do plant $file ` + madeUpToken + `; done
					for file in ` + strings.Join(toolFiles, " ") + `; do plant $file visible; done
					ln -s 3.9.9 .sdkman/candidates/maven/current; cd project
					` + rearrange)
				for _, bin := range []string{"miniforge3/bin", "node/bin", "venv/bin", "bin", ".cargo/bin"} {
					w.putOnPath(filepath.Join(w.home, bin))
				}
				r := w.run(searchHome).exits(0).lacks(madeUpToken)
				for _, file := range toolFiles {
					r.has("visible:" + file + "\n")
				}
				w.runLeavingHome(`echo a > ~/.m2/repository/jar; echo a > ~/.cache/pip/new; rm ~/.cargo/registry/crate`).exits(0)
				w.try(`cat ~/.m2/repository/jar ~/.cargo/registry/crate; ls ~/.cache/pip`).
					prints("visible:.m2/repository/jar", "visible:.cargo/registry/crate", "wheel")

				// Showing the folder around a credential does not show it; naming the file does.
				w.run(searchHome, "--read", w.home+"/.cargo", "--read", w.home+"/.m2").exits(0).lacks(madeUpToken)
				w.run(`cat ~/.m2/settings.xml`, "--read", w.home+"/.m2/settings.xml").prints(madeUpToken + ":.m2/settings.xml")
			})
		})
	}
}

func TestActiveCondaEnvironmentKeepsItsCredentials(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write(w.home+"/miniforge3/envs/work/bin/tool", "visible:tool")
		w.write(w.home+"/miniforge3/envs/work/conda-meta/state", madeUpToken)
		w.write(w.home+"/miniforge3/envs/work/etc/conda/activate.d/env_vars.sh", madeUpToken)
		w.write(w.home+"/miniforge3/envs/other/etc/conda/activate.d/env_vars.sh", madeUpToken)
		w.write(w.home+"/miniforge3/pkgs/urls.txt", "https://conda.example.test/t/"+madeUpToken+"/a.conda")
		w.sh(`mkdir ~/miniforge3/conda-meta ~/miniforge3/condabin`)
		w.env = append(w.env, "CONDA_PREFIX="+w.home+"/miniforge3/envs/work")
		w.putOnPath(w.home + "/miniforge3/condabin")
		w.run(searchHome).exits(0).has("visible:tool").lacks(madeUpToken)
	})
}

func TestMirrorsCarryOverWithoutTheirTokens(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("go", "npm")
		w.write(w.home+"/.npmrc", "registry=https://me:"+madeUpToken+"@npm.example.test/\n"+
			"@corp:registry=https://"+madeUpToken+"@corp.example.test/\n//npm.example.test/:_authToken="+madeUpToken+"\n")
		w.write(w.home+"/.config/go/env", "GOPROXY=https://me:"+madeUpToken+"@go.example.test,https://"+madeUpToken+"@other.example.test\n"+
			"GOAUTH=echo "+madeUpToken+"\n")
		w.write(w.home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'corp'\n[source.corp]\n"+
			"registry = 'sparse+https://me:"+madeUpToken+"@crates.example.test/'\n[registries.corp]\ntoken = '"+madeUpToken+"'\n")
		w.env = append(w.env, "NPM_TOKEN="+madeUpToken, "CARGO_REGISTRY_TOKEN="+madeUpToken, "PIP_INDEX_URL=https://"+madeUpToken+"@pip.example.test")
		w.run(`go env GOPROXY; npm config get registry @corp:registry; cat ~/.cargo/config.toml; `+searchHome).exits(0).lacks(madeUpToken).
			has("https://go.example.test,https://other.example.test\n", "\nregistry=https://npm.example.test/\n",
				"\n@corp:registry=https://corp.example.test/\n", "sparse+https://crates.example.test/")

		// As on the host, a variable beats Go's file, and the project's .npmrc beats the user's.
		w.env = append(w.env, "GOPROXY=https://me:"+madeUpToken+"@variable.example.test|direct")
		w.write(".npmrc", "registry=https://project.example.test/\n")
		w.run(`go env GOPROXY; npm config get registry; ` + searchHome).exits(0).lacks(madeUpToken).
			has("https://variable.example.test|direct\nhttps://project.example.test/\n")
	})
}

func TestGoListOfProxiesLosesEveryToken(t *testing.T) {
	eachUser(t, func(w *world) {
		w.env = append(w.env, "GOPROXY=https://first.example.test,https://me:"+madeUpToken+"@second.example.test|https://"+madeUpToken+"@third.example.test")
		w.run(`cat ~/.config/go/env`).prints("GOPROXY=https://first.example.test,https://second.example.test|https://third.example.test")
	})
}

func TestNpmCacheDoesNotGiveAwayTheRegistrysPassword(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("node", "npm")
		w.sampleProject("node", "npmcache")
		registry := "https://me:" + madeUpToken + "@npm.example.test/"
		w.write(w.home+"/.npmrc", "registry="+registry+"\n")
		w.write(w.home+"/.npm/_cacache/index-v5/00/00/entry", `{"metadata":{"url":"`+registry+`is-number"}}`)
		w.run(`npm ci; ` + searchHome).exits(0).has("added 1 package").lacks(madeUpToken)
	})
}
