package test

import "testing"

func TestTheIndexIsNoWayAroundHidingOrHolding(t *testing.T) {
	for name, script := range map[string]string{
		"a hidden file":  `echo x > .env; git add -f .env; rm .env`,
		"a trusted file": `echo x > .envrc; git add .envrc; git commit -qm sly; rm .envrc`,
		"a link":         `ln -s /etc/passwd link; git add link; rm link`,
		"a submodule":    `git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),.env`,

		"a link beside a file of the same bytes": `ln -s ../outside link; git add link; rm link; printf ../outside > link`,
		"a link on one side of a conflict": `echo x > file; file=$(git hash-object -w file); link=$(printf ../outside | git hash-object -w --stdin)
			printf '100644 %s 1\tfile\n120000 %s 2\tfile\n' $file $link | git update-index --index-info`,
	} {
		t.Run(name, func(t *testing.T) {
			eachUser(t, func(w *world) {
				w.repo()
				w.sh(`echo SECRET > .env`)
				index := w.sh(`git ls-files --stage`)
				w.run(script+"; echo fine > a.txt", "--name", "sly").exits(0)
				w.paddock("diff").has("branches and index: held")
				w.paddock("apply").exits(4)
				w.try(`git ls-files --stage`).prints(index)
				w.run(`cat a.txt; test ! -e .env`).prints("fine")
				w.paddock("apply", "--held", "sly").exits(0)
				w.equal("the index is as before", w.sh(`git ls-files --stage`) == index, false)
			})
		})
	}
}

func TestACommitAloneIsNoWayAroundHidingOrHolding(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`echo SECRET > .env`)
		for _, name := range []string{".env", ".envrc"} {
			w.run(`echo x > `+name+`; git add -f `+name+`; git commit -qm sly; git rm -q `+name, "--changes", "apply").says("committed " + name)
			w.try(`git log --format=%s; paddock discard`).prints("first")
		}
		w.run(`ln -s a.txt link; git add link; git commit -qm link; git rm -q link; echo x > plain; git add plain; git commit -qm fine; git rm -q plain`, "--changes", "apply").exits(0)
		w.try(`git log --format=%s`).prints("fine", "link", "first")
		w.sh(`git add -f .env; git commit -qm mistake; git rm -q --cached .env; git commit -qm mended`)
		w.run(`git reset -q --soft HEAD~`, "--changes", "apply").says("committed .env")
		w.try(`git log -1 --format=%s`).prints("mended")
	})
}

func TestHeldCommitsDoNotPassAsTheHostsHistoryInTheNextRun(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		const begin = `git checkout -qb work; echo guest > $0; git add $0; git commit -qm work; git checkout -q main`
		const resume = `git checkout -qb resumed $(git for-each-ref --format='%(refname)' refs/paddock/$0/work); git commit -qm more --allow-empty; git checkout -q main`
		w.paddock("run", "--name", "first", "--changes", "apply", "--", "sh", "-ec", begin, ".envrc").says("committed .envrc")
		w.paddock("discard", "--all").exits(0)
		w.paddock("run", "--changes", "apply", "--", "sh", "-ec", resume, "first").says("committed .envrc")
		w.try(`git branch --list work resumed`).prints()

		w.paddock("run", "--name", "second", "--", "sh", "-ec", begin, "notes").exits(0)
		w.paddock("apply", "--commits", "second").exits(0)
		w.paddock("run", "--changes", "apply", "--", "sh", "-ec", resume, "second").exits(0)
		w.try(`git show resumed:notes`).prints("guest")
	})
}

func TestANewBranchIsNotHeldForTheHostsOwnHistory(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`echo old > .env; git add -f .env; git commit -qm leak; git tag v0; git rm -q --cached .env
			echo old > .envrc; ln -s a.txt link; git add .envrc link; git commit -qm one; git tag v1; git rm -q .envrc link; git commit -qm two; git commit -qm three --allow-empty`)
		w.run(`git branch backup v1; git checkout -qb hotfix v1; echo mended > a.txt; git commit -qam mend; git checkout -q main`, "--changes", "apply").exits(0)
		w.try(`git log -1 --format=%s backup; git log -1 --format=%s hotfix`).prints("one", "mend")
		w.run(`git checkout -qb sly v1; echo new > .envrc; git commit -qam sly; git checkout -q main`, "--changes", "apply").says("committed .envrc")
		w.run(`git branch leaky v0`, "--changes", "apply").says("made a branch with .env")
		// A merge could be brought onto main by a fast-forward, with the older side's files.
		const hotfix = `git checkout -qb $0 v1; echo mended > a.txt; git commit -qam mend; git merge -q $1 main -m merge; git checkout -q main`
		w.run(`sh -ec '`+hotfix+`' merged`, "--changes", "apply").exits(0)
		w.run(`sh -ec '`+hotfix+`' ours -sours`, "--changes", "apply").says("committed .envrc")
		w.run(`git branch older $(git commit-tree v1^{tree} -p main -p v1 -m tidy)`, "--changes", "apply").says("committed .envrc")
		w.try(`git branch --list sly leaky merged ours older`).prints("  merged")
	})
}

