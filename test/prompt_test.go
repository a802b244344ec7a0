package test

import (
	"strings"
	"testing"
)

const (
	askingRun = "paddock run --name box --changes discard --ask-command touch "
	// listening is on the screen once a prompt takes keys.
	listening = "[o] "
)

// behind runs a program in a sandbox. step has another command there ask, and waits for the prompt.
func behind(w *world, program string) (window *tmux, step func(name string) *process) {
	w.Helper()
	window = w.inTmux(askingRun + "-- " + program)
	return window, func(name string) *process {
		w.Helper()
		p := w.start("exec", "box", "touch", name)
		window.shows(listening, "touch "+name)
		return p
	}
}

func TestEachAnswerWorksOverVimAndItsScreenComesBack(t *testing.T) {
	need(t, "vim")
	eachUser(t, func(w *world) {
		w.sh(`seq -f 'line %g' 200 > text`)
		window, step := behind(w, `vim -u NONE -i NONE -N -n -c 'set mouse=a number hlsearch' text`)
		before := window.shows("line 20").press("/line 12.", "Enter", "Atyped").shows("line 120typed", "INSERT").everything()
		answer := func(name string, keys ...string) result {
			w.Helper()
			p := step(name)
			window.shows(w.project, "commands.ask").press(keys...).returnsTo(before)
			return p.wait()
		}
		answer("first", "o", "Enter").exits(0)
		answer("second", "n use the staging copy", "Enter").exits(126).says("use the staging copy")
		answer("third", "C-c").exits(126)
		answer("fourth", "Escape").exits(126)
		answer("fifth", "s", "Enter").exits(0)
		w.paddock("exec", "box", "sh", "-c", "touch sixth; ls").prints("fifth", "first", "sixth", "text")
		window.press(" on").shows("line 120typed on").press("Escape", ":q!", "Enter").shows("ended 0")
	})
}

func TestAnAlwaysAnswerAtTheTerminalHoldsForTheNextSandbox(t *testing.T) {
	eachUser(t, func(w *world) {
		window := w.inTmux(askingRun + `-- touch first && paddock run --changes discard --ask-command touch -- touch second`)
		window.shows(listening, "touch first").press("a", "Enter").shows("ended 0")
	})
}

func TestAnAlwaysThatCannotBeStoredIsAskedAgain(t *testing.T) {
	eachUser(t, func(w *world) {
		w.sh("chmod a-w " + w.userPolicy("# mine\n"))
		window := w.inTmux(askingRun + `-- touch first`)
		window.shows(listening, "touch first").press("a", "Enter").shows("cannot store the answer", listening).press("o", "Enter").shows("ended 0")
	})
}

func TestALongCommandScrollsInASmallWindowOverLess(t *testing.T) {
	need(t, "less")
	eachUser(t, func(w *world) {
		w.sh(`seq -f 'line %g' 200 > text`)
		window, _ := behind(w, "less text")
		window.shows("line 20")
		p := w.start("exec", "box", "sh", "-c", "touch $(seq -f 'file%g' 400) last")
		window.shows(listening, "file1 ").resize(7, 30).shows("o/s/a/n>", "1-4 of")
		for !strings.Contains(window.text(), "last") {
			before := window.text()
			window.press("PageDown").await(window.text, func(seen string) bool { return seen != before && strings.Contains(seen, "o/s/a/n>") }, "the next page")
		}
		window.resize(30, 100).shows(listening).press("o", "Enter").shows("line 29")
		p.wait().exits(0)
		window.press("q").shows("ended 0")
	})
}

func TestAScreenWithTooLongAHistoryIsRedrawnByItsProgram(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("busy.sh", `trap 'printf "\033[Hdrawn at $(stty size)."' WINCH
			printf '\033[?1049h'; head -c 1200000 /dev/zero | tr '\0' '\r'; echo busy; while :; do sleep 0.05; done`)
		window, step := behind(w, "sh busy.sh")
		window.shows("busy")
		p := step("file")
		window.press("o", "Enter").shows("drawn at 24 100.")
		p.wait().exits(0)
	})
}

