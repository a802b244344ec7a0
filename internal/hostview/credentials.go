package hostview

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/files"
)

// These lists matter when a folder around them is shown: as the project, as a toolchain, or with --read.
var (
	homeCredentials = []string{
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".local/share/keyrings", ".terraform.d",
		".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".gem/credentials",
		".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".cache/huggingface/token",
	}
	configCredentials = []string{"gh", "gcloud", "glab-cli", "git/credentials", "containers/auth.json", "pip", "uv", "rclone", "op", "paddock"}
	systemCredentials = []string{"/etc/ssl/private", "/etc/ssh", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/usr/share/maven/conf/settings.xml"}
)

// IsSecretName reports whether a file with this name usually holds credentials.
func IsSecretName(name string) bool {
	if suffix, ok := strings.CutPrefix(name, ".env."); ok {
		return !slices.Contains([]string{"example", "sample", "template", "dist"}, suffix)
	}
	return slices.Contains([]string{".env", ".netrc", ".git-credentials", ".pypirc", ".pgpass"}, name)
}

func isToolCredential(name string) bool {
	return IsSecretName(name) || slices.Contains([]string{
		".npmrc", ".yarnrc.yml", ".condarc", "condarc", ".mambarc", "pip.conf", "credentials", "credentials.toml", "credentials.json",
		"auth.json", "id_rsa", "id_ecdsa", "id_ed25519",
	}, name)
}

func (b *builder) hideCredentials() {
	b.Hidden = append(b.Hidden, files.Resolve(b.State))
	configHome := files.Resolve(b.ConfigHome)
	for _, path := range homeCredentials {
		b.Hidden = append(b.Hidden, filepath.Join(b.RealHome, path))
	}
	for _, path := range configCredentials {
		b.Hidden = append(b.Hidden, filepath.Join(configHome, path))
	}
	for _, name := range []string{"credentials", "credentials.toml"} {
		b.Hidden = append(b.Hidden, filepath.Join(b.folder("CARGO_HOME", ".cargo"), name))
	}
	// A link, as from ~/.m2 to a bigger disk, may lead into a folder that the policy shows.
	if len(b.Policy.Read) > 0 {
		for _, path := range b.Hidden {
			if target := files.Resolve(path); target != path && !files.Within(b.Project, target) {
				b.Hidden = append(b.Hidden, target)
			}
		}
	}
	for _, path := range systemCredentials {
		// A link leads to a file that is hidden, or shown, on its own account.
		if files.Exists(path) && files.Resolve(path) == path && !files.Within(path, b.Project) {
			b.Hidden = append(b.Hidden, path)
		}
	}
}

// hideCredentialsIn hides the credential files at the top of a folder, and those that match patterns.
func (b *builder) hideCredentialsIn(folder string, patterns []string) {
	for _, name := range files.List(folder) {
		switch {
		case isToolCredential(name) && !files.IsFolder(filepath.Join(folder, name)):
			b.Hidden = append(b.Hidden, filepath.Join(folder, name))
		case name == ".git":
			b.Hidden = append(b.Hidden, filepath.Join(folder, ".git", "config"))
		}
	}
	b.hidePatterns(folder, patterns)
}

// hidePatterns takes paths in which "*" stands for any one folder.
func (b *builder) hidePatterns(folder string, patterns []string) {
	for _, pattern := range patterns {
		parent, rest, wild := strings.Cut(pattern, "/*/")
		path := folder + "/" + parent
		if !wild && files.Exists(path) {
			b.Hidden = append(b.Hidden, files.Resolve(path))
		} else if wild {
			for _, name := range files.List(path) {
				b.hidePatterns(path+"/"+name, []string{rest})
			}
		}
	}
}
