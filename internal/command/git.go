package command

import (
	"slices"
	"strings"
)

// gitValued are the options before the subcommand that take the next argument.
const gitValued = "-C -c --git-dir --work-tree --namespace --config-env --attr-source --super-prefix"

// rewriteGit expands the aliases that are set with -c, and spells each kind of push as one.
// For an alias from a file, git execs itself.
func rewriteGit(args []string) []string {
	const mostAliases = 8
	aliases := map[string]string{}
	at := 0
	for expanded := 0; at < len(args); {
		arg := args[at]
		if alias, known := aliases[strings.ToLower(arg)]; known && arg != "push" && expanded < mostAliases {
			args, expanded = slices.Concat(args[:at], strings.Fields(alias), args[at+1:]), expanded+1
			continue
		}
		if !isOption(arg) {
			break
		}
		if at++; hasWord(gitValued, arg) && at < len(args) {
			key, value, _ := strings.Cut(args[at], "=")
			if name, isAlias := strings.CutPrefix(strings.ToLower(key), "alias."); isAlias && arg == "-c" {
				aliases[name] = value
			}
			at++
		}
	}
	if at == len(args) {
		return args
	}
	rest := args[at+1:]
	// With that option, it is a part of a push that has been judged.
	plumbing := hasWord("send-pack http-push", args[at]) && !slices.Contains(rest, "--helper-status")
	if args[at] != "push" && !plumbing {
		return args
	}
	push := []string{"push"}
	if slices.ContainsFunc(rest, func(refspec string) bool { return strings.HasPrefix(refspec, "+") }) {
		push = append(push, "--force")
	}
	if slices.ContainsFunc(rest, func(refspec string) bool { return len(refspec) > 1 && refspec[0] == ':' }) {
		push = append(push, "--delete")
	}
	return slices.Concat(args[:at], push, rest)
}

// nameDestinations makes main of +HEAD:refs/heads/main, since a rule is about where a push lands.
func nameDestinations(a arguments) {
	refspecs := a.words[firstRefspec(a):]
	for i, w := range refspecs {
		name := strings.TrimPrefix(w.text[strings.LastIndexByte(w.text, ':')+1:], "+")
		// After an unknown option it may be the remote, whose URL has a colon too.
		if name != "" && !w.doubtful && (i > 0 || !a.words[len(a.words)-len(refspecs)-1].doubtful) {
			refspecs[i].text = strings.TrimPrefix(name, "refs/heads/")
		}
	}
}

// firstRefspec gives the index of the word after a push's remote, or else the number of words.
func firstRefspec(a arguments) int {
	for i, w := range a.words {
		if w.text == "push" {
			return min(i+2, len(a.words))
		}
		if !w.doubtful {
			break
		}
	}
	return len(a.words)
}

// eachBranch reads a push of several branches also as a push of each but the first.
func eachBranch(a arguments) (pushes []arguments) {
	const mostBranches = 32
	first := firstRefspec(a)
	// If the remote is in doubt, so is which words are branches.
	if first == len(a.words) || a.words[first-1].doubtful {
		return nil
	}
	for i := first + 1; i < min(len(a.words), first+mostBranches); i++ {
		// Swapped and not cut out, since options point at words.
		push := a
		push.words = slices.Clone(a.words)
		push.words[first], push.words[i] = a.words[i], a.words[first]
		pushes = append(pushes, push)
	}
	return pushes
}
