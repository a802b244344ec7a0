package command

// tool is what is known of a program's arguments, and the built-in rules for it. The tables hold
// only constants and functions, so that they cost nothing at start-up.
type tool struct {
	name string
	// options lists those that matter, each with its spellings. One that takes a value ends in "=",
	// or in "?" if the value must be joined to it.
	options string
	// clusters says that -fu is two options, and -nprod one with its value.
	clusters bool
	// anyOrder says that the words are goals or files, and not a subcommand.
	anyOrder bool
	// fromNPM says that yarn and pnpm run it by its bare name.
	fromNPM bool
	// rewrite puts arguments into their usual spelling. It must not change the slice that it gets.
	rewrite func([]string) []string
	// synonyms are other names of subcommands, as in "del=uninstall".
	synonyms string
	// respell puts words into their usual spelling, once they have been told from the options.
	respell func(arguments)
	// also gives the further commands that the arguments amount to.
	also func(arguments) []arguments

	asks []ask
	// harmless are the options, besides --help, with which it changes nothing. except are patterns that pass.
	harmless, except string
	// inspect looks at what a database client is told to do.
	inspect func(arguments, Exec) finding
}

// ask is a built-in rule. Its patterns have commas between them, and leave out the tool's name.
type ask struct{ reason, patterns string }

type finding struct{ what, reason string }

// The reasons, as a prompt shows them.
const (
	pushes    = "it pushes to a remote"
	publishes = "it publishes or withdraws a package"
	migrates  = "it migrates a database"
	erases    = "it erases data in a database"
	deploys   = "it changes infrastructure"
)

func allTools(yield func(*tool) bool) {
	for _, table := range [...][]tool{plainTools[:], publishingTools[:], migrationTools[:], databaseTools[:], infrastructureTools[:]} {
		for i := range table {
			if !yield(&table[i]) {
				return
			}
		}
	}
}

func findTool(name string) *tool {
	for t := range allTools {
		if t.name == name {
			return t
		}
	}
	return nil
}

// plainTools have no rule that asks. They are here for the user's patterns.
var plainTools = [...]tool{
	{name: DeniedName, options: "--recursive,-r,-R --force,-f --verbose,-v --dir,-d", clusters: true, anyOrder: true},
	{name: "make", options: "--directory,-C= --file,-f= --include-dir,-I= --dry-run,-n", clusters: true, anyOrder: true},
	{
		name: "curl", clusters: true, anyOrder: true,
		options: "--request,-X= --data,-d= --header,-H= --output,-o= --user,-u= --upload-file,-T= --form,-F= --insecure,-k --location,-L --silent,-s",
	},
	{name: "wget", options: "--output-document,-O= --quiet,-q", clusters: true, anyOrder: true},
}
