package command

import (
	"path"
	"slices"
	"strings"
)

// Names lists the programs that an exec goes by. No rule matches it under any other name.
// It reads no file, and is cheap enough for every exec.
func Names(e Exec) []string {
	var names []string
	for _, c := range calls(e) {
		names = append(names, c.names...)
	}
	return names
}

// addNames adds the names that a file goes by: python3.11 is also python3 and python.
func addNames(names []string, file string) []string {
	add := func(name string) {
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	name := file[strings.LastIndexByte(file, '/')+1:]
	add(name)
	add(usualName(name))
	switch extension := path.Ext(name); extension {
	case ".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".pl", ".sh", ".php", ".phar", ".jar", ".dll", ".exe", ".real":
		name = strings.TrimSuffix(name, extension)
		add(name)
		add(usualName(name))
	}
	stem := strings.TrimRight(name, "0123456789.")
	if stem == name {
		return names
	}
	bare := strings.TrimRight(strings.TrimSuffix(strings.TrimSuffix(stem, "-v"), "_v"), "-_")
	// Without a dash, only a known name has a version: base64 is not base.
	if bare != stem || findTool(usualName(bare)) != nil || findLauncher(usualName(bare)) != nil {
		if major, _, dotted := strings.Cut(name[len(stem):], "."); dotted {
			add(name[:len(stem)+len(major)])
		}
		add(bare)
		add(usualName(bare))
	}
	return names
}

// usualName gives the name under which the tables have a tool.
func usualName(name string) string {
	switch name {
	case "nodejs":
		return "node"
	case "pypy":
		return "python"
	case "jruby":
		return "ruby"
	case "npm-cli.js":
		return "npm"
	case "npx-cli.js":
		return "npx"
	case "yarnpkg":
		return "yarn"
	case "bundler":
		return "bundle"
	case "django", "django-admin":
		return "manage.py"
	case "sequelize-cli":
		return "sequelize"
	case "typeorm-ts-node-commonjs", "typeorm-ts-node-esm":
		return "typeorm"
	case "mvnw", "mvnd", "org.codehaus.plexus.classworlds.launcher.Launcher", "org.apache.maven.wrapper.MavenWrapperMain":
		return "mvn"
	case "gradlew", "gradle-wrapper", "gradle-launcher", "gradle-cli-main", "gradle-gradle-cli-main",
		"org.gradle.wrapper.GradleWrapperMain", "org.gradle.launcher.GradleMain":
		return "gradle"
	case "org.flywaydb.commandline.Main", "flyway-commandline":
		return "flyway"
	case "liquibase-core", "liquibase.integration.commandline.Main", "liquibase.integration.commandline.LiquibaseCommandLine",
		"liquibase.integration.commandline.LiquibaseLauncher":
		return "liquibase"
	case "mariadb":
		return "mysql"
	case "mariadb-admin":
		return "mysqladmin"
	case "valkey-cli":
		return "redis-cli"
	case "mongo":
		return "mongosh"
	case "awscli":
		return "aws"
	case "azure.cli":
		return "az"
	case "aws-cdk":
		return "cdk"
	case "sls":
		return "serverless"
	case "flyctl":
		return "fly"
	case "gmake":
		return "make"
	}
	return name
}

// packageOf gives the package whose entry point a script is, as for node_modules/prisma/build/index.js.
func packageOf(script string) string {
	folder, file := path.Split(script)
	if !hasWord("index cli main bin run entry __main__", strings.TrimSuffix(file, path.Ext(file))) {
		return ""
	}
	for {
		parent, name := path.Split(strings.TrimSuffix(folder, "/"))
		if !hasWord("bin build dist lib src cli out", name) {
			// A project's own folder may have any name.
			if t := findTool(usualName(name)); t != nil && t.fromNPM || strings.Contains(parent, "node_modules/") || file == "__main__.py" {
				return name
			}
			return ""
		}
		folder = parent
	}
}

// hasWord looks a word up in a list that has spaces between its words.
func hasWord(list, word string) bool {
	if !strings.Contains(list, word) {
		return false
	}
	for entry := range strings.FieldsSeq(list) {
		if entry == word {
			return true
		}
	}
	return false
}