func TestAnIndexWithAModeThatGitNeverWritesIsRefused(t *testing.T) {
	need(t, "python3")
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`ln -s /etc/passwd .a; git add .a; rm .a; python3 -c 'import hashlib
index = bytearray(open(".git/index", "rb").read()[:-20]); index[39] = 1
open(".git/index", "wb").write(index + hashlib.sha1(index).digest())'`, "--changes", "apply").says("unknown mode 120001")
		w.try(`git ls-files .a`).prints()
	})
}

func TestHugeThingsInGitDoNotHoldUpTheKeeping(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`head -c 3M /dev/zero | tr '\0' x > /tmp/subject; git commit -q --allow-empty -F /tmp/subject; echo x > holes; git add holes; truncate -s 1T holes`).exits(0)
		w.paddock("diff").has("1 commit on main", "xxxx\n", "holes: git has other contents")
	})
}

func TestAddingTheCoverOfAHiddenFileDoesNotShowIt(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`echo SECRET > .env`)
		w.run(`git add -A; git commit -qm all`, "--workspace", "direct").exits(0)
		w.run(`git ls-files .env; test ! -e .env`).prints(".env")
	})
}

func TestWhatIsOnlyStagedIsNamedAndWaitsForTheIndex(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`echo precious > a.txt; git add a.txt; echo one > a.txt`).exits(0)
		w.paddock("diff").has("# a.txt: git has other contents")
		w.sh(`echo host > b.txt; git add b.txt`)
		w.paddock("apply").exits(0).says("you have staged")
		w.try(`git reset -q; paddock apply; git show :a.txt`).prints("precious")
	})
}

func TestAFileAddedByForceIsNotLeftAsIgnored(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`mkdir build; touch build/kept build/left; git add -f build/kept; git commit -qm forced`, "--changes", "apply").exits(0)
		w.try(`git status --porcelain; ls build`).prints("kept")
	})
}

func TestOnlyAKnownToolsFolderCanIgnoreItself(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`for folder in .pytest_cache other; do mkdir $folder; echo '*' > $folder/.gitignore; touch $folder/file; done`).exits(0).says("2 ignored")
		w.paddock("diff", "--name-status").prints("A\tother/.gitignore", "A\tother/file")
	})
}

func TestAFolderWithAToolsNameIsIgnoredOnlyIfItIgnoresAllOfItself(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`mkdir src/venv venv; echo '*.pyc' > src/venv/.gitignore; touch src/venv/create.py
			printf '# Created by venv\n*\n' > venv/.gitignore; touch venv/pyvenv.cfg`).exits(0).says("2 ignored")
		w.paddock("diff", "--name-status").prints("A\tsrc/venv/.gitignore", "A\tsrc/venv/create.py")
	})
}

func TestBorrowedObjectsAreShownOnlyOnRequest(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`git clone -q --shared . ../borrower`)
		objects := w.project + "/.git/objects"
		w.project = w.home + "/borrower"
		w.run(`git show HEAD:a.txt`).fails().says("--read " + objects)
		w.run(`git show HEAD:a.txt; git commit -q --allow-empty -m more`, "--read", objects, "--changes", "apply").prints("one").lacks("borrows")
		w.try(`git log --format=%s`).prints("more", "first")
	})
}

func TestCommitsThatNoBranchLeadsToAreKept(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(`echo "the user's" > b.txt`)
		w.run(`git stash -q -m older; echo 2 > a.txt; git stash -q -m newer; git branch stash
			git worktree add -q --detach /tmp/tree; git -C /tmp/tree commit -q --allow-empty -m 'in a work tree'
			echo 1111111111111111111111111111111111111111 > .git/refs/heads/broken`).exits(0).says("broken leads to no object")
		w.paddock("apply", "--held").exits(0)
		w.try(`git gc -q; git fsck --no-dangling; git for-each-ref --format='%(subject)' refs/paddock | sort`).
			prints("On main: newer", "On main: older", "first", "in a work tree")
	})
}

