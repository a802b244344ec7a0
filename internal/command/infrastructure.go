package command

import (
	"slices"
	"strings"
)

const (
	terraformOptions = "-chdir= -var= -var-file= -target= -out= -state= -auto-approve -destroy"
	terraformChanges = "apply, destroy, import, taint, untaint, force-unlock, state rm, state mv, state push, state replace-provider, workspace delete"

	kubectlOptions = "--namespace,-n= --context= --kubeconfig= --cluster= --user= --server,-s= --token= --as= --as-group= --request-timeout= --v,-v= " +
		"--filename,-f= --kustomize,-k= --selector,-l= --output,-o= --container,-c= --all-namespaces,-A --all --force --insecure-skip-tls-verify"
	kubectlChanges = "apply, create, delete, replace, patch, edit, scale, autoscale, set, run, expose, label, annotate, taint, drain, cordon, uncordon, " +
		"rollout restart, rollout undo, rollout pause, rollout resume, certificate approve"

	// cloudChanges are for a tool whose verb comes after the groups.
	cloudChanges = "** create, ** delete, ** update, ** deploy, ** destroy, ** start, ** stop, ** restart, ** reset, ** resize, ** scale, ** patch"
)

// infrastructureTools change servers, clusters and cloud accounts.
var infrastructureTools = [...]tool{
	{name: "terraform", options: terraformOptions, rewrite: singleDashes, also: asDestroy, harmless: "-help -h -dry-run", asks: []ask{{deploys, terraformChanges}}},
	{name: "tofu", options: terraformOptions, rewrite: singleDashes, also: asDestroy, harmless: "-help -h -dry-run", asks: []ask{{deploys, terraformChanges}}},
	{name: "kubectl", options: kubectlOptions, clusters: true, harmless: "--dry-run --local -h", except: "apply view-last-applied", asks: []ask{{deploys, kubectlChanges}}},
	{name: "oc", options: kubectlOptions, clusters: true, harmless: "--dry-run --local -h", asks: []ask{{deploys, kubectlChanges + ", new-app, delete-project"}}},
	{
		name: "helm", options: "--namespace,-n= --kube-context= --kubeconfig= --values,-f= --set= --debug", clusters: true,
		synonyms: "delete=uninstall del=uninstall un=uninstall", harmless: "--dry-run -h",
		asks: []ask{{deploys, "install, upgrade, uninstall, rollback"}, {pushes, "push"}},
	},
	{
		name: "pulumi", options: "--cwd,-C= --stack,-s= --yes,-y", clusters: true, synonyms: "update=up down=destroy dn=destroy", harmless: "--preview-only -h",
		asks: []ask{{deploys, "up, destroy, import, stack rm, state delete"}},
	},
	{
		name: "ansible-playbook", options: "--inventory,-i= --extra-vars,-e= --limit,-l= --tags,-t= --user,-u= --check,-C", clusters: true,
		harmless: "--check --syntax-check --list-tasks --list-hosts --list-tags --version -h", asks: []ask{{deploys, ""}},
	},
	{
		name: "aws", options: "--profile= --region= --endpoint-url= --output= --query= --debug --no-cli-pager",
		harmless: "--dry-run --dryrun --generate-cli-skeleton", except: "help, * help, * * help, configure, logs start-query, logs stop-query",
		asks: []ask{
			{deploys, "* create-*, * delete-*, * update-*, * put-*, * modify-*, * terminate-*, * run-*, * start-*, * stop-*, * reboot-*, * attach-*, * detach-*, " +
				"* authorize-*, * revoke-*, * register-*, * deregister-*, * change-*, * execute-*, * restore-*, * remove-*, * purge-*, * batch-delete-*, " +
				"* deploy, s3 rm, s3 rb, s3 mb, s3 mv"},
			{pushes, "s3 cp * s3://*, s3 sync * s3://*"},
		},
	},
	{
		name: "gcloud", options: "--project= --account= --configuration= --quiet,-q", harmless: "-h", except: "help, config, components, auth, topic, emulators, * emulators",
		asks: []ask{{deploys, cloudChanges + ", ** *-iam-policy-binding, ** set-iam-policy, storage rm"}, {pushes, "storage cp * gs://*, storage rsync * gs://*"}},
	},
	{name: "gsutil", options: "-m -q", asks: []ask{{deploys, "rm, rb, mb"}, {pushes, "cp * gs://*, rsync * gs://*"}}},
	{
		name: "az", options: "--subscription= --resource-group,-g= --name,-n= --output,-o=", harmless: "--what-if -h", except: "config, extension, find, bicep",
		asks: []ask{{deploys, cloudChanges + ", ** deallocate, ** purge, ** up"}},
	},
	{name: "doctl", harmless: "-h", except: "help", asks: []ask{{deploys, cloudChanges}}},
	{name: "eksctl", harmless: "--dry-run -h", asks: []ask{{deploys, "create, delete, upgrade, scale, drain"}}},
	{name: "cdk", fromNPM: true, harmless: "-h", asks: []ask{{deploys, "deploy, destroy, bootstrap"}}},
	{name: "sam", harmless: "-h", asks: []ask{{deploys, "deploy, delete, sync"}}},
	{name: "serverless", fromNPM: true, harmless: "-h", except: "deploy list", asks: []ask{{deploys, "deploy, remove, rollback"}}},
	{name: "wrangler", fromNPM: true, harmless: "--dry-run -h", asks: []ask{{deploys, "deploy, publish, delete, pages deploy"}, {migrates, "d1 migrations apply --remote"}}},
	{name: "vercel", fromNPM: true, harmless: "-h", except: "build", asks: []ask{{deploys, "deploy, --prod, promote, rollback, remove"}}},
	{name: "netlify", fromNPM: true, harmless: "-h", asks: []ask{{deploys, "deploy"}}},
	{name: "firebase", fromNPM: true, harmless: "--dry-run -h", asks: []ask{{deploys, "deploy"}}},
	{name: "fly", harmless: "--build-only -h", asks: []ask{{deploys, "deploy, launch, destroy, apps destroy, scale count, secrets set"}}},
	{name: "heroku", harmless: "-h", asks: []ask{{deploys, "apps:destroy, config:set, ps:scale, releases:rollback"}, {erases, "pg:reset"}}},
}

// singleDashes is for Go's flag package, to which --force and -force are the same.
func singleDashes(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if len(arg) > len("--") && strings.HasPrefix(arg, "--") {
			args[i] = arg[1:]
		}
	}
	return args
}

// asDestroy reads apply -destroy as destroy.
func asDestroy(a arguments) []arguments {
	at := slices.IndexFunc(a.words, func(w word) bool { return w.text == "apply" })
	if at < 0 || !a.isOn("-destroy") {
		return nil
	}
	a.words = slices.Clone(a.words)
	a.words[at].text = "destroy"
	return []arguments{a}
}
