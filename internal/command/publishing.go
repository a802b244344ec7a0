package command

import (
	"slices"
	"strings"
)

const (
	dockerOptions = "--host,-H= --context,-c= --config= --log-level,-l= --tlscacert= --tlscert= --tlskey= --debug,-D --tls --tlsverify " +
		"--file,-f= --project-name,-p= --tag,-t= --output,-o= --push"
	dockerPushes = "push, image push, manifest push, compose push, build --push, buildx --push, build -o *push=true*, buildx -o *push=true*, " +
		"build -o *type=registry*, buildx -o *type=registry*, compose build --push"
)

// publishingTools push and publish.
var publishingTools = [...]tool{
	{
		name: "git", clusters: true, rewrite: rewriteGit, respell: nameDestinations, also: eachBranch, harmless: "--dry-run -h",
		options: "-C= -c= --git-dir= --work-tree= --namespace= --config-env= --attr-source= --super-prefix= " +
			"--no-pager,-P --paginate,-p --bare --no-optional-locks --no-replace-objects --literal-pathspecs --no-lazy-fetch --no-advice " +
			"--dry-run,-n --force,-f --delete,-d --set-upstream,-u --quiet,-q --verbose,-v --push-option,-o= --repo= --receive-pack,--exec= " +
			"--tags --all --mirror --no-verify --force-with-lease --force-if-includes --atomic --follow-tags --porcelain --progress --prune --hard --message,-m=",
		asks: []ask{{pushes, "push, lfs push, svn dcommit, p4 submit"}},
	},
	{name: "hg", options: "--repository,-R= --cwd= --config= --force,-f", clusters: true, harmless: "-h", asks: []ask{{pushes, "push"}}},
	{name: "svn", options: "--username= --password= --message,-m=", clusters: true, synonyms: "ci=commit", harmless: "-h", asks: []ask{{pushes, "commit, import"}}},
	{name: "jj", options: "--repository,-R=", clusters: true, harmless: "--dry-run -h", asks: []ask{{pushes, "git push"}}},
	{
		name: "gh", options: "--repo,-R=", clusters: true, harmless: "-h",
		asks: []ask{{pushes, "pr merge, repo sync, repo delete"}, {publishes, "release create, release upload, release delete"}},
	},
	{name: "docker", options: dockerOptions, clusters: true, harmless: "--dry-run", asks: []ask{{pushes, dockerPushes}, {deploys, "stack deploy, stack rm"}}},
	{name: "podman", options: dockerOptions, clusters: true, asks: []ask{{pushes, dockerPushes}}},
	{name: "nerdctl", options: dockerOptions, clusters: true, asks: []ask{{pushes, dockerPushes}}},
	{name: "docker-compose", options: dockerOptions, clusters: true, harmless: "--dry-run", asks: []ask{{pushes, "push"}}},
	{name: "buildah", asks: []ask{{pushes, "push, manifest push"}}},
	{name: "skopeo", asks: []ask{{pushes, "copy * docker://*, sync --dest docker, delete"}}},
	{name: "crane", synonyms: "cp=copy", asks: []ask{{pushes, "push, copy, tag, delete"}}},
	{name: "oras", asks: []ask{{pushes, "push, attach"}}},

	{
		name: "npm", options: "--prefix,-C= --registry= --workspace,-w= --userconfig= --tag= --otp= --loglevel= --global,-g --silent,-s --yes,-y",
		synonyms: "pu=publish pub=publish publ=publish publi=publish publis=publish i=install add=install run-script=run", harmless: "--dry-run -h",
		asks: []ask{{publishes, "publish, unpublish, deprecate, dist-tag add, dist-tag rm"}},
	},
	{
		name: "pnpm", options: "--dir,-C= --filter,-F= --tag= --recursive,-r --workspace-root,-w", synonyms: "i=install", harmless: "--dry-run -h",
		asks: []ask{{publishes, "publish, unpublish, recursive publish"}},
	},
	// Yarn 1 takes --dry-run, and publishes all the same.
	{name: "yarn", options: "--cwd= --tag=", harmless: "-h", asks: []ask{{publishes, "publish, npm publish, workspace * publish, workspace * npm publish, workspaces foreach ** publish"}}},
	{name: "bun", options: "--cwd=", harmless: "--dry-run -h", asks: []ask{{publishes, "publish"}}},
	{name: "deno", harmless: "--dry-run -h", asks: []ask{{publishes, "publish"}}},
	{name: "lerna", fromNPM: true, harmless: "-h", asks: []ask{{publishes, "publish"}}},
	{name: "changeset", fromNPM: true, asks: []ask{{publishes, "publish"}}},
	{name: "vsce", fromNPM: true, harmless: "-h", asks: []ask{{publishes, "publish, unpublish"}}},
	{name: "twine", harmless: "-h", asks: []ask{{publishes, "upload"}}},
	{name: "setup.py", anyOrder: true, asks: []ask{{publishes, "upload"}}},
	{name: "uv", options: "--directory= --project= --quiet,-q --verbose,-v", harmless: "--dry-run -h", asks: []ask{{publishes, "publish"}}},
	{name: "poetry", options: "--directory,-C= --project,-P= --quiet,-q --verbose,-v", harmless: "--dry-run -h", asks: []ask{{publishes, "publish"}}},
	{name: "pdm", harmless: "-h", asks: []ask{{publishes, "publish"}}},
	{name: "hatch", harmless: "-h", asks: []ask{{publishes, "publish"}}},
	{name: "flit", harmless: "-h", asks: []ask{{publishes, "publish"}}},
	{name: "maturin", harmless: "-h", asks: []ask{{publishes, "publish, upload"}}},
	{
		name: "cargo", clusters: true, rewrite: withoutToolchain, harmless: "--dry-run -h",
		options: "-C= -Z= --config= --color= --package,-p= --token= --dry-run,-n --quiet,-q --verbose,-v --locked --offline --frozen",
		asks:    []ask{{publishes, "publish, yank"}},
	},
	{name: "gem", harmless: "-h", asks: []ask{{publishes, "push, yank"}}},
	{name: "nuget", harmless: "-h -help", asks: []ask{{publishes, "push, delete"}}},
	{
		name: "dotnet", harmless: "-h",
		asks: []ask{{publishes, "nuget push, nuget delete"}, {migrates, "ef database update"}, {erases, "ef database drop"}},
	},
	{name: "dart", harmless: "--dry-run -n -h", asks: []ask{{publishes, "pub publish"}}},
	{name: "flutter", harmless: "--dry-run -n -h", asks: []ask{{publishes, "pub publish"}}},
	{name: "goreleaser", harmless: "--snapshot -h", asks: []ask{{publishes, "release"}}},
	{name: "mix", harmless: "--dry-run", asks: []ask{{publishes, "hex.publish"}, {migrates, "ecto.migrate, ecto.rollback"}, {erases, "ecto.drop, ecto.reset"}}},
	{name: "sbt", anyOrder: true, asks: []ask{{publishes, "publish, +publish, publishSigned, +publishSigned"}, {migrates, "flywayMigrate"}}},
	{
		name: "mvn", anyOrder: true, rewrite: shortenGoals, harmless: "-h",
		options: "--file,-f= --projects,-pl= --activate-profiles,-P= --settings,-s= --define,-D= --resume-from,-rf= --log-file,-l=",
		asks: []ask{
			{publishes, "deploy, deploy:deploy*, release:perform, nexus-staging:release, jib:build"},
			{migrates, "flyway:migrate, flyway:undo, flyway:repair, flyway:baseline, liquibase:update, liquibase:rollback"},
			{erases, "flyway:clean, liquibase:dropAll"},
		},
	},
	{
		name: "gradle", anyOrder: true, rewrite: withoutProjects, harmless: "--dry-run -h", except: "publish*ToMavenLocal",
		options: "--project-dir,-p= --exclude-task,-x= --init-script,-I= --task= --tests= --dry-run,-m",
		asks: []ask{
			{publishes, "publish*, uploadArchives, jib"}, {migrates, "flywayMigrate, flywayUndo, flywayRepair, flywayBaseline"}, {erases, "flywayClean"},
		},
	},
}

// withoutToolchain drops the +nightly of cargo +nightly publish.
func withoutToolchain(args []string) []string {
	if len(args) > 0 && strings.HasPrefix(args[0], "+") {
		return args[1:]
	}
	return args
}

// shortenGoals makes flyway:migrate of org.flywaydb:flyway-maven-plugin:9.0:migrate@first.
func shortenGoals(args []string) []string {
	return mapWords(args, func(goal string) string {
		goal, _, _ = strings.Cut(goal, "@")
		parts := strings.Split(goal, ":")
		if len(parts) < 3 {
			return goal
		}
		plugin := strings.TrimSuffix(strings.TrimSuffix(parts[1], "-plugin"), "-maven")
		return strings.TrimPrefix(plugin, "maven-") + ":" + parts[len(parts)-1]
	})
}

// withoutProjects makes publish of :app:publish.
func withoutProjects(args []string) []string {
	return mapWords(args, func(task string) string { return task[strings.LastIndex(task, ":")+1:] })
}

func mapWords(args []string, change func(string) string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if !isOption(arg) {
			args[i] = change(arg)
		}
	}
	return args
}