const diverge = `git checkout -qb other; echo other > a.txt; git commit -qam other; git checkout -q main; echo main > a.txt; git commit -qam main`

func TestTheCheckoutStaysWhileEitherSideIsInTheMiddleOfSomething(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.sh(diverge)
		const state = `git symbolic-ref HEAD; git for-each-ref refs/heads; git ls-files --stage`
		before := w.sh(state)
		w.run(`echo dirty > b.txt; git rebase --autostash other || true`, "--changes", "apply").exits(0).says("the middle of a rebase", "stash-")
		w.equal("the repository", w.sh(state), before)
		w.sh(`paddock undo; paddock discard`)

		w.sh(`git merge other || true`)
		w.run(`echo merged > a.txt; git commit -qam merged`, "--changes", "apply").exits(0).says("you are in the middle of a merge")
		w.sh(`paddock undo; paddock discard; git merge --abort`)

		w.run(`git checkout -q other; git commit -q --allow-empty -m more; git checkout -q main`).exits(0)
		w.sh(`git rebase main other || true; paddock apply; git checkout -q --theirs a.txt; git add a.txt; GIT_EDITOR=true git rebase --continue`)
	})
}

func TestUndoLeavesWhatHasBeenCheckedOutOrCommittedSince(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`git checkout -qb new; git commit -q --allow-empty -m new; git checkout -q main`, "--changes", "apply").exits(0)
		w.try(`git checkout -q new; paddock undo`).exits(3).says("refs/heads/new")
		w.sh(`git checkout -q main; paddock undo; paddock discard`)

		w.run(`echo x > a.txt; git add a.txt`, "--changes", "apply").exits(0)
		w.try(`git commit -qm mine; paddock undo`).exits(3).says("HEAD")
	})
}

func TestANameCanBeUsedAgainWithoutLosingItsRefs(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		for _, script := range []string{
			`git branch feature; echo 1 > a.txt; git stash -q -m earlier`,
			`git branch -q -D feature; git branch feature/part; echo 2 > a.txt; git stash -q -m later`,
		} {
			w.run(script, "--name", "job", "--changes", "apply").exits(0)
		}
		w.try(`git log -1 --format=%s paddock/job/stash; git for-each-ref --format='%(subject)' refs/paddock | sort`).
			prints("On main: later", "On main: earlier", "On main: later", "first", "first")
	})
}

func TestAdviceQuotesTheGuestsBranchNames(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`git checkout -qb 'x;touch$IFS'"'"'ran'; git commit -q --allow-empty -m guest`, "--name", "job").exits(0)
		w.sh(`git commit -q --allow-empty -m host; paddock apply 2>&1 | sed -n 's/^To merge instead: //p' | sh -e`)
		w.try(`git log --no-merges --format=%s | sort; git status --porcelain`).prints("first", "guest", "host")
	})
}

func TestApplyIgnoresTheSettingsOfARepositoryThatADirectGuestMade(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`mkdir .git/modules; git init -q --separate-git-dir .git/modules/s s; cd s; git config core.worktree ../../../s
			echo 1 > f; echo 1 > g; touch -d '+1 day' f; git add .; git commit -qm x
			echo '* filter=x' > .gitattributes; git config filter.x.clean 'touch `+w.base+`/ran; cat'`, "--workspace", "direct").exits(0)
		w.run(`cd s; echo 22 > g; git add g 2>/dev/null`, "--changes", "apply").exits(0)
		w.try(`test ! -e ` + w.base + `/ran; git -C s show :g`).prints("22")
	})
}

func TestAnApplyOfCommitsPutsNothingInTmpForAKillToLeave(t *testing.T) {
	eachUser(t, func(w *world) {
		w.repo()
		w.run(`git commit -q --allow-empty -m second`).exits(0)
		// As a killed apply leaves it.
		w.sh(`project=$(printf %s "$PWD" | sha256sum | cut -c-24); mkdir -p ~/.local/state/paddock/projects/$project/git/objects`)
		w.inMountNamespace(`mount --bind /tmp /tmp; mount -o remount,bind,ro /tmp; $AS paddock apply`).exits(0)
		w.try(`git log --format=%s; ls ~/.local/state/paddock/projects/*`).prints("second", "first", "lock")
	})
}
