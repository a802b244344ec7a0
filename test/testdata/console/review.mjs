import { assert, browse, checkLooks, paddock, run, sh } from "./browser.mjs";

const token = "ghp_" + "Zk3vQ8mN1xB7cR5tY9wL2pD4fH6jS0aE3uGi", status = () => sh("git status --porcelain");
sh(`seq 40 | sed 's/.*/int line& = &;/' > src/main.c; git commit -qam longer`);
run("three", `echo more >> a.txt; rm b.txt; sed -i 's/line30 = 30/line30 = 31/' src/main.c`);
run("leaky", `printf 'import os\\n\\nkey = "${token}"\\n' > leak.py; echo fine > fine.txt; git add fine.txt; git commit -qm 'Add a fine file'`);

await browse(async (page) => {
  const choose = (path) => page.getByLabel("Choose " + path, { exact: true }).click();
  await page.getByText("3 changed files").click();
  await page.locator(".entry").getByText("main.c").click();
  assert.equal(await page.locator(".added[data-line='30'] .syntax-type").innerText(), "int");
  assert.deepEqual(await page.locator(".line mark").allInnerTexts(), ["30", "31"]);
  await page.button("Show 26 unchanged lines").click();
  await page.sees("line1 ");
  await checkLooks(page);

  await choose("a.txt");
  await page.button("Apply 1 file").click();
  await page.sees("Applied 1 file", /^2 files$/);
  assert.equal(status(), " M a.txt");
  assert.equal(sh("cat a.txt"), "one\nmore");
  assert.equal(paddock("diff", "three", "--name-status"), "D\tb.txt\nM\tsrc/main.c");
  await page.button("Undo last apply").click();
  await page.sees("Took the last apply back", "3 files");
  assert.equal(status(), "");

  // A conflict changes nothing until the person takes a side, and undo brings the other back.
  sh("echo mine >> src/main.c");
  await choose("src/");
  await page.button("Apply 1 file").click();
  await page.sees("Nothing was applied");
  assert.equal(sh("tail -1 src/main.c"), "mine");
  await page.button("Take the sandbox's side").click();
  await page.button("Undo last apply").waitFor();
  assert.match(sh("cat src/main.c"), /line30 = 31[^]*40;$/);
  await page.button("Undo last apply").click();
  await page.button("Undo last apply").waitFor({ state: "detached" });
  assert.equal(sh("tail -1 src/main.c; git checkout -q ."), "mine");

  // The page follows the terminal.
  paddock("apply", "three", "b.txt");
  await page.sees("2 files");
  paddock("undo", "three");
  await page.sees("3 files");
  await page.button("Discard").click();
  await page.getByRole("dialog").getByRole("button", { name: "Discard" }).click();
  await page.sees("No changes");
  assert.equal(paddock("diff", "three", "--name-status") + status(), "");
  assert.match(paddock("verify", "three"), /intact and complete/);

  // A finding is on its line, and holds its file until a second yes.
  await page.open("#/sandboxes/leaky/changes/leak.py");
  assert.match(await page.locator(".line[data-line='3'] .notice").innerText(), /Serious: A secret/);
  await page.sees("1 commit on main", "Add a fine file");
  await checkLooks(page);
  await page.button("Apply all").click();
  await page.button("Apply").click();
  await page.sees("Held leak.py");
  await page.button("Close").click();
  assert.equal(sh("git log -1 --format=%s; ls *.py *.txt 2>/dev/null || true"), "Add a fine file\na.txt\nb.txt\nfine.txt");
  await page.sees("1 held");
  await choose("leak.py");
  await page.button("Apply 1 file").click();
  await page.button("Apply them too").click();
  await page.sees("Nothing is left to review");
  assert.equal(status(), "?? leak.py");
  assert.match(paddock("log", "leaky", "--kind", "apply"), /leak.py --held/);
});
