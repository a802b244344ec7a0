package command

import (
	"slices"
	"strings"
)

// arguments are a call's, sorted into options and the other words.
type arguments struct {
	words   []word
	options []option
	// switches are the letters that clusters have had. Each is listed once, so that a flood of them costs no memory.
	switches [256]bool
}

type word struct {
	text string
	// doubtful says that it follows an unknown option, whose value it may be.
	doubtful bool
}

type option struct {
	// name is the first spelling in the tool's table, and typed the one that was used.
	name, typed string
	value       string
	hasValue    bool
	// next is one more than the index of the doubtful word after it, or zero.
	next int
}

// arity says what an option takes.
type arity int

const (
	unknown arity = iota
	noValue
	joinedValue
	anyValue
)

// lookUp finds an option in the tool's table.
func (t *tool) lookUp(typed string) (name string, takes arity) {
	if strings.Contains(t.options, typed) {
		for entry := range strings.FieldsSeq(t.options) {
			all := strings.Split(strings.TrimRight(entry, "=?"), ",")
			switch {
			case !slices.Contains(all, typed):
			case strings.HasSuffix(entry, "="):
				return all[0], anyValue
			case strings.HasSuffix(entry, "?"):
				return all[0], joinedValue
			default:
				return all[0], noValue
			}
		}
	}
	return typed, unknown
}

func (t *tool) parse(args []string) arguments {
	if t.rewrite != nil {
		args = t.rewrite(args)
	}
	var a arguments
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			for _, rest := range args[i+1:] {
				a.words = append(a.words, word{text: rest})
			}
			break
		}
		if !isOption(arg) {
			a.words = append(a.words, word{text: arg})
			continue
		}
		takes := a.addOptions(t, arg)
		last := &a.options[len(a.options)-1]
		switch {
		case last.hasValue || i+1 == len(args):
		case takes == anyValue:
			i++
			last.value, last.hasValue = args[i], true
		case takes == unknown && !isOption(args[i+1]):
			i++
			a.words = append(a.words, word{text: args[i], doubtful: true})
			last.next = len(a.words)
		}
	}
	if t.renameSubcommand(a.words); t.respell != nil {
		t.respell(a)
	}
	return a
}

func (t *tool) renameSubcommand(words []word) {
	for i := range words {
		for entry := range strings.FieldsSeq(t.synonyms) {
			if other, usual, _ := strings.Cut(entry, "="); words[i].text == other {
				words[i].text = usual
			}
		}
		if !words[i].doubtful {
			return
		}
	}
}

func isOption(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// addOptions adds the options in one argument, and tells of the last.
func (a *arguments) addOptions(t *tool, arg string) (takes arity) {
	var o option
	o.typed, o.value, o.hasValue = strings.Cut(arg, "=")
	if o.name, takes = t.lookUp(o.typed); takes != unknown || !t.clusters || arg[1] == '-' {
		a.options = append(a.options, o)
		return takes
	}
	for i := 1; i < len(arg) && takes < joinedValue; i++ {
		if a.switches[arg[i]] && i+1 < len(arg) {
			continue
		}
		o = option{typed: "-" + arg[i:i+1]}
		if o.name, takes = t.lookUp(o.typed); takes >= joinedValue {
			o.value, o.hasValue = arg[i+1:], i+1 < len(arg)
		}
		a.options, a.switches[arg[i]] = append(a.options, o), takes < joinedValue
	}
	return takes
}

// isOn reports whether a switch is given, and is not taken back.
func (a arguments) isOn(name string) (on bool) {
	for _, o := range a.options {
		switch {
		case o.name == name:
			value := o.value
			if o.next > 0 {
				value = a.words[o.next-1].text
			}
			on = !hasWord("false none no 0", strings.ToLower(value))
		case strings.HasPrefix(o.name, "--no-") && o.name[len("--no-"):] == strings.TrimPrefix(name, "--"):
			on = false
		}
	}
	return on
}

func (a arguments) anyOn(names string) bool {
	return slices.ContainsFunc(strings.Fields(names), a.isOn)
}

// values gives what was given to an option, each time.
func (a arguments) values(name string) (values []string) {
	for _, o := range a.options {
		if o.name == name && o.hasValue {
			values = append(values, o.value)
		}
	}
	return values
}

func (a arguments) texts() []string {
	texts := make([]string, len(a.words))
	for i, w := range a.words {
		texts[i] = w.text
	}
	return texts
}
