package test

import "testing"

const madeUpLogin = "made-up-user:" + madeUpToken + "@"

func (w *world) needPip() {
	w.Helper()
	if w.try(`command -v pip3`).status != 0 {
		lacking(w.T, "pip is not installed for all users")
	}
}

func TestPipIndexesCarryOverWithoutTheirTokens(t *testing.T) {
	eachUser(t, func(w *world) {
		w.needPip()
		w.write(w.home+"/.pip/pip.conf", "[global]\nindex-url = https://old.test\ntrusted-host = a.test:8080\n")
		w.write(w.home+"/.config/pip/pip.conf", "[global]\r\nindex_url: https://"+madeUpLogin+"pip.test/simple\r\nproxy = http://"+madeUpLogin+"proxy.test\r\n"+
			"[install]\nextra-index-url =\n  http://a.test:8080/?token="+madeUpToken+"\n  # https://unused.test\n  https://made-up/rest@slash.test\n\thttps://"+madeUpToken+"@b.test\n")
		w.run(`pip3 config list; `+searchHome).exits(0).lacks("made-up", "proxy.test").has("global.index-url='https://pip.test/simple'\n",
			"global.extra-index-url='http://a.test:8080/ https://b.test'\n", "global.trusted-host='a.test:8080'\n")
		w.run(`cat ~/.config/pip/pip.conf`, "--read", w.home+"/.config/pip/pip.conf").exits(0).has(madeUpToken)

		w.env = append(w.env, "PIP_INDEX_URL=https://"+madeUpLogin+"variable.test/simple")
		w.run(`pip3 install --help; ` + searchHome).exits(0).lacks("made-up").has("https://variable.test/simple")
	})
}

func TestNpmsRegistryVariableCarriesOver(t *testing.T) {
	eachUser(t, func(w *world) {
		w.useSystemTools("node", "npm")
		w.write(w.home+"/.npmrc", "registry=https://file.test/\n")
		w.env = append(w.env, "NPM_CONFIG_REGISTRY=https://"+madeUpLogin+"variable.test/")
		w.run(`npm config get registry; ` + searchHome).exits(0).lacks("made-up").has("https://variable.test/\n")
	})
}

func TestCargoRegistriesCarryOver(t *testing.T) {
	eachUser(t, func(w *world) {
		w.installTool("rustup", ".cargo/bin")
		w.write(w.home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\n"+
			"index = 'sparse+https://"+madeUpLogin+"crates.test/'\ntoken = '"+madeUpToken+"'\n")
		w.write("Cargo.toml", "[package]\nname = 'a'\nversion = '0.0.0'\n[lib]\npath = 'a.rs'\n[dependencies]\nabsent = '1'\n")
		w.run(`cat ~/.cargo/config.toml; cargo generate-lockfile --offline`).fails().lacks("made-up").has("sparse+https://crates.test/").says("`corp` index")
	})
}

const mavenSettings = `<servers><server><id>corp</id><password>` + madeUpToken + `</password></server></servers>
	<mirrors>
	<!-- <mirror><id>old</id><url>https://unused.test</url><mirrorOf>*</mirrorOf></mirror> -->
	<mirror><id>property</id><url>https://unused.test/${env.TOKEN}</url><mirrorOf>a</mirrorOf></mirror>
	<mirror><id>blocker</id><url>https://unused.test</url><mirrorOf>b</mirrorOf><blocked>true</blocked></mirror>
	<mirror><name>` + madeUpToken + `</name><mirrorOf>*,!c</mirrorOf><id>corp</id><url>
	<![CDATA[https://` + madeUpLogin + `maven.test/all]]> </url></mirror>
	</mirrors>`

func TestMavenMirrorsCarryOverWithoutTheirTokens(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write(w.home+"/.m2/settings.xml", "<settings>"+mavenSettings+"</settings>")
		w.run(`cat ~/.m2/settings.xml`).prints("<settings><mirrors>",
			"<mirror><id>corp</id><url>https://maven.test/all</url><mirrorOf>*,!c</mirrorOf></mirror>", "</mirrors></settings>")
		w.run(searchHome, "--read", w.home+"/.m2").exits(0).lacks("made-up")
		w.run(`cat ~/.m2/settings.xml`, "--read", w.home+"/.m2/settings.xml").exits(0).has(madeUpToken)
	})
}

func TestMavenUsesTheMirrorAndStillTheCache(t *testing.T) {
	slow(t)
	eachUser(t, func(w *world) {
		w.useSystemTools("mvn", "javac")
		w.sampleProject("maven", "mavencache")
		w.write(w.home+"/.m2/settings.xml", "<settings>"+mavenSettings+"</settings>")
		w.run(`mvn -B -X compile`).exits(0).lacks("made-up").has("[corp (https://maven.test/all,", "BUILD SUCCESS")
	})
}