func TestNothingThatAGuestSetsHidesThePromptAndAllOfItComesBack(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("odd.sh", `seq 40; printf '\033[?1003;1006;1004;2004;1h\033=\033[>4;2m\033[>31u\033]10;#000000\a\033]11;#000000\a'
			printf '\033[3;9r\033[?6h\033[2;5Hodd\033[?7l\033[4h\033[8;30;40m\033(0\033)0\016\033[?25l\033[?2026h\033]0;half'; exec sleep 200`)
		window, step := behind(w, "sh odd.sh")
		before := window.shows("odd").everything()
		p := step("file")
		shown := window.everything()
		w.equal("hidden text or line drawing in "+shown, strings.Contains(window.do("capture-pane", "-pe"), "\x1b[8m") || strings.Contains(shown, "\x0e"), false)
		w.equal("the modes in "+shown, strings.HasSuffix(shown, " 1 1 00 01 0-23 000\n"), true)
		mark, _, _ := strings.Cut(strings.TrimPrefix(window.text(), "Paddock: "), "\n")
		listed := w.paddock("requests").exits(0)
		w.equal("`requests` shows the mark "+mark, strings.Contains(listed.stdout+listed.stderr, mark), true)
		window.press("o", "Enter").returnsTo(before)
		p.wait().exits(0)
	})
}

func TestAFloodOfOutputAndQueriesNeitherAnswersNorOverdraws(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("flood.sh", `stty raw -echo; cat < /dev/tty > /tmp/read &
			while [ ! -e /tmp/stop ]; do printf '\033]2;o\a\033[21t\005\033P$qo\r\033\\\033[c\033[6n\033[H\033[2JFLOOD o\r\n\033]0;'; done &
			until [ -s /tmp/read ]; do sleep 0.01; done
			touch file 2> /tmp/told; echo $? >> /tmp/told; : > /tmp/stop; wait $!
			printf '\033[Hover'; exec sleep 200`)
		window, _ := behind(w, "sh flood.sh")
		prompt := window.shows(listening).text()
		w.equal("the flood shows", strings.Contains(prompt, "FLOOD"), false)
		window.do("set-buffer", "o\n")
		window.do("paste-buffer", "-p")
		window.shows("Pasted text is no answer", listening).press("and so on", "Enter").shows("Type one of the letters", listening)
		w.equal("the flood shows", strings.Contains(window.text(), "FLOOD"), false)
		window.press("n whispered", "Enter").shows("over").press("later")
		w.paddock("exec", "box", "cat", "/tmp/told").has("whispered", "126")
		read := func() result { return w.paddock("exec", "box", "cat", "/tmp/read") }
		w.eventually(func() bool { return strings.Contains(read().stdout, "later") }, "keys to reach the guest again")
		read().has("\x1b[?1;2").lacks("whispered", "so on", "\r", "\n")
	})
}

func TestOthersGoOnDuringAPromptAndTheirOutputComesAfterwards(t *testing.T) {
	eachUser(t, func(w *world) {
		w.write("build.sh", `echo step 1; touch file & until [ -e /tmp/go ]; do sleep 0.01; done; echo step 2; : > /tmp/done; wait $!; echo step 3`)
		window, _ := behind(w, "sh build.sh")
		window.shows(listening)
		w.paddock("exec", "box", "sh", "-c", ": > /tmp/go; until [ -e /tmp/done ]; do sleep 0.01; done").exits(0)
		w.equal("output during the prompt", strings.Contains(window.text(), "step"), false)
		window.press("o", "Enter").shows("step 1\nstep 2\nstep 3\n", "ended 0")
	})
}

func TestThePromptWorksWithOutputPipedAway(t *testing.T) {
	eachUser(t, func(w *world) {
		window := w.inTmux(askingRun + `-- sh -c 'touch file & until [ -e /tmp/go ]; do sleep 0.01; done; echo piped; : > /tmp/done; wait; read line; echo got $line' | tr a-z A-Z`)
		window.shows(listening)
		w.paddock("exec", "box", "sh", "-c", ": > /tmp/go; until [ -e /tmp/done ]; do sleep 0.01; done").exits(0)
		w.equal("piped output during the prompt", strings.Contains(window.text(), "PIPED"), false)
		window.press("n not here", "Enter").shows("PIPED", "no: not here").press("word", "Enter").shows("word\nGOT WORD\n", "ended 0")
	})
}

func TestThePromptGoesWhenItIsAnsweredElsewhereOrTimeRunsOut(t *testing.T) {
	eachUser(t, func(w *world) {
		window := w.inTmux(askingRun + `-- sh -c 'touch first; echo status $?'
			paddock run --ask-command touch --approval-timeout 1s -- touch second; echo status $?; stty -a | grep -o ' icanon'`)
		window.shows(listening)
		w.answerNext("approve")
		window.shows("status 0", "status 126", " icanon", "ended 0")
		w.equal("the prompt stays", strings.Contains(window.everything(), "Paddock: "), false)
	})
}
