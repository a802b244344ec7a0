package hostview

import (
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/isolation"
)

// A bare view is for a sandbox without a project, whose client is a program. It is laid out as the clients of E2B
// expect, and has nothing of the user's but, without an image, the toolchains and their mirrors.
const (
	BareUser = "user"
	BareHome = "/home/" + BareUser
	// PathVariable repeats PATH, which a login shell's /etc/profile would reset.
	PathVariable = "PADDOCK_PATH"
	// Sudo is Paddock's own program, which takes its part by that name.
	Sudo = bareTools + "/sudo"

	// ProfileFile is what a login shell reads that from.
	ProfileFile = "/etc/profile.d/00paddock.sh"

	bareTools = isolation.OwnFolder + "/bin"
)

const keepPath = `[ -z "$` + PathVariable + `" ] || export PATH="$` + PathVariable + `"` + "\n"

// AptSettings are for a root that cannot become another user: apt checks that it has.
const (
	AptSettings     = "APT::Sandbox::User \"root\";\n"
	AptSettingsFile = "/etc/apt/apt.conf.d/00paddock"
)

// makeBare comes before the policy's variables, so that those win.
func (b *builder) makeBare() {
	const local = BareHome + "/.local"
	path := Getenv(b.Env, "PATH")
	b.Links[Sudo] = isolation.OwnFolder + "/paddock"
	b.Env = SetEnv(b.Env, "PATH="+bareTools+":"+local+"/bin:"+path, "PIP_BREAK_SYSTEM_PACKAGES=1")
	if Getenv(b.Env, "LANG") == "" {
		b.Env = SetEnv(b.Env, "LANG=C.UTF-8")
	}
	if !b.showsHost() {
		b.Files[ProfileFile] = keepPath
	}
	if b.Request.Image != nil {
		if _, hasApt := b.Request.Image.Find(filepath.Dir(AptSettingsFile)); hasApt {
			b.Files[AptSettingsFile] = AptSettings
		}
	}
	if b.Request.Writable {
		// One overlay then takes all that is written, and can become a layer.
		b.View.Writable, b.View.GuestHome, b.Folders = true, "", []string{BareHome, "/root", "/code", "/tmp", "/var/tmp"}
		return
	}
	b.Env = SetEnv(b.Env, "NPM_CONFIG_PREFIX="+local)
	for _, tool := range toolchains {
		// It would be looked for in the guest's home.
		folder := filepath.Join(b.Host.Home, tool.usual)
		if b.showsHost() && tool.variable != "" && tool.usual != "" && os.Getenv(tool.variable) == "" && b.shows(folder) {
			b.Env = SetEnv(b.Env, tool.variable+"="+folder)
		}
	}
}
